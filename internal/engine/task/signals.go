package task

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// handOnSignals keeps a task from ending with signals in its mailbox. It adds to the
// task's write the row of the mailbox's next holder, so that there is always one.
func (ts *Tasks) handOnSignals(ctx context.Context, before layout.Task, t *layout.Task) error {
	if !before.Watched() || t.Watched() || !t.MayHaveSignals() {
		return nil
	}
	if t.Kind == layout.Mailbag && t.State == layout.Done { // It has more to carry.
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
		t.Chunks = slices.Concat(t.Chunks, []store.Op{db.PutOver(plan.Version, plan.Ref.Key(), plan.Columns())})
		return nil
	}
	bag, err := ts.Prepare(ctx, t.BagSignals())
	t.Chunks = slices.Concat(t.Chunks, bag)
	return err
}

// Prepare sets the wake-up of a new task, and returns the rows that store it, for a batch of another task's.
func (ts *Tasks) Prepare(ctx context.Context, t layout.Task) ([]store.Op, error) {
	t.Updated = time.Now()
	t.Generation = rand.Text()
	err := ts.wakeups.Set(ctx, ts.WatchdogOf(t))
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errNoWakeup, err)
	}
	return append([]store.Op{{Action: store.Insert, Key: t.Ref.Key(), Columns: t.Columns()}}, t.Chunks...), nil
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
