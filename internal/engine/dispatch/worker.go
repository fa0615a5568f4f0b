package dispatch

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/limit"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
)

// RunTask decodes, claims and runs the task that a wake-up names, if it is due and
// nobody else has it. Any step may fail or die, because the wake-up fires again.
func (d *Dispatcher) RunTask(ctx context.Context, call work.Call, w layout.Wakeup) {
	err := d.runTask(ctx, call, w)
	if err != nil {
		call.Logger(w.Function, "").Error("a job's bookkeeping failed; its watchdog will look again", zap.Stringer("job", w.Task()), zap.Error(err))
	}
}

func (d *Dispatcher) runTask(ctx context.Context, call work.Call, w layout.Wakeup) error {
	err := d.roster.Admit(ctx, nil)
	if err != nil {
		return err
	}
	if w.Line {
		return d.serveLine(ctx, call, w)
	}
	r, err := d.ready(ctx, call, w)
	switch {
	case r == nil:
		return err
	case r.fn != nil && r.fn.Limit.IsSet() && r.poison == nil:
		return d.runWithinLimit(ctx, call, r)
	}
	return d.claimAndRun(ctx, call, r, hooks{claimed: func(*task.Lease) {}, ended: func(record func()) { record() }})
}

// readyTask is a task that was due and unclaimed when it was read.
type readyTask struct {
	w   layout.Wakeup
	due layout.Task
	// fn is nil if the task needs no function, or the app lacks it.
	fn       *work.Function
	prepared runnable
	// poison says why the task must be quarantined and not run, if it is set.
	poison error
}

// ready reads and decodes the task that a wake-up names. If that is not to run
// now, it puts the wake-up where it belongs and returns nil.
func (d *Dispatcher) ready(ctx context.Context, call work.Call, w layout.Wakeup) (*readyTask, error) {
	due, ready, err := d.tasks.Inspect(ctx, call, w)
	if !ready {
		return nil, err
	}
	fn, _ := due.HandlerIn(d.functions)
	paused, err := d.controls.ParkIfPaused(ctx, w, fn)
	if paused || err != nil {
		if err == nil {
			call.Logger(due.Function, due.EventID).Info(work.LogParked, zap.Stringer("job", due.Ref))
		}
		return nil, err
	}
	behind, err := d.tasks.ParkIfBehind(ctx, w, due)
	if behind || err != nil {
		return nil, err
	}
	return d.readied(ctx, call, w, due)
}

// readied decodes a task that may run now.
func (d *Dispatcher) readied(ctx context.Context, call work.Call, w layout.Wakeup, due layout.Task) (*readyTask, error) {
	fn, _ := due.HandlerIn(d.functions)
	loadCtx, cancel := context.WithTimeout(ctx, pace.RequestTimeout)
	payload, err := d.tasks.Payload(loadCtx, due)
	cancel()
	if err != nil {
		return nil, err
	}
	// The deliveries from before an event was stored count as attempts too.
	call.Attempt = work.Attempt{N: max(due.Delivery, 1) + due.Attempts, Known: due.Delivery > 0}
	call.Reprocess = due.Reprocess
	prepared, poison := d.prepare(call, due, payload)
	return &readyTask{w, due, fn, prepared, poison}, nil
}

// hooks is how a limit follows a task that has been claimed.
type hooks struct {
	slot *limit.Slot // If it is set, the handler runs in it.
	// claimed is called before the handler.
	claimed func(*task.Lease)
	// ended is called once the handler has returned, however late, and must call record.
	ended func(record func())

	// keepsTurn means that the caller will see to the next message of the task's key.
	keepsTurn bool
}

