package task

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// LeaseMargin is how long a claim lasts beyond its handler's deadline, to record the outcome.
const LeaseMargin = 5 * time.Second

// ErrClaimLost reports that a claim's owner came too late to record its outcome.
var ErrClaimLost = errors.New("the claim has lapsed, and the job is no longer this invocation's")

// errClaimLapsed keeps its words, because they are stored, and a build that knows no codes goes by them.
var errClaimLapsed = work.CodeClaimLapsed.New("the claim expired before an outcome was recorded")

// Terms are what a claim is made for.
type Terms struct {
	// Timeout is how long the work may take.
	Timeout time.Duration
	// Watchdog is where the task's wake-up is now. It is zero if the task has only the one that the claim writes.
	Watchdog layout.Wakeup
}

// Claim applies a change to a task. If the change sets its state to Claimed, the
// caller gets the lease, and must End it. Otherwise the lease is nil.
//
// The change is given a copy of the row, and is called again with a fresh one whenever another
// write comes first. So a cancel, a reschedule or another claim either comes before it or sees its result.
//
// Once begun the write is seen through, because a claim that landed after its
// caller gave up would strand work that never ran.
func (ts *Tasks) Claim(ctx context.Context, call work.Call, t *layout.Task, terms Terms, change func(*layout.Task) error) (*Lease, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	l := &Lease{ts: ts, call: call, owner: rand.Text()}
	ts.leases.Store(l.owner, l)
	err := ts.transition(context.WithoutCancel(ctx), t, func(t *layout.Task) error {
		err := change(t)
		if err != nil || t.State != layout.Claimed {
			return err
		}
		l.actedBefore = t.MayHaveActed()
		t.BeginRun()
		t.Owner = l.owner
		t.Deadline = ts.clock.In(terms.Timeout + LeaseMargin)
		t.Overran = time.Time{}
		t.Harmless = false
		t.Attempts++
		l.claim = *t
		return nil
	})
	switch {
	case err == nil && t.HeldBy(l.owner):
		l.claim = *t
		l.watchdog = cmp.Or(terms.Watchdog, ts.WatchdogOf(*t))
		l.keepRenewed()
		return l, nil
	case errors.Is(err, errMayHaveLanded) && l.claim.SingleShot:
		// Only this process knows that the work never began.
		l.ending.Store(&Ending{Outcome: work.Failed, Err: work.NotHappened(err)})
		l.recordLater()
	case err == nil:
		ts.leases.Delete(l.owner)
		logAttention(call, *t)
	default:
		ts.leases.Delete(l.owner)
	}
	return nil, err
}

// ClaimLapsed reports whether the task's claim has passed its deadline. One that this process holds never has.
func (ts *Tasks) ClaimLapsed(t layout.Task) bool {
	_, held := ts.leases.Load(t.Owner)
	return t.State == layout.Claimed && time.Now().After(t.Deadline) && !held
}

// RecheckAt is when to look again at a live claim.
func (ts *Tasks) RecheckAt(t layout.Task) time.Time {
	soon := ts.clock.In(time.Second)
	if t.Deadline.Before(soon) {
		return soon
	}
	return t.Deadline.Add(time.Millisecond)
}

// retryOrGiveUp follows an attempt that failed.
func (ts *Tasks) retryOrGiveUp(t *layout.Task, at time.Time) {
	t.State = layout.Pending
	t.Due = at
	if t.Attempts >= ts.MaxAttempts(t) || t.AllowUnsafe {
		t.Quarantine()
	}
}

// EndLapsedClaim ends a claim whose owner did not. It does nothing to any other task. The
// row keeps the owner's token, so an owner that is still alive can yet report.
func (ts *Tasks) EndLapsedClaim(ctx context.Context, call work.Call, claim *layout.Task) error {
	err := ts.transition(ctx, claim, func(t *layout.Task) error {
		switch {
		case !ts.ClaimLapsed(*t):
			return ErrUnchanged
		case t.SingleShot:
			t.State = layout.Stranded
			ts.Record(t, call, work.AwaitsAPerson, errClaimLapsed)
		default:
			ts.Record(t, call, work.Failed, errClaimLapsed)
			ts.retryOrGiveUp(t, time.Now())
		}
		return nil
	})
	if err == nil {
		logAttention(call, *claim)
	}
	return unlessUnchanged(err)
}
