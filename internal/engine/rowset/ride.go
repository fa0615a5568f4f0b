package rowset

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/onceward/onceward/store"
)

// A busy row would manage one commit for each round trip. So the commit that is about to send a
// batch offers others a ride in it. Each runs its closure on the rows as the one before left
// them, and one batch carries all their receipts. To the store that is a single commit.
//
// Each closure runs on its own handler's goroutine and on its own copy of the rows,
// so one that refuses, fails, panics or hangs leaves the others as they were. If the
// batch fails, each finds out from its own receipt what has happened, as it would alone.
//
// Rides go to the commits that wait for the same rows (Turn.Recruit), and to the later
// messages of the same key (package convoy).

const (
	// GatherFor is how long a batch takes in more commits.
	GatherFor = 100 * time.Millisecond
	// riderPatience is how long a batch waits for one closure.
	riderPatience = time.Second
)

// These are the reasons for which a commit that asked to join a batch is left out of it.
var (
	ErrNoRoom  = errors.New("the batch has no more room")
	ErrTooSlow = errors.New("the closure kept the others waiting")
)

// Ride is an offer to a commit to join another's batch. The commit runs its closure on Rows, and must then call Join or Decline.
type Ride struct {
	set      *Set
	offer    chan *Batch // It receives the commit's own batch, or nil.
	outcome  chan Outcome
	answered bool // Only the commit that was offered the ride uses this.
}

// NewRide returns an offer to be the next commit in the batch.
func (b *Batch) NewRide() *Ride {
	return &Ride{set: b.set, offer: make(chan *Batch, 1), outcome: make(chan Outcome, 1)}
}

// Partition returns where the batch is going.
func (r *Ride) Partition() store.Partition { return r.set.partition }

// Rows returns a copy of the rows as the batch's commits have left them.
func (r *Ride) Rows(ctx context.Context) *Set { return r.set.fork(ctx) }

// Join asks for a batch that was made from Rows to be taken along, and waits for the outcome.
func (r *Ride) Join(own *Batch) Outcome {
	r.answered = true
	r.offer <- own
	outcome := <-r.outcome
	outcome.Lost = own.set.lost(outcome.Err)
	return outcome
}

// Decline lets the batch go on without the commit. After Join it does nothing.
func (r *Ride) Decline() {
	if !r.answered {
		r.answered = true
		r.offer <- nil
	}
}

// await returns the batch of the commit that was offered the ride, or nil if it declines or is too slow.
// If stuck is closed, its closure is waiting for this very batch.
func (r *Ride) await(stuck <-chan struct{}) *Batch {
	select {
	case offered := <-r.offer:
		return offered
	case <-stuck:
	case <-time.After(riderPatience):
	}
	r.outcome <- Outcome{Err: ErrTooSlow}
	return nil
}

// admit adds a rider's batch, or else tells the rider that there is no room.
func (b *Batch) admit(offered *Batch, ride *Ride) bool {
	all := heads{ops: slices.Concat(b.heads.ops, offered.heads.ops), size: b.heads.size + offered.heads.size}
	joint := offered.set.batch(all)
	if !offered.set.fits(all, joint.rest) {
		ride.outcome <- Outcome{Err: ErrNoRoom}
		return false
	}
	joint.wakeups = b.wakeups
	joint.riders = b.riders
	*b = joint
	b.wakeups = append(b.wakeups, offered.wakeups...)
	b.riders = append(b.riders, ride.outcome)
	return true
}

// TakeInOrder waits for the commit that has a ride, and adds it to a batch whose commits must keep their
// order. It stops waiting if stuck is closed. It reports whether another may follow, which none may
// after one that changes nothing: only a stored commit is sure not to be decided again later.
func (b *Batch) TakeInOrder(ride *Ride, stuck <-chan struct{}) (more bool) {
	offered := ride.await(stuck)
	if offered == nil {
		return false
	}
	if b.repeats(offered) {
		ride.outcome <- Outcome{Err: ErrNoRoom}
		return false
	}
	return b.admit(offered, ride) && len(offered.heads.ops) > 0
}

// repeats reports whether a commit is a duplicate of one that is in the batch already.
func (b *Batch) repeats(offered *Batch) bool {
	return slices.ContainsFunc(offered.heads.ops, func(head store.Op) bool {
		return slices.ContainsFunc(b.heads.ops, func(op store.Op) bool { return op.Key == head.Key })
	})
}
