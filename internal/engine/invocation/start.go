package invocation

import (
	"context"
	"errors"
	"slices"

	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/convoy"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// This file has the ways in which an invocation begins.

// RunEvent runs an event's handler. The place is nil unless the event is one of a key's
// messages in a batch. It returns no invocation if it could not settle the event's identity.
func (r *Runner) RunEvent(ctx context.Context, call work.Call, fn *work.Function, ev event.Event, unit work.Unit, place *convoy.Place) (*Invocation, error) {
	if unit.BusinessKey != "" {
		call.Key = unit.BusinessKey
	}
	id, err := r.identifyEvent(ctx, call, fn, ev, unit.BusinessKey)
	if err != nil {
		return nil, err
	}
	if unit.Apart {
		id = id.apart(ev)
	}
	inv := r.newInvocation(given{fn: fn, call: call, event: ev, identity: id, place: place, forced: unit.Forced})
	return inv, inv.run(ctx, func(ctx context.Context) error {
		err := unit.Run(ctx)
		if err == nil && inv.idReused.Load() {
			err = work.Reject(work.ErrIDReused) // The handler has swallowed it.
		}
		// A duplicate that needs an erased result has nothing left to do, and must not be stored.
		if err == nil || onlyErased(err) {
			return nil
		}
		return work.AfterTrying(inv.steps.triedDigests(), err)
	})
}

// RunJob runs the handler of a task that has been claimed, under the task's identity.
func (r *Runner) RunJob(ctx context.Context, call work.Call, fn *work.Function, ev event.Event, unit work.Unit, claim layout.Task) (*Invocation, error) {
	id := identify(call, fn, claim.Identity()...)
	inv := r.newInvocation(given{fn: fn, call: call, event: ev, identity: id, job: &claim, forced: unit.Forced})
	return inv, inv.run(ctx, unit.Run)
}

// ErrNotYet marks an HTTP answer, such as a 401 or a 429, that is neither final nor a failure.
var ErrNotYet = errors.New("the caller may ask again")

// Request identifies work that is neither an event nor a job. The zero value is unique work.
type Request struct {
	Identity    []string
	Fingerprint string
	Answered    bool // It is a duplicate, whose handler may take no step.
}

// RunRequest runs a handler whose caller does its own retrying: an HTTP function or
// a timer. It logs the error that it returns, unless that is ErrNotYet.
func (r *Runner) RunRequest(ctx context.Context, call work.Call, fn *work.Function, req Request, handler func(context.Context) error) error {
	id := identify(call, fn, req.Identity...)
	id.fingerprint = func() string { return req.Fingerprint }
	inv := r.newInvocation(given{fn: fn, call: call, identity: id, answered: req.Answered})
	middleware, err := Of(ctx)
	if err == nil { // The handler may choose a partition by what that has read.
		inv.hasRead.Store(middleware.inv.hasRead.Load())
	}
	err = inv.run(ctx, func(ctx context.Context) error {
		err := handler(ctx)
		if err != nil || !req.Answered {
			return err
		}
		return inv.Recognise(ctx, "answer", "", "")
	})
	ended := !errors.Is(err, errAbandoned)
	switch {
	case ended && inv.idReused.Load():
		inv.log().Warn("refused", zap.Error(work.ErrIDReused))
		return work.ErrIDReused
	case ended && inv.steps.erased.Load():
		return work.ErrErased // Whatever the handler made of it, its answer must not be kept.
	case err != nil && !errors.Is(err, ErrNotYet):
		inv.log().Error(work.LogFailed, zap.Error(err))
	}
	return err
}

// Enter returns the context for code that takes the place of a handler, and that
// the caller runs itself. Its work is unique, and it has no deadline or span.
func (r *Runner) Enter(ctx context.Context, call work.Call, fn *work.Function) context.Context {
	scope := &Scope{inv: r.newInvocation(given{fn: fn, call: call, identity: identify(call, fn)})}
	return scope.In(r.equip(ctx))
}

// onlyErased reports whether work.ErrErased is all that went wrong, even among joined errors.
func onlyErased(err error) bool {
	for ; err != nil; err = errors.Unwrap(err) {
		joined, ok := err.(interface{ Unwrap() []error })
		if ok {
			parts := joined.Unwrap()
			return len(parts) > 0 && !slices.ContainsFunc(parts, func(part error) bool { return !onlyErased(part) })
		}
		if err == work.ErrErased { //nolint:errorlint // errors.Is would look inside a join
			return true
		}
	}
	return false
}
