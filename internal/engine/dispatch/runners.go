package dispatch

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/work"
)

// runnable is a task that has been decoded, and is ready to be claimed.
type runnable struct {
	timeout time.Duration
	// singleShot follows the handler's declaration as it is now, which may not be as when the job was scheduled.
	singleShot bool
	// unit is the user's handler, which is empty if the work has none.
	unit work.Unit
	// run does the work, given the unit as a limit may have wrapped it. It returns the invocation, if the work took one.
	run func(ctx context.Context, claim layout.Task, unit work.Unit) (*invocation.Invocation, error)
	// keep, if set, adds what the run has learnt to the task's row.
	keep func(*layout.Task)
	// then, if set, has the last word on the task's state.
	then func(*layout.Task)
}

// runners says how each kind of task is decoded and run. An error means that it must not be claimed.
var runners = map[layout.Kind]func(*Dispatcher, work.Call, *work.Function, layout.Task, []byte) (runnable, error){
	layout.Scheduled: (*Dispatcher).job,
	layout.Replay:    (*Dispatcher).storedEvent,
	layout.Unsent:    (*Dispatcher).unsentEvent,

	layout.Mailbag:     (*Dispatcher).mailbag,
	layout.LooseSignal: (*Dispatcher).looseSignal,

	layout.Erasure: (*Dispatcher).erasure,
}

func (d *Dispatcher) prepare(call work.Call, t layout.Task, payload []byte) (runnable, error) {
	fn, missing := t.HandlerIn(d.functions)
	if missing {
		// During a deployment another instance may have the function, so this uses up attempts.
		err := work.NotHappened(fmt.Errorf("the app has no function %q: if it was renamed, register it with runtime.Formerly", t.Function))
		return runnable{run: func(context.Context, layout.Task, work.Unit) (*invocation.Invocation, error) { return nil, err }}, nil
	}
	err := d.tasks.Obstacle(t)
	if err != nil {
		return runnable{}, err
	}
	return runners[t.Kind](d, call, fn, t, payload)
}

func (d *Dispatcher) job(call work.Call, fn *work.Function, t layout.Task, payload []byte) (runnable, error) {
	ev := event.Event{ID: t.Ref.ID, Type: t.Type, DataVersion: t.DataVersion, Data: payload, Trace: t.Trace}
	unit, err := fn.Decode.Call(ev)
	r := runnable{timeout: fn.Timeout(), unit: unit, singleShot: fn.Is(declaration.SingleShot)}
	r.run = func(ctx context.Context, claim layout.Task, unit work.Unit) (*invocation.Invocation, error) {
		unit.Forced = claim.AllowOld
		return d.runner.RunJob(ctx, call, fn, ev, unit, claim)
	}
	if unit.Workflow != nil {
		flow := d.workflows.Prepare(*unit.Workflow)
		r.unit.Run = flow.Run
		r.keep = flow.Keep
		r.then = flow.Then
	}
	return r, err
}

func (d *Dispatcher) storedEvent(call work.Call, fn *work.Function, t layout.Task, payload []byte) (runnable, error) {
	ev, err := event.Parse(payload)
	if err != nil {
		return runnable{}, err
	}
	call.Trace = t.Trace // The run carries on the delivery's trace, not that of the job-due event.
	unit, err := decodeEvent(fn, ev, fn.Decode)
	return runnable{timeout: fn.Timeout(), unit: unit, run: func(ctx context.Context, claim layout.Task, unit work.Unit) (*invocation.Invocation, error) {
		unit.Forced = claim.AllowOld
		unit.Apart = claim.Apart
		return d.handle(ctx, call, fn, ev, unit, nil)
	}}, err
}

func (d *Dispatcher) unsentEvent(_ work.Call, _ *work.Function, t layout.Task, payload []byte) (runnable, error) {
	ev, err := event.Parse(payload)
	sentTo := t.SentTo
	return runnable{
		timeout: outbox.RelayTimeout,
		run: func(ctx context.Context, _ layout.Task, _ work.Unit) (*invocation.Invocation, error) {
			confirmed, err := d.outbox.Resend(ctx, ev, sentTo)
			sentTo = confirmed
			return nil, err
		},
		keep: func(t *layout.Task) { t.SentTo = sentTo },
	}, err
}
