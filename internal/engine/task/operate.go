package task

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// What a person did, as a task's history records it.
const (
	Retried   work.Outcome = "retried"
	discarded work.Outcome = "cancelled"
)

// The obstacles to running a task again. RetryOptions overrides them.
var (
	ErrMayHaveHappened = errors.New("it is stranded: it may have happened, so running it again could double it")
	ErrTooOld          = errors.New("too old: its receipts may have expired, so running it could double its effects")
	ErrUnsafe          = errors.New("the function is declared Unsafe, so it is not run again unasked")
)

// ErrEventTooOld reports an event whose own time is older than its receipts would be.
var ErrEventTooOld = work.CodeEventTooOld.New("the event's time is older than its receipts would be, so it may have been applied before")

// Doubt returns the check that put a task in quarantine, if it is one that only a
// forced retry passes.
func Doubt(t layout.Task) error {
	for _, check := range []error{work.ErrIDReused, work.ErrPartitionChanged, work.ErrStepRenamed, ErrEventTooOld} {
		if t.State == layout.Quarantined && t.FailedWith(work.CodeOf(check)) {
			return check
		}
	}
	return nil
}

// RetryOptions are the risks that a person accepts.
type RetryOptions struct {
	// Force accepts a task that is stranded, is too old for its receipts to be trusted, or is in Doubt.
	Force bool
	// Unsafe accepts a task whose handler is declared Unsafe.
	Unsafe bool
}

// Obstacle returns why a task's event may not be run unless a person insists, or nil.
func (ts *Tasks) Obstacle(t layout.Task) error {
	fn, _ := t.HandlerIn(ts.functions)
	switch {
	case !t.Traits().HoldsEvent:
	case fn.Is(declaration.Unsafe) && !t.AllowUnsafe:
		return ErrUnsafe
	case !fn.Is(declaration.Converges) && !t.AllowOld && ts.clock.TooOld(t.Published):
		return ErrTooOld
	}
	return nil
}

// PlanRetry returns why Retry would refuse the task, or nil. It does no I/O.
func (ts *Tasks) PlanRetry(t layout.Task, accept RetryOptions) error {
	switch {
	case t.State == layout.Stranded && !accept.Force:
		return ErrMayHaveHappened
	case !t.State.NeedsPerson() && !t.Waiting():
		return t.NotPending()
	}
	t.AllowOld = t.AllowOld || accept.Force
	t.AllowUnsafe = t.AllowUnsafe || accept.Unsafe
	return ts.Obstacle(t)
}

// Retry makes a task due now, with all its attempts. It takes the task as it was
// listed or read, and returns it as it now is. A job that has not yet been tried
// keeps its time.
//
// The next claim checks the task afresh. So a check that quarantines a task before its claim has to
// let a retried one pass, or it quarantines it again. Such a task has Retried as its Outcome until
// something else is recorded, and a new Due. AllowOld is set only if the retry was forced.
func (ts *Tasks) Retry(ctx context.Context, seen layout.Task, accept RetryOptions) (layout.Task, error) {
	after, err := ts.operate(ctx, seen, func(t *layout.Task) error {
		err := ts.PlanRetry(*t, accept)
		if err != nil {
			return err
		}
		if t.State == layout.Pending && (t.IsDue() || KeepsItsTime(*t)) {
			return ErrUnchanged
		}
		t.AllowOld = t.AllowOld || accept.Force
		t.Apart = t.Apart || accept.Force && errors.Is(Doubt(*t), work.ErrIDReused)
		t.AllowUnsafe = t.AllowUnsafe || accept.Unsafe && errors.Is(ts.Obstacle(*t), ErrUnsafe)
		t.Attempts = 0
		resume(t)
		recordDecision(t, Retried)
		return nil
	})
	if err != nil {
		return after, err
	}
	return after, ts.Continue(ctx, after)
}

// KeepsItsTime reports whether a task waits for a time of the user's choice, and so has nothing to retry.
func KeepsItsTime(t layout.Task) bool {
	return t.State == layout.Pending && t.Traits().UsersOwn && (len(t.History) == 0 || t.IsPlan())
}

