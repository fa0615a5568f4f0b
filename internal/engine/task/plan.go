package task

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/schedule"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// missedAfter is how late a tick must be to count as missed under layout.RunNone.
const missedAfter = time.Minute

// What a plan did, as its history records it.
const (
	started work.Outcome = "started"
	skipped work.Outcome = "skipped"
)

var errLastUnfinished = errors.New("the job that it last started has not ended")

// followPlan handles the wake-up of a plan that is due. One batch inserts the plan's
// next job and moves the plan on, so a job is neither lost nor started twice.
func (ts *Tasks) followPlan(ctx context.Context, call work.Call, w layout.Wakeup, plan layout.Task) error {
	var job layout.Task
	var missedSince time.Time
	err := ts.transition(ctx, &plan, func(t *layout.Task) (err error) {
		if t.Generation != w.ID || !t.IsDue() {
			return ErrUnchanged
		}
		if err := ts.awaitLast(ctx, t); err != nil {
			return err
		}
		due := t.Due
		if job, err = advance(t); err != nil { // a schedule that this build cannot read
			t.Quarantine()
			t.Record(ts.Attempt(call, work.Refused, err))
			return nil
		}
		if missedSince = (time.Time{}); !job.Exists() || job.Tick.At.After(due) {
			missedSince = due
			t.Record(ts.Attempt(call, skipped, nil))
		}
		if !job.Exists() {
			return nil
		}
		t.Plan.Last = job.Ref.ID
		t.Record(ts.Attempt(call, started, nil))
		t.Chunks, err = ts.stageJob(ctx, *t, &job)
		return err
	})
	switch {
	case errors.Is(err, errLastUnfinished):
		// Look again ever less often. The plan keeps its time, which says which ticks are missed.
		next := ts.WatchdogOf(plan)
		next.Due = time.Now().Add(min(max(time.Since(plan.Due)/8, 250*time.Millisecond), time.Minute))
		next.Since = next.Due
		return ts.Wakeups.Move(ctx, w, next)
	case err == nil:
		LogAttention(call, plan)
		if !missedSince.IsZero() {
			call.Logger(plan.Function, "").Warn("a recurring job has skipped ticks that it missed", zap.Stringer("job", plan.Ref), zap.Time("since", missedSince))
		}
		if job.Generation != "" {
			_ = ts.Align(ctx, ts.WatchdogOf(job), job) // it is in place already, and only needs starting
		}
	case !errors.Is(err, ErrUnchanged):
		return err
	}
	return ts.Align(ctx, w, plan)
}

// awaitLast keeps a plan's jobs in order. One that waits for a person holds up no other.
func (ts *Tasks) awaitLast(ctx context.Context, plan *layout.Task) error {
	if plan.Plan.Last == "" {
		return nil
	}
	last, err := ts.Load(ctx, layout.TaskRef{Partition: plan.Ref.Partition, ID: plan.Plan.Last})
	if err == nil && (last.State == layout.Claimed || last.State == layout.Pending && last.Outcome != work.AwaitsAPerson) {
		return errLastUnfinished
	}
	return err
}

// advance ends a debounce, or moves a recurrence to its next tick. It returns the
// job to start, which does not exist if the tick is skipped.
func advance(plan *layout.Task) (layout.Task, error) {
	now := time.Now()
	job := layout.Task{
		Ref: plan.Ref, Kind: plan.Kind, State: layout.Pending, Function: plan.Function, Type: plan.Type, DataVersion: plan.DataVersion,
		SingleShot: plan.SingleShot, Instance: plan.Instance, Trace: plan.Trace, Created: now, Updated: now, Due: now.Truncate(time.Microsecond),
		Workflow: layout.Workflow{On: plan.Plan.Workflows},
	}
	if plan.Plan.Schedule == "" {
		plan.State, job.Ref.ID = layout.Done, plan.Ref.ID+"@"+plan.Instance
		return job, nil
	}
	ticks, err := schedule.ParseStored(plan.Plan.Schedule, plan.Plan.Zone)
	if err != nil {
		return layout.Task{}, err
	}
	tick := plan.Due
	if plan.Plan.Missed != layout.RunAll {
		tick = ticks.Latest(tick, now)
	}
	if plan.Due = ticks.Next(tick); plan.Plan.Missed == layout.RunNone && now.Sub(tick) > missedAfter {
		return layout.Task{}, nil
	}
	job.Ref.ID += "@" + tick.UTC().Format(time.RFC3339Nano)
	job.Instance, job.Tick, job.Trace = layout.Hash("tick", job.Ref.String()), layout.Tick{At: tick.UTC(), Zone: plan.Plan.Zone}, event.Trace{}
	return job, nil
}

// stageJob sets the wake-up of a plan's job, and returns the writes that store the job.
func (ts *Tasks) stageJob(ctx context.Context, plan layout.Task, job *layout.Task) ([]store.Op, error) {
	// The row may be the fence of an earlier try's wake-up. It is a job only if a
	// commit on a slower clock has set the plan back to a tick that has been started.
	found, err := ts.Load(ctx, job.Ref)
	if err != nil || found.Exists() {
		return nil, err
	}
	payload, err := ts.Payload(ctx, plan)
	if err != nil {
		return nil, err
	}
	job.SetPayload(payload)
	job.Generation = rand.Text()
	op := store.Op{Action: store.Insert, Key: job.Ref.Key(), Columns: job.Columns()}
	if found.Version != "" {
		op.Action, op.Version = store.Replace, found.Version
	}
	return append(job.Chunks, op), ts.Wakeups.Set(ctx, ts.WatchdogOf(*job))
}
