package task

import (
	"context"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
)

// lastRun reads the job that a plan last started. For any other task, that does not exist.
func (ts *Tasks) lastRun(ctx context.Context, plan layout.Task) (layout.Task, error) {
	if plan.Plan.Last == "" {
		return layout.Task{}, nil
	}
	return ts.Load(ctx, plan.LastRun())
}

// CurrentRun returns the job that a key stands for, given the task that is under it.
// That is the task itself, unless the key debounces or recurs.
func (ts *Tasks) CurrentRun(ctx context.Context, holder layout.Task) (layout.Task, error) {
	last, err := ts.lastRun(ctx, holder)
	if err != nil {
		return layout.Task{}, err
	}
	return holder.CurrentRun(last), nil
}

// hurrySeries follows the end of a tick's job. If the next tick is waiting for it, the
// plan is looked at now. If that fails, the plan looks by itself a little later.
func (ts *Tasks) hurrySeries(ctx context.Context, ended layout.Task) {
	now := time.Now()
	if ended.Tick.Next.IsZero() || now.Before(ended.Tick.Next) {
		return
	}
	key := ended.Ref.ID[:max(strings.LastIndex(ended.Ref.ID, "@"), 0)]
	plan, err := ts.Load(ctx, layout.TaskRef{Partition: ended.Ref.Partition, ID: key})
	if err != nil || plan.Plan.Last != ended.Ref.ID || !plan.IsDue() || !plan.NextLook().After(now) {
		return
	}
	later := ts.WatchdogOf(plan)
	sooner := later
	sooner.Due = now
	_ = ts.wakeups.Move(ctx, later, sooner)
}
