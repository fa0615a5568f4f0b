package task

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
)

// recordPatience is how long End waits for the outcome to be stored.
const recordPatience = 3 * time.Second

// Lease is this process's hold on a claim. It renews the claim for as long as the
// work runs, and then keeps trying until the outcome is recorded.
type Lease struct {
	ts    *Tasks
	call  work.Call
	owner string
	// claim is the task as the claim wrote it.
	claim layout.Task
	// watchdog is where the task's wake-up is now.
	watchdog layout.Wakeup
	// actedBefore means that an earlier run may have had an effect.
	actedBefore  bool
	stopRenewing func()

	// amended is the task as its owner last wrote it, if it has since the claim.
	amended atomic.Pointer[layout.Task]
	// ending is nil while the work runs.
	ending atomic.Pointer[Ending]
}

// Ending is how the work under a claim ended.
type Ending struct {
	Outcome work.Outcome
	Err     error
	// Acted means that the work made a commit or ran an effect, whatever Err says.
	Acted bool
	// Finished means that one of the work's commits has ended the job.
	Finished bool
	// Erased means that the run was a late duplicate of erased work, so the data that was stored with it must go.
	Erased bool
	// Keep adds what the run has learnt to the row, if it is set.
	Keep func(*layout.Task)
	// Then has the last word on the row's state, if it is set.
	Then func(*layout.Task)
}

// keepRenewed renews the claim until End. A renewal also takes back a claim that lapsed
// while the store was out of reach, unless another run has it by now.
func (l *Lease) keepRenewed() {
	latest := l.claim
	l.stopRenewing = l.ts.background.KeepClaim(latest.Deadline, l.ts.clock.Renewal(), func(until time.Time) error {
		return l.ts.transition(context.Background(), &latest, func(t *layout.Task) error {
			if l.ending.Load() != nil || !t.HeldBy(l.owner) || t.State == layout.Done {
				return pace.ErrNotHeld
			}
			t.State = layout.Claimed
			t.Deadline = until
			t.Overran = l.claim.Deadline
			return nil
		})
	})
}

// Begin returns the context for the work, which the caller must cancel. If the handler's time ran out
// while the claim was being written, it also returns the error with which to give the claim back.
//
// Single-shot work ends only at the deadline of ctx, because to cut it short would make its outcome unknown.
func (l *Lease) Begin(ctx context.Context) (_ context.Context, cancel context.CancelFunc, tooLate error) {
	tooLate = work.NotHappened(context.Cause(ctx))
	if !l.claim.SingleShot {
		return ctx, func() {}, tooLate
	}
	deadline, hasDeadline := ctx.Deadline()
	ctx = context.WithoutCancel(ctx)
	if hasDeadline {
		ctx, cancel = context.WithDeadline(ctx, deadline)
	} else {
		ctx, cancel = context.WithCancel(ctx)
	}
	return ctx, cancel, tooLate
}

// Unpark brings a watchdog that was parked back to the claim's deadline. It must return before End is called.
func (l *Lease) Unpark(ctx context.Context) error {
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	atDeadline := l.ts.WatchdogOf(l.claim)
	err := l.ts.wakeups.Replace(ctx, l.watchdog, atDeadline)
	if err == nil {
		l.watchdog = atDeadline
	}
	return err
}

// End records how the work ended, and returns the task as that leaves it. If the
// store is slow or away, End returns all the same and the recording goes on.
func (l *Lease) End(ctx context.Context, e Ending) layout.Task {
	ctx = context.WithoutCancel(ctx)
	l.ending.Store(&e)
	l.stopRenewing()
	latest := *cmp.Or(l.amended.Load(), &l.claim)
	ended := latest
	l.conclude(&ended)
	if e.Finished && e.Err == nil {
		l.ts.leases.Delete(l.owner)
		l.align(ctx, ended)
		return ended
	}
	tried := make(chan struct{})
	l.ts.background.Go(func() {
		defer close(tried)
		err := l.record(ctx, latest)
		if err != nil {
			l.log().Warn("an outcome is not recorded yet; this process keeps trying", zap.Error(err))
			l.recordLater()
		}
	})
	patience, cancel := context.WithTimeout(ctx, recordPatience)
	defer cancel()
	_ = pace.Await(patience, tried)
	return ended
}

