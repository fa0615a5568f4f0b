package task

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// handOnSignals keeps a task from ending with signals in its mailbox. It adds to the
// task's write the row of the mailbox's next holder, so that there is always one.
func (ts *Tasks) handOnSignals(ctx context.Context, before layout.Task, t *layout.Task) error {
	if !before.Watched() || t.Watched() || !t.MayHaveSignals() {
		return nil
	}
	if t.Kind == layout.Mailbag && t.State == layout.Done { // it has more to carry
		t.State = layout.Pending
		t.Due = time.Now()
		t.Attempts = 0
		return nil
	}
	plan, err := ts.planAfter(ctx, *t)
	if err != nil {
		return err
	}
	if plan.Exists() {
		t.HandMailboxTo(&plan)
		t.Chunks = slices.Concat(t.Chunks, []store.Op{{Action: store.Replace, Key: plan.Ref.Key(), Version: plan.Version, Columns: plan.Columns()}})
		return nil
	}
	bag := t.BagSignals()
	bag.Updated = time.Now()
	bag.Generation = rand.Text()
	t.Chunks = slices.Concat(t.Chunks, []store.Op{{Action: store.Insert, Key: bag.Ref.Key(), Columns: bag.Columns()}})
	err = ts.Wakeups.Set(ctx, ts.WatchdogOf(bag))
	if err != nil {
		return fmt.Errorf("%w: %w", errNoWakeup, err)
	}
	return nil
}

// planAfter returns the plan that will start the run after this one. If there is none, the result does not exist.
func (ts *Tasks) planAfter(ctx context.Context, run layout.Task) (layout.Task, error) {
	if run.Workflow.Series == "" {
		return layout.Task{}, nil
	}
	plan, err := ts.Load(ctx, layout.TaskRef{Partition: run.Ref.Partition, ID: run.Workflow.Series})
	if err != nil || !plan.Watched() || plan.Plan.Last != run.Ref.ID || plan.Type != run.Type || plan.MayHaveSignals() {
		return layout.Task{}, err
	}
	return plan, nil
}
