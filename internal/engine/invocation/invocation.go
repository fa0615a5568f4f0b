// Package invocation is one run of one handler: its identity, its deadline, and
// the context through which the handler's calls find the rest of the engine.
package invocation

import (
	"cmp"
	"context"
	"crypto/rand"
	"database/sql"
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

// Invocation is one run of one handler.
type Invocation struct {
	runner *Runner

	Function *work.Function
	Call     work.Call
	Event    event.Event   // what was delivered, if anything
	Job      *layout.Task  // the job that it has claimed, if any
	Workflow Workflow      // if that job is one
	Joined   *sql.Tx       // the caller's own transaction, if its commit is to be staged there
	Place    *convoy.Place // among the messages of its key in one batch, if it is such a message
	Forced   bool          // a person has accepted that this run may double something

	Work        []string      // what the identity is made of; empty if the work is unique
	Identity    string        // the same on every delivery of this work
	Receipts    string        // what receipts are keyed on: the identity, or a nonce if duplicates are to run
	Fingerprint func() string // of the data; "" where the first data is to win
	KeyType     string        // the event type, if that and a business key are the identity
	Untyped     string        // if it differs, the identity that earlier versions made of the key alone

	Applied  atomic.Int32 // commits and effects that this invocation carried out
	Acted    atomic.Bool  // it sent a commit, or began an effect, that may have happened
	Finished atomic.Bool  // a commit has ended the job
	IDReused atomic.Bool
	Late     <-chan error // if Run abandoned the handler, gives its error once it has ended
	HasRead  atomic.Bool  // the handler has read outside a commit
	Steps    Steps

	log         func() *zap.Logger
	trace       event.Trace
	unique      bool   // no other delivery has its identity
	shared      string // if it has been set apart, the identity that it shares with another event
	failedCheck atomic.Pointer[work.Code]
	commitBegun atomic.Bool // it has a commit that is under way or made
	commitMade  atomic.Bool
	duplicates  atomic.Int32
	detached    sync.WaitGroup
	names       sync.Map // of the commits and effects so far
	trails      sync.Map // receipt key to *Trail
	untypedIDs  sync.Map // each stable id so far, to what it was under Untyped
}

// New starts an invocation for the work that identity names. With none, the work is unique.
func (r *Runner) New(call work.Call, fn *work.Function, ev event.Event, identity ...string) *Invocation {
	inv := &Invocation{
		runner: r, Work: identity, Function: fn, Call: call, Event: ev, trace: cmp.Or(ev.Trace, call.Trace),
		log:         sync.OnceValue(func() *zap.Logger { return call.Logger(fn.Name, ev.ID) }),
		Fingerprint: func() string { return "" },
	}
	inv.unique = len(identity) == 0
	if inv.unique {
		identity = []string{rand.Text()}
	}
	inv.Identity = layout.Hash(append([]string{fn.Lineage()}, identity...)...)
	inv.Receipts = inv.Identity
	if call.Reprocess != "" { // Its commits are new, and its stable ids and effects are not.
		inv.Receipts = layout.Hash(inv.Identity, "reprocess", call.Reprocess)
	}
	if !fn.Declared().Deduplicates() {
		inv.Receipts = rand.Text()
	}
	return inv
}

// Enter returns the context for code that takes the place of a handler, and that the caller runs itself.
func (inv *Invocation) Enter(ctx context.Context) context.Context {
	scope := &Scope{Invocation: inv}
	return scope.In(inv.runner.equip(ctx))
}

// Run calls the handler under its deadline, and waits for its detached steps.
func (inv *Invocation) Run(ctx context.Context, handler func(context.Context) error) (err error) {
	ctx, end := inv.Start(ctx, work.Span{Kind: work.SpanInvocation, Name: inv.Call.ID, Parent: inv.trace, Event: inv.Event})
	scope := &Scope{Invocation: inv}
	ctx = inv.runner.equip(ctx)
	ctx, cancel := context.WithTimeout(scope.In(ctx), inv.Function.Timeout())
	defer func() {
		cancel()
		inv.count(ctx, work.MetricOutcome, string(inv.Outcome(err)))
		end(err)
	}()

	err = inv.runner.abandoned.checkRoom(inv.Function.Name)
	if err != nil {
		return err
	}
	deadline := time.Now().Add(inv.Function.Timeout())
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
		inv.Late = inv.runner.abandoned.add(inv, deadline, done)
		return fmt.Errorf("%w: %w", work.ErrAbandoned, context.Cause(ctx))
	}
}

// Outcome returns how the invocation ended, given its handler's error.
func (inv *Invocation) Outcome(err error) work.Outcome {
	if err == nil && inv.Applied.Load() == 0 && inv.duplicates.Load() > 0 {
		return work.Duplicate
	}
	return work.OutcomeOf(err)
}

// Recognise is called when a step turns out to have been taken before, by an
// invocation whose event had the fingerprint and the subject. It refuses another under the same id.
func (inv *Invocation) Recognise(ctx context.Context, step, fingerprint, subject string) error {
	if !inv.isOwn(fingerprint, subject) {
		inv.IDReused.Store(true)
		return inv.FailCheck(work.ErrIDReused)
	}
	inv.duplicates.Add(1)
	inv.count(ctx, work.MetricDuplicate, "")
	inv.log().Info(work.LogDuplicate, zap.String("step", step))
	return nil
}

// FailCheck rejects the work for a reason that only a person can overrule. The
// invocation's error will have that reason's code, even if the handler only quotes it.
func (inv *Invocation) FailCheck(reason error) error {
	inv.failedCheck.Store(new(work.CodeOf(reason)))
	return work.Reject(reason)
}

// Log returns the invocation's logger.
func (inv *Invocation) Log() *zap.Logger { return inv.log() }

// Start opens a span for part of the invocation.
func (inv *Invocation) Start(ctx context.Context, span work.Span) (context.Context, func(error)) {
	span.Function = inv.Function.Name
	return inv.runner.observer.Start(ctx, span)
}

func (inv *Invocation) count(ctx context.Context, metric work.Metric, label string) {
	inv.runner.observer.Record(ctx, work.Measurement{Metric: metric, Function: inv.Function.Name, Label: label, Value: 1})
}

// Onward is the trace context for the events and jobs that the invocation stores.
func (inv *Invocation) Onward(ctx context.Context) event.Trace {
	return cmp.Or(inv.runner.observer.Trace(ctx), inv.trace)
}