// conclude changes a task as the lease's ending demands.
func (l *Lease) conclude(t *layout.Task) {
	e := l.ending.Load()
	v := work.VerdictOf(e.Err)
	outcome := e.Outcome
	if t.Finished != "" {
		// A commit has finished the job, so something did happen. An error after that reopens it.
		v.NothingHappened = false
		if e.Err == nil {
			outcome = t.Finished
		}
	}
	l.ts.Record(t, l.call, outcome, e.Err)
	t.Owner = ""
	t.Harmless = v.NothingHappened && !e.Acted && !l.actedBefore
	if e.Keep != nil {
		e.Keep(t)
	}
	switch {
	case e.Err == nil:
		t.State = layout.Done
	case t.SingleShot && !v.NothingHappened:
		t.State = layout.Stranded
		t.Outcome = work.AwaitsAPerson
	case t.Traits().Passive:
		t.State = layout.Pending
	case v.Poison:
		t.Quarantine()
	case !v.Until.IsZero():
		t.State = layout.Pending
		t.Due = v.Until
		t.Attempts = max(t.Attempts-1, 0)
	default:
		l.ts.retryOrGiveUp(t, l.ts.retryAt(t))
	}
	if e.Then != nil {
		e.Then(t)
	}
	if e.Erased {
		t.Blank()
	}
}

// record tries to store the ending, starting from t. An error asks for another try.
// Every try has the owner's token as its stamp, so each recognises the others' write.
func (l *Lease) record(ctx context.Context, t layout.Task) (err error) {
	var before layout.State
	if t.Stamp != l.owner {
		err = l.ts.transitionAs(ctx, l.owner, &t, func(t *layout.Task) error {
			if !t.HeldBy(l.owner) {
				return ErrClaimLost
			}
			before = t.State
			l.conclude(t)
			return nil
		})
	} else if !t.State.NeedsPerson() {
		err = l.ts.wakeups.Unlist(ctx, l.ts.WatchdogOf(l.claim)) // An earlier try wrote the row, and may have got no further.
	}
	if err != nil && !errors.Is(err, ErrClaimLost) && !db.IsLimit(err) {
		return err
	}
	_, first := l.ts.leases.LoadAndDelete(l.owner)
	if !first {
		return nil
	}
	e := l.ending.Load()
	switch {
	case err != nil && l.watchdog.TaskID == "": // The claim was never written.
		return nil
	case err != nil:
		l.log().Warn("an outcome could not be recorded", zap.String("outcome", string(e.Outcome)), zap.Error(err))
	case before == layout.Stranded && t.State != layout.Stranded:
		_ = l.ts.Continue(ctx, t) // What waits also looks again by itself.
	case before != t.State:
		logAttention(l.call, t)
	}
	l.align(ctx, t)
	return nil
}

func (l *Lease) recordLater() {
	l.ts.background.KeepTrying(func() error { return l.recordAgain(context.Background()) })
}

func (l *Lease) recordAgain(ctx context.Context) error {
	loading, cancel := context.WithTimeout(ctx, pace.RequestTimeout)
	defer cancel()
	t, err := l.ts.Load(loading, l.claim.Ref)
	if err == nil && t.Version == l.claim.Version && !t.HeldBy(l.owner) {
		// The claim has not landed. If it did so later, nobody would be there to give it back.
		t, err = l.ts.fence(loading, t)
	}
	if err != nil {
		return err
	}
	return l.record(ctx, t)
}

func (l *Lease) align(ctx context.Context, t layout.Task) {
	// If either of these fails, the watchdog does the same when it fires.
	switch {
	case l.watchdog.ID == "":
	case t.Waiting() && t.Generation == l.watchdog.ID:
		// A sweep may have moved the watchdog to the claim's deadline, and that may be too late.
		ctx, cancel := pace.Aside(ctx)
		defer cancel()
		next := l.ts.WatchdogOf(t)
		err := l.ts.wakeups.Replace(ctx, l.watchdog, next)
		if err == nil {
			l.ts.wakeups.Announce(ctx, next)
		}
	default:
		_ = l.ts.Align(ctx, l.watchdog, t)
	}
}

func (l *Lease) log() *zap.Logger {
	return l.call.Logger(l.claim.Function, l.claim.EventID).With(zap.Stringer("job", l.claim.Ref))
}

// Flush makes one more try at each outcome that is not recorded yet, and logs those
// that still are not. It is for a process that is about to end.
func (ts *Tasks) Flush(ctx context.Context) {
	var tries sync.WaitGroup
	for _, held := range ts.leases.Range {
		l := held.(*Lease)
		e := l.ending.Load()
		if e != nil {
			tries.Go(func() {
				err := l.recordAgain(ctx)
				if err != nil {
					l.log().Error("closing with an outcome unrecorded", zap.String("outcome", string(e.Outcome)), zap.Error(err))
				}
			})
		}
	}
	tries.Wait()
}
