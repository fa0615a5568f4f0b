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
func (s *Sweeper) releaseAstray(ctx context.Context, entries []store.Row) error {
	var releases errgroup.Group
	releases.SetLimit(releasesAtOnce)
	for _, row := range entries {
		listed, err := layout.ListedTask(row)
		if err != nil {
			continue
		}
		last, ran := listed.LastAttempt()
		if !ran || last.Build == s.build() {
			continue
		}
		releases.Go(func() error { return s.tasks.Release(ctx, listed) })
	}
	return releases.Wait()
}

// spotCheck removes those of the entries whose tasks no longer need a person. A task leaves the list
// only after its row has changed, so a process that fails in between leaves its entry behind.
func (s *Sweeper) spotCheck(ctx context.Context, entries []store.Row) {
	for _, row := range entries {
		listed, err := layout.ListedTask(row)
		if err == nil {
			_ = s.tasks.Tidy(ctx, listed) // A later sweep tries again.
		}
	}
}
