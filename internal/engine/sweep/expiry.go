package sweep

import (
	"cmp"
	"context"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/store"
)

// maxLookedUp bounds how many jobs one pass over a partition remembers.
const maxLookedUp = 10_000

// expire deletes a partition's expired receipts, tombstones and tasks. If the
// budget runs out, it leaves a cursor for the next sweep.
func (s *Sweeper) expire(ctx, inBudget context.Context, w layout.Wakeup) error {
	x := expiry{sweeper: s, partition: w.Target(), keepers: map[string]layout.Task{}}
	rows := store.Range{From: cmp.Or(w.Cursor, layout.TaskPrefix), To: layout.ReservedPrefix + layout.KeyCeiling}
	next := w
	next.Cursor = ""
	for row, err := range s.db.Range(ctx, x.partition, rows) {
		if err == nil && inBudget.Err() != nil {
			next.Cursor = row.Key
			next.Due = time.Now()
			break
		}
		if err == nil {
			err = x.consider(ctx, row)
		}
		if err != nil {
			return s.wakeups.BackOff(ctx, w, len(pace.RetryWaits), err)
		}
	}
	err := x.flush(ctx)
	if err == nil && !x.newest.IsZero() {
		// What stays may have lost its own wake-up, or be kept by a job.
		err = s.wakeups.Set(ctx, s.wakeups.ExpiryOf(x.partition, x.newest))
	}
	switch {
	case err != nil:
		return s.wakeups.BackOff(ctx, w, len(pace.RetryWaits), err)
	case next.Cursor != "":
		return s.wakeups.Move(ctx, w, next)
	}
	return s.wakeups.Drop(ctx, w)
}

// expiry is one pass over a partition.
type expiry struct {
	sweeper   *Sweeper
	partition store.Partition
	// keepers holds the tasks that have been looked up.
	keepers map[string]layout.Task
	deletes []store.Op
	// newest is the latest time among the rows that stay.
	newest time.Time
}

func (x *expiry) consider(ctx context.Context, row store.Row) error {
	written, keptBy, err := layout.Lifetime(row)
	if err != nil || written.IsZero() {
		return nil //nolint:nilerr // a row that this build cannot read is left alone, and holds back no other
	}
	clock := x.sweeper.clock
	if clock.Expired(written) && keptBy != "" {
		keeper, err := x.keeper(ctx, keptBy)
		if err != nil {
			return err
		}
		if keeper.Keeps(clock.ExpiresAt(written)) {
			written = time.Now()
		}
	}
	if !clock.Expired(written) {
		if written.After(x.newest) {
			x.newest = written
		}
		return nil
	}
	deletes := layout.BodyOf(row).Deletes(row.Key, row.Version)
	if len(x.deletes)+len(deletes) > store.MaxBatchOps {
		err = x.flush(ctx)
	}
	x.deletes = append(x.deletes, deletes...)
	return err
}

func (x *expiry) keeper(ctx context.Context, ref string) (layout.Task, error) {
	t, known := x.keepers[ref]
	if known {
		return t, nil
	}
	t, err := x.sweeper.tasks.Load(ctx, x.sweeper.db.Table.ParseRef(ref))
	t.Body = (layout.Body{})
	t.History = nil
	t.Result = nil
	if err == nil && len(x.keepers) < maxLookedUp {
		x.keepers[ref] = t
	}
	return t, err
}

func (x *expiry) flush(ctx context.Context) error {
	if len(x.deletes) == 0 {
		return nil
	}
	_, err := x.sweeper.db.Apply(ctx, x.partition, x.deletes)
	x.deletes = nil
	return err
}
