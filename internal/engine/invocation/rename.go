package invocation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// stepRow locates the row that proves a step of the invocation's work, given the step's name.
type stepRow func(name string) (store.Partition, string)

// RefuseRenamedCommit refuses a commit that an earlier build may have made for this work under another name.
func (inv *Invocation) RefuseRenamedCommit(ctx context.Context, name string, rowOf stepRow) error {
	if !inv.Function.Declared().Deduplicates() {
		return nil
	}
	return inv.refuseRenamed(ctx, name, false, rowOf)
}

// RefuseRenamedOnce is RefuseRenamedCommit for a Once.
func (inv *Invocation) RefuseRenamedOnce(ctx context.Context, name string, rowOf stepRow) error {
	return inv.refuseRenamed(ctx, name, true, rowOf)
}

func (inv *Invocation) refuseRenamed(ctx context.Context, name string, once bool, rowOf stepRow) error {
	if inv.unique || inv.Workflow != nil { // a workflow's journal checks its steps
		return nil
	}
	for _, former := range inv.runner.roster.TakeStep(inv.Function, name, once) {
		if inv.Forced || inv.beganAfter(former.TakenBy) {
			continue
		}
		taken, err := inv.hasTaken(ctx, former.Name, rowOf)
		if err != nil {
			return err
		}
		if !taken {
			continue
		}
		settled, err := inv.hasTaken(ctx, name, rowOf) // as when a person has forced it
		if err != nil || settled {
			return err
		}
		return inv.FailCheck(fmt.Errorf("%w: an earlier build took the step %q for this work, and this build has not. "+
			"If that is the same step, give it its old name back or discard this. If %q is a new step, replay this with --force",
			work.ErrStepRenamed, former.Name, name))
	}
	return nil
}

// beganAfter reports whether the invocation's work is known not to have existed at a time.
func (inv *Invocation) beganAfter(t time.Time) bool {
	switch {
	case inv.Job != nil:
		return inv.Job.Created.After(t)
	case inv.Event.ID != "":
		return !inv.HasBusinessKey() && inv.Event.Time.After(t)
	}
	return inv.Call.Attempt == work.Counted(1) // the first try at a request
}

func (inv *Invocation) hasTaken(ctx context.Context, name string, rowOf stepRow) (bool, error) {
	p, key := rowOf(name)
	row, err := inv.runner.db.Get(ctx, p, key)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	expired, err := inv.runner.tasks.DropIfExpired(ctx, p, row)
	return !expired && layout.StateOf(row.Columns) != layout.Pending, err
}
