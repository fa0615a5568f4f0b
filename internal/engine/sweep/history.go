package sweep

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// SampleLasts is how long a sample stands for figures that have not changed. So an
// idle app writes few, and a longer gap means that nothing was sweeping.
const SampleLasts = 15 * time.Minute

// keepSample stores a status for the dashboard's charts, unless the last sample still stands for it.
func (s *Sweeper) keepSample(ctx context.Context, st Status) error {
	sample := layout.Sample{Outbox: st.Outbox, Waiting: st.waiting, Stranded: st.Stranded, Quarantined: st.Quarantined}
	sample.Partial = max(st.Outbox, st.waiting, st.Stranded+st.Quarantined) >= statusPage
	last := s.lastSample.Load()
	if last != nil && time.Since(last.At) < SampleLasts-2*statusEvery {
		sample.At = last.At
		if sample == *last {
			return nil
		}
	}
	sample.At = time.Now()
	err := s.db.Writes.Write(ctx, s.db.Table.Control(), store.Op{Action: store.Upsert, Key: sample.Key(), Columns: layout.Encode(&sample)})
	if err != nil {
		return fmt.Errorf("keep a sample of the status: %w", err)
	}
	s.lastSample.Store(&sample)
	return nil
}

// History returns the samples that are kept, the oldest first. They cover the last day at least.
func (s *Sweeper) History(ctx context.Context) (samples []layout.Sample, _ error) {
	for sample, err := range layout.Records[layout.Sample](s.db.Range(ctx, s.db.Table.Control(), layout.WithPrefix(layout.SamplePrefix, 0))) {
		if err == nil {
			samples = append(samples, sample)
		} else if !errors.Is(err, layout.ErrUnreadable) {
			return nil, err
		}
	}
	slices.SortFunc(samples, func(a, b layout.Sample) int { return a.At.Compare(b.At) })
	return samples, nil
}