// claimAndRun claims a task and runs it, or else quarantines it if it is poison. Every run of a task that a
// wake-up starts comes through here, whether or not it has waited for a limit or behind another message.
//
// The row may have changed since r was read, and r.poison was decided only from that read. A check that depends
// on the row or on the time belongs in the change that is given to Claim, which is asked again after each conflict.
func (d *Dispatcher) claimAndRun(ctx context.Context, call work.Call, r *readyTask, on hooks) error {
	w := r.w
	prepared := r.prepared
	poison := r.poison
	// However long the claim takes to write, the handler is told to stop before the claim runs out.
	inTime, cancel := context.WithTimeout(ctx, prepared.timeout+task.LeaseMargin-invocation.AbandonAfter)
	defer cancel()
	decoded := r.due.Instance // A workflow that restarts meanwhile has another payload.
	lease, err := d.tasks.Claim(ctx, call, &r.due, task.Terms{Timeout: prepared.timeout, Watchdog: w}, func(t *layout.Task) error {
		switch {
		case t.Generation != w.ID || !t.IsDue() || t.Instance != decoded:
			return task.ErrUnchanged
		case poison != nil:
			t.Quarantine()
			d.tasks.Record(t, call, work.Refused, poison)
		default:
			t.State = layout.Claimed
			t.SingleShot = prepared.singleShot
		}
		return nil
	})
	switch {
	case lease != nil:
		if on.slot != nil && prepared.unit.Run != nil {
			prepared.unit.Run = on.slot.Use(prepared.unit.Run)
		}
		on.claimed(lease)
		ended := d.runClaimed(inTime, call, lease, r.due, prepared, on)
		if ended {
			return nil
		}
	case err != nil && !errors.Is(err, task.ErrUnchanged):
		return err
	}
	return d.tasks.Align(ctx, w, r.due)
}

// runClaimed runs a task and ends its lease. If the handler outlives its deadline,
// runClaimed reports false, and the lease lasts until the handler does end.
func (d *Dispatcher) runClaimed(ctx context.Context, call work.Call, lease *task.Lease, claim layout.Task, prepared runnable, on hooks) (ended bool) {
	d.observer.Record(ctx, work.Measurement{Metric: work.MetricJobLateness, Function: claim.Function, Value: time.Since(claim.Due).Seconds()})
	var inv *invocation.Invocation
	ctx, cancel, cause := lease.Begin(ctx)
	defer cancel()
	if cause == nil {
		inv, cause = prepared.run(ctx, claim, prepared.unit)
	}
	logFailure := func(cause error) {
		if work.OutcomeOf(cause) == work.Failed {
			call.Logger(claim.Function, claim.EventID).Error(work.LogFailed, zap.Stringer("job", claim.Ref), zap.Int("attempt", claim.Attempts), zap.Error(cause))
		}
	}
	record := func(ctx context.Context, ending task.Ending) {
		ended := lease.End(ctx, ending)
		logWorkflow(call, ended)
		if !on.keepsTurn {
			d.passOn(ctx, call, ended)
		}
	}
	logFailure(cause)
	if inv.Late() == nil {
		ending := prepared.ending(inv, cause)
		if claim.Traits().HoldsEvent || cause != nil && !claim.Workflow.On { // The host sees only that a job-due event was taken.
			call.Logger(claim.Function, claim.EventID).Info(work.LogTaskRan, zap.Stringer("job", claim.Ref), zap.String("outcome", string(ending.Outcome)))
		}
		on.ended(func() { record(ctx, ending) })
		return true
	}
	go func() {
		cause := <-inv.Late()
		logFailure(cause)
		on.ended(func() { record(context.Background(), prepared.ending(inv, cause)) })
	}()
	return false
}

// logWorkflow says where a run has left a workflow, unless it has succeeded. The run's outcome would
// mislead: a workflow that waits has snoozed, and one that has been undone returns no error.
func logWorkflow(call work.Call, t layout.Task) {
	phase := t.Phase()
	if phase != "" && phase != layout.PhaseSucceeded {
		call.Logger(t.Function, t.EventID).Info(work.LogWorkflowRan, zap.Stringer("job", t.Ref), zap.String("state", string(phase)))
	}
}

func (r runnable) ending(inv *invocation.Invocation, cause error) task.Ending {
	e := inv.Ending(cause)
	e.Keep = r.keep
	e.Then = r.then
	return e
}