// resume makes a task due now. Having no generation, it will be given a new wake-up.
func resume(t *layout.Task) {
	t.State = layout.Pending
	t.Generation = ""
	if !t.IsPlan() { // A plan's due time is the tick that it owes.
		t.Due = time.Now()
	}
}

// PlanCancel returns what Cancel would, and changes nothing. It does no I/O.
func (ts *Tasks) PlanCancel(t layout.Task) (layout.Task, error) {
	if t.State == layout.Cancelled {
		return t, nil
	}
	err := cancel(&t)
	return t, unlessUnchanged(err)
}

// Cancel ends a pending or quarantined task without running it again. Unlike an
// app, a person may cancel one that has had effects. A workflow is asked to undo its steps.
func (ts *Tasks) Cancel(ctx context.Context, seen layout.Task) (layout.Task, error) {
	err := ts.announceDiscard(ctx, seen)
	if err != nil {
		return seen, err
	}
	after, err := ts.operate(ctx, seen, func(t *layout.Task) error {
		if t.State == layout.Cancelled {
			return ErrUnchanged
		}
		recordDecision(t, discarded)
		return cancel(t)
	})
	if err != nil {
		return after, err
	}
	err = ts.nudgeParent(ctx, after) // A child in quarantine has no watchdog to do it.
	if err != nil {
		return after, err
	}
	return after, ts.PassOn(ctx, after)
}

// Continue wakes the work that waits on an effect which has been settled. Resolve
// and Retry do that themselves, unless they are killed just after their write.
func (ts *Tasks) Continue(ctx context.Context, effect layout.Task) error {
	if effect.Parent == "" {
		return nil
	}
	_, err := ts.operate(ctx, layout.Task{Ref: ts.db.Table.ParseRef(effect.Parent)}, func(t *layout.Task) error {
		switch {
		case effect.Outcome == DidNotHappen && effect.State == layout.Pending && ts.CanReopen(*t):
			t.Attempts = 0
			recordDecision(t, Retried)
		case t.State != layout.Pending, t.Outcome != work.AwaitsAPerson && t.Traits().UsersOwn:
			return ErrUnchanged
		}
		resume(t)
		return nil
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil // The event is still Event Grid's to redeliver.
	}
	return err
}

// Tidy takes a listed task off the attention list if it no longer belongs there,
// as when a command was killed just after its write.
func (ts *Tasks) Tidy(ctx context.Context, listed layout.Task) error {
	_, err := ts.operate(ctx, listed, func(*layout.Task) error { return ErrUnchanged })
	return err
}

// operate applies a person's decision to a task's row as it is now.
func (ts *Tasks) operate(ctx context.Context, seen layout.Task, change func(*layout.Task) error) (layout.Task, error) {
	t := seen
	// A write checks the version that was seen, so only a decision to write nothing needs a read first.
	if seen.Version == "" || !changes(seen, change) {
		var err error
		t, err = ts.reload(ctx, seen)
		if err != nil {
			return t, err
		}
	}
	err := ts.transition(ctx, &t, func(t *layout.Task) error {
		if !t.Exists() {
			return seen.Ref.NotFound()
		}
		return change(t)
	})
	return t, unlessUnchanged(err)
}

// changes tries a change on a copy of a task.
func changes(t layout.Task, change func(*layout.Task) error) bool { return change(&t) == nil }

// reload reads a task again. If an earlier command was interrupted after its write, it finishes for that.
func (ts *Tasks) reload(ctx context.Context, seen layout.Task) (layout.Task, error) {
	t, err := ts.Load(ctx, seen.Ref)
	if err != nil {
		return seen, err
	}
	if seen.State.NeedsPerson() && (t.Generation != seen.Generation || !t.State.NeedsPerson()) {
		err = ts.wakeups.Unlist(ctx, ts.WatchdogOf(seen))
	}
	return t, err
}
