package task

import (
	"cmp"
	"context"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
)

// A task's wake-up is called its watchdog. It stays until the task has ended.
// Each time it fires, it ends a lapsed claim, and moves to where the task's
// state says it belongs.

// WatchdogOf returns the wake-up that a task's present state calls for. It
// depends only on the row, so whoever wrote the row can find the wake-up again.
func (ts *Tasks) WatchdogOf(t layout.Task) layout.Wakeup {
	lane := t.Traits().Lane
	w := layout.Wakeup{
		Lane: lane.Name, Shard: layout.Spread(t.Generation, lane.Shards), ID: t.Generation, Due: t.Due,
		Table: t.Ref.Partition.Table, Partition: t.Ref.Partition.Key, TaskID: t.Ref.ID, Function: t.Function,
	}
	switch t.State {
	case layout.Pending:
		w.Due = t.NextLook()
		w.Since = cmp.Or(t.Plan.Behind, w.Due)
	case layout.Claimed:
		w.Due = t.Deadline.Add(time.Millisecond)
		w.Tries = 1
		w.Since = t.Overran
	default:
		w.Due = t.Updated.Add(ts.clock.Scaled(wakeup.Grace))
		w.Tries = 1
	}
	return w
}

// Inspect handles a task's wake-up, short of running the task. If the task is due
// and unclaimed, it reports that and leaves the wake-up alone.
func (ts *Tasks) Inspect(ctx context.Context, call work.Call, w layout.Wakeup) (t layout.Task, ready bool, err error) {
	remembered, ok := ts.recall(w)
	if ok {
		return remembered, true, nil
	}
	ctx, cancel := context.WithTimeout(ctx, pace.RequestTimeout)
	defer cancel()
	t, err = ts.loadOrFence(ctx, w)
	if err != nil {
		return t, false, err
	}
	if t.Generation == w.ID {
		err := ts.EndLapsedClaim(ctx, call, &t)
		if err != nil {
			return t, false, err
		}
		if t.Generation == w.ID && t.IsDue() {
			if t.IsPlan() {
				return t, false, ts.followPlan(ctx, call, w, t)
			}
			return t, true, nil
		}
	}
	return t, false, ts.Align(ctx, w, t)
}

// loadOrFence reads a wake-up's task. If the task is of another generation, the
// wake-up is either stale or ahead of a write that is still in flight. Touching
// the row makes any such write fail, and after that the wake-up can be dropped.
func (ts *Tasks) loadOrFence(ctx context.Context, w layout.Wakeup) (layout.Task, error) {
	t, err := ts.Load(ctx, w.Task())
	if err != nil || t.Generation == w.ID {
		return t, err
	}
	return ts.fence(ctx, t)
}

// fence touches a task's row, so that any write in flight that depends on it as it
// was read will fail. It returns the task as it is from then on.
func (ts *Tasks) fence(ctx context.Context, t layout.Task) (layout.Task, error) {
	if t.Version == "" {
		t.State = layout.Cancelled
		t.Updated = time.Now()
	}
	if !t.Watched() {
		ts.wakeups.NoteExpiry(ctx, t.Ref.Partition)
	}
	err := ts.db.Writes.Write(ctx, t.Ref.Partition, db.PutOver(t.Version, t.Ref.Key(), t.Columns()))
	if db.IsConflict(err) {
		// Another write fences just as well, but it may have been the one in flight.
		return ts.Load(ctx, t.Ref)
	}
	return t, err
}

// Align moves a wake-up to where its task's state says it belongs.
func (ts *Tasks) Align(ctx context.Context, w layout.Wakeup, t layout.Task) error {
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	err := ts.nudgeParent(ctx, t)
	if err != nil {
		return err
	}
	switch {
	case !t.Watched():
		ts.wakeups.NoteExpiry(ctx, t.Ref.Partition) // Whoever ended it may have died before it could.
		ts.hurrySeries(ctx, t)
		fallthrough
	case t.Generation != w.ID:
		ts.wakeups.DropLater(ctx, w)
		return nil
	case t.State.NeedsPerson():
		return ts.list(ctx, w, t)
	}
	next := ts.WatchdogOf(t)
	if t.State == layout.Claimed {
		next.Due = ts.RecheckAt(t)
	}
	return ts.wakeups.Move(ctx, w, next)
}

// list puts a task on the attention list, in place of its wake-up.
func (ts *Tasks) list(ctx context.Context, w layout.Wakeup, t layout.Task) error {
	entry := layout.Listed{Task: t, Table: w.Table, Partition: w.Partition, ID: w.TaskID}
	entry.History = nil
	entry.Result = nil
	entry.ResultShape = ""
	last, ran := t.LastAttempt()
	if ran { // The entry keeps only enough to name the last run.
		last.Error = ""
		entry.History = []layout.Attempt{last}
	}
	err := ts.wakeups.List(ctx, w, entry)
	if err != nil {
		return err
	}
	// If a cancel came in between, it tried to unlist the task before it was listed.
	latest, err := ts.Load(ctx, t.Ref)
	if err == nil && (latest.Generation != w.ID || !latest.State.NeedsPerson()) {
		err = ts.wakeups.Unlist(ctx, w)
	}
	return err
}
