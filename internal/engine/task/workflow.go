package task

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// Held returns a claimed task as its owner last wrote it.
func (ts *Tasks) Held(claim layout.Task) layout.Task {
	held, ok := ts.leases.Load(claim.Owner)
	if !ok {
		return claim
	}
	return *cmp.Or(held.(*Lease).amended.Load(), &claim)
}

// noteAmended tells the lease on a task, if this process has it, of a write to the task's row.
func (ts *Tasks) noteAmended(t layout.Task) {
	held, ok := ts.leases.Load(t.Owner)
	if ok {
		held.(*Lease).amended.Store(&t)
	}
}

// Amend changes a task while its owner runs it, on the condition that the claim is
// still that owner's. The writes that change puts in Chunks go in the same batch.
func (ts *Tasks) Amend(ctx context.Context, claim layout.Task, change func(*layout.Task)) (layout.Task, error) {
	t := ts.Held(claim)
	err := ts.transition(ctx, &t, func(t *layout.Task) error {
		if !t.HeldBy(claim.Owner) {
			return ErrClaimLost
		}
		change(t)
		return nil
	})
	if err == nil {
		ts.noteAmended(t)
	}
	return t, err
}

// Committed is told of a batch that this process has applied. It remembers the row of each
// workflow that is running or due, so that the next write need not read it. If the
// row has changed by then, that write fails and reads it after all.
func (ts *Tasks) Committed(p store.Partition, ops []store.Op, versions []store.Version) {
	for i, op := range ops {
		if !strings.HasPrefix(op.Key, layout.TaskPrefix) || !layout.IsWorkflow(op.Columns) {
			continue
		}
		t, err := layout.TaskFrom(p, store.Row{Key: op.Key, Columns: op.Columns, Version: versions[i]})
		switch {
		case err != nil || !t.Workflow.On:
		case t.State == layout.Claimed:
			ts.noteAmended(t)
		case t.Waiting() && time.Until(t.Due) <= time.Microsecond:
			generation := t.Generation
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

// Released is how a task's history records that a deployment has let it run again.
const Released work.Outcome = "released"

// Release makes a workflow that is held due again, unless something has happened to it since it was listed.
func (ts *Tasks) Release(ctx context.Context, listed layout.Task) error {
	_, err := ts.operate(ctx, listed, func(t *layout.Task) error {
		if t.State != layout.Quarantined || t.Generation != listed.Generation {
			return ErrUnchanged
		}
		t.Attempts = 0
		resume(t)
		recordDecision(t, Released)
		return nil
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	return err
}

// ErrUndoOwed reports that to end a workflow now would drop an Undo.
var ErrUndoOwed = errors.New("it is being undone, and has not finished: go on with jobs retry, or give up what cannot be undone with jobs retry --force")

// cancel is a person's cancellation. It asks a workflow to undo its steps. One in quarantine
// ends as it is, if nothing is owed, or if even a forced retry could not run it.
func cancel(t *layout.Task) error {
	w := t.Workflow
	held := t.State == layout.Quarantined
	switch {
	case !t.MustUndo(), held && (w.Undone || w.NoReturn && !w.Undoing || w.Stopping() && t.AllowOld):
		return t.Cancel()
	case held && w.Stopping():
		return ErrUndoOwed
	case w.Stopping():
		return ErrUnchanged
	case w.NoReturn:
		return t.PastNoReturn()
	}
	t.AskToStop()
	if t.State != layout.Claimed {
		resume(t)
	}
	return nil
}
