package task

import (
	"context"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// nudgeParent has a workflow look at a child that has its outcome. The child's
// watchdog stays until this has succeeded, so a crash cannot lose the news.
func (ts *Tasks) nudgeParent(ctx context.Context, child layout.Task) error {
	if !child.Workflow.On || child.Parent == "" || !child.HasOutcome() {
		return nil
	}
	parent, err := ts.Load(ctx, ts.db.Table.ParseRef(child.Parent))
	if err != nil {
		return err
	}
	var asleep layout.Task
	err = ts.transition(ctx, &parent, func(t *layout.Task) error {
		asleep = *t
		switch {
		case t.State == layout.Claimed && !t.Workflow.Nudged:
			t.Workflow.Nudged = true
		case t.Waiting() && !t.IsDue() && t.Outcome == work.Snoozed:
			resume(t)
		default:
			return ErrUnchanged // It will run again in any case, or never.
		}
		return nil
	})
	if err == nil && asleep.Waiting() {
		ts.wakeups.DropLater(ctx, ts.WatchdogOf(asleep))
	}
	return unlessUnchanged(err)
}
