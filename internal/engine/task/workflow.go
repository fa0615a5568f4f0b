package task

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// Amend changes a task while its owner runs it, on the condition that the claim is
// still that owner's. The writes that change puts in Chunks go in the same batch.
func (ts *Tasks) Amend(ctx context.Context, owner string, t *layout.Task, change func(*layout.Task)) error {
	err := ts.transition(ctx, t, func(t *layout.Task) error {
		if !t.HeldBy(owner) {
			return ErrClaimLost
		}
		change(t)
		return nil
	})
	if held, ok := ts.leases.Load(owner); ok && err == nil {
		held.(*Lease).amended.Store(new(*t))
	}
	return err
}

// Committed is told of a batch that this process has applied. It remembers the row of
// each workflow that is due, so that the run which follows need not read it. If the
// row has changed by then, the claim fails and reads it after all.
func (ts *Tasks) Committed(p store.Partition, ops []store.Op, versions []store.Version) {
	for i, op := range ops {
		if !strings.HasPrefix(op.Key, layout.TaskPrefix) || !layout.IsPendingWorkflow(op.Columns) {
			continue
		}
		t, err := layout.TaskFrom(p, store.Row{Key: op.Key, Columns: op.Columns, Version: versions[i]})
		if generation := t.Generation; err == nil && t.Workflow.On && t.Waiting() && time.Until(t.Due) <= time.Microsecond {
			ts.committed.Store(generation, t)
			time.AfterFunc(rememberFor, func() { ts.committed.Delete(generation) })
		}
	}
}

// rememberFor is long enough for a job-due event to come back.
const rememberFor = 3 * time.Second

// recall returns, once, the row that Committed remembered for a wake-up.
func (ts *Tasks) recall(w layout.Wakeup) (layout.Task, bool) {
	remembered, _ := ts.committed.LoadAndDelete(w.ID)
	t, _ := remembered.(layout.Task)
	return t, t.IsDue()
}

// Crashed reports whether the task's last run ended without recording an outcome.
func Crashed(t layout.Task) bool { return t.Reason == errClaimExpired.Error() }

// MaxAttempts returns how often a task is tried before it is quarantined.
func (ts *Tasks) MaxAttempts(t *layout.Task) int {
	if fn, _ := t.HandlerIn(ts.Functions); fn != nil {
		return cmp.Or(fn.MaxAttempts, work.DefaultMaxAttempts)
	}
	return work.DefaultMaxAttempts
}

// cancel is a person's cancellation. It asks a workflow to undo its steps. If that
// has been tried and has ended in quarantine, it ends the workflow as it is.
func cancel(t *layout.Task) error {
	switch {
	case !t.MustUndo() || t.State == layout.Quarantined && t.Workflow.Stopping():
		return t.Cancel()
	case t.Workflow.Stopping():
		return ErrUnchanged
	case t.State != layout.Claimed:
		resume(t)
	}
	t.Workflow.Cancelled = true
	return nil
}
