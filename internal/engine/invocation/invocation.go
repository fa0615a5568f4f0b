// Package invocation is one run of one handler: its identity, its deadline, and
// the context through which the handler's calls find the rest of the engine.
//
// A [Runner] has a method for each kind of work, in start.go, which gives the invocation
// all that it will ever be given. After that it only takes note of what its handler does.
package invocation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/convoy"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// AbandonAfter is how long a handler gets to notice that its context has ended.
// Waiting longer would let the host kill the process, and every invocation in it.
const AbandonAfter = time.Second

// given is what an invocation is made from. None of it changes.
type given struct {
	fn       *work.Function
	call     work.Call
	event    event.Event
	identity identity
	job      *layout.Task
	place    *convoy.Place // It is nil unless the event is one of a key's messages in a batch.
	forced   bool
	answered bool // The request has been answered, so no step may be taken.
}

// Invocation is one run of one handler.
type Invocation struct {
	given
	runner *Runner
	log    func() *zap.Logger

	steps       steps
	hasRead     atomic.Bool // The handler has read outside a commit.
	idReused    atomic.Bool // A step has shown that other work has this identity.
	failedCheck atomic.Pointer[work.Code]
	commitBegun atomic.Bool // It has a commit that is under way or made.
	commitMade  atomic.Bool
	detached    sync.WaitGroup
	trails      sync.Map // It maps a receipt's key to its *trail.
	untypedIDs  sync.Map // It maps each stable id so far to what that was under identity.untyped.

	late <-chan error
}

func (r *Runner) newInvocation(g given) *Invocation {
	inv := &Invocation{given: g, runner: r}
	inv.log = sync.OnceValue(func() *zap.Logger { return inv.call.Logger(inv.fn.Name, inv.event.ID) })
	return inv
}

// Function returns the function whose handler is running.
func (inv *Invocation) Function() *work.Function { return inv.fn }

// Event returns what was delivered, if anything. For a job it holds the id and the payload.
func (inv *Invocation) Event() event.Event { return inv.event }

// Job returns the job as it was claimed, or nil if the work is not a job.
func (inv *Invocation) Job() *layout.Task { return inv.job }

// Forced reports whether a person has accepted that this run may double something.
func (inv *Invocation) Forced() bool { return inv.forced }

// run calls the handler under its deadline, and waits for its detached steps.
func (inv *Invocation) run(ctx context.Context, handler func(context.Context) error) (err error) {
	ctx, end := inv.Start(ctx, work.Span{Kind: work.SpanInvocation, Name: inv.call.ID, Parent: inv.trace(), Event: inv.event})
	scope := &Scope{inv: inv}
	ctx = inv.runner.equip(ctx)
	ctx, cancel := context.WithTimeout(scope.In(ctx), inv.fn.Timeout())
	defer func() {
		cancel()
		inv.count(ctx, work.MetricOutcome, string(inv.outcome(err)))
		end(err)
	}()

	err = inv.runner.abandoned.checkRoom(inv.fn.Name)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(inv.fn.Timeout())
	done := make(chan error, 1)
	go func() {
		err := errors.New("the handler's goroutine exited")
		defer func() { done <- err }()
		err = scope.conclude(ctx, work.Recovered(func() error { return handler(ctx) }))
		inv.detached.Wait()
	}()
	select {
	case err = <-done:
		return err
	case <-ctx.Done():
	}
	select {
	case err = <-done:
		return err
	case <-time.After(AbandonAfter):
		inv.late = inv.runner.abandoned.add(inv, deadline, done)
		return fmt.Errorf("%w: %w", errAbandoned, context.Cause(ctx))
	}
}

// failCheck rejects the work for a reason that only a person can overrule. The
// invocation's error will have that reason's code, even if the handler only quotes it.
func (inv *Invocation) failCheck(reason error) error {
	inv.failedCheck.Store(new(work.CodeOf(reason)))
	return work.Reject(reason)
}

// Start opens a span for part of the invocation.
func (inv *Invocation) Start(ctx context.Context, span work.Span) (context.Context, func(error)) {
	span.Function = inv.fn.Name
	return inv.runner.observer.Start(ctx, span)
}

func (inv *Invocation) count(ctx context.Context, metric work.Metric, label string) {
	inv.runner.observer.Record(ctx, work.Measurement{Metric: metric, Function: inv.fn.Name, Label: label, Value: 1})
}

// Onward is the trace context for the events and jobs that the invocation stores.
func (inv *Invocation) Onward(ctx context.Context) event.Trace {
	return cmp.Or(inv.runner.observer.Trace(ctx), inv.trace())
}

func (inv *Invocation) trace() event.Trace { return cmp.Or(inv.event.Trace, inv.call.Trace) }
