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
type stepRow func(name string) layout.RowRef

// RefuseRenamedCommit refuses a commit that an earlier build may have made for this work under another name.
func (s *Scope) RefuseRenamedCommit(ctx context.Context, p store.Partition, name string) error {
	if !s.inv.fn.Declared().Deduplicates() {
		return nil
	}
	return s.inv.refuseRenamed(ctx, name, false, func(name string) layout.RowRef {
		return layout.RowRef{Partition: p, Key: s.ReceiptKey(name)}
	})
}

func (inv *Invocation) refuseRenamed(ctx context.Context, name string, once bool, rowOf stepRow) error {
	if inv.identity.unique() || inv.fn.Workflow { // A workflow's journal checks its steps.
		return nil
	}
	for _, former := range inv.runner.roster.TakeStep(inv.fn, name, once) {
		if inv.forced || inv.beganAfter(former.TakenBy) {
			continue
		}
		taken, err := inv.hasTaken(ctx, former.Name, rowOf)
		if err != nil {
			return err
		}
		if !taken {
			continue
		}
		settled, err := inv.hasTaken(ctx, name, rowOf) // The step may be settled already, as when a person has forced it.
		if err != nil || settled {
			return err
		}
		return inv.failCheck(fmt.Errorf("%w: an earlier build took the step %q for this work, and this build has not. "+
			"If that is the same step, give it its old name back or discard this. If %q is a new step, replay this with --force",
			work.ErrStepRenamed, former.Name, name))
	}
	return nil
}

// beganAfter reports whether the invocation's work is known not to have existed at a time.
func (inv *Invocation) beganAfter(t time.Time) bool {
	switch {
	case inv.job != nil:
		return inv.job.Created.After(t)
	case inv.event.ID != "":
		return !inv.hasBusinessKey() && inv.event.Time.After(t)
	}
	return inv.call.Attempt == work.Counted(1) // This is the first try at a request.
}

func (inv *Invocation) hasTaken(ctx context.Context, name string, rowOf stepRow) (bool, error) {
	at := rowOf(name)
	row, err := inv.runner.db.Get(ctx, at.Partition, at.Key)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	expired, err := inv.runner.tasks.DropIfExpired(ctx, at.Partition, row)
	return !expired && layout.StateOf(row.Columns) != layout.Pending, err
}
