package sweep

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// releasesAtOnce is how many held workflows a sweep makes due side by side.
const releasesAtOnce = 16

// releaseAstray retries the workflows on the attention list whose journals did not fit another
// build. If they do not fit this one either, they are held again with nothing done, and stay so.
func (s *Sweeper) releaseAstray(ctx context.Context, listed []store.Row) error {
	var releases errgroup.Group
	releases.SetLimit(releasesAtOnce)
	for _, row := range listed {
		entry, err := layout.Decode[layout.Listed](row)
		if err != nil {
			continue
		}
		last, ran := entry.LastAttempt()
		if !ran || last.Build == s.build() {
			continue
		}
		entry.Ref = layout.TaskRef{Partition: store.Partition{Table: entry.Table, Key: entry.Partition}, ID: entry.ID}
		releases.Go(func() error { return s.tasks.Release(ctx, entry.Task) })
	}
	return releases.Wait()
}
