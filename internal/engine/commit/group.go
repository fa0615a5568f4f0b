package commit

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/rowset"
	"github.com/onceward/onceward/store"
)

// A busy row would manage one commit for each round trip. So the commit whose turn it
// is calls on those that wait. Each runs its closure on the rows as the one before left
// them, and one batch carries all their receipts. To the store that is a single commit.
//
// Each closure runs on its own handler's goroutine and on its own copy of the rows,
// so one that refuses, fails, panics or hangs leaves the others as they were. If the
// batch fails, each finds out from its own receipt what has happened, as it would alone.

const (
	// gatherFor is how long a group takes in more commits.
	gatherFor = 100 * time.Millisecond
	// riderPatience is how long a group waits for one closure.
	riderPatience = time.Second
)

// Why a commit that offered its part was left behind.
var (
	errGroupFull = errors.New("the batch has no more room")
	errTooSlow   = errors.New("the closure kept the others waiting")
)

// group is the commits that share a batch. Its Part is all of theirs together, the leader's first.
type group struct {
	rowset.Part
	batch  rowset.Batch
	riders []chan<- rowset.Outcome
}

// canShare reports whether what the run has staged can go in a batch with other commits.
func (tx *Tx) canShare() bool { return !tx.inTransaction() && len(tx.chunks) == 0 }

// recruit takes in waiting commits while there is room and time. It reports whether it called on any.
func (g *group) recruit(turn *rowset.Turn) (called bool) {
	for start := time.Now(); time.Since(start) < gatherFor; {
		ride := turn.Recruit(g.Set)
		if ride == nil {
			break
		}
		called = true
		part := awaitOffer(ride, nil)
		if part != nil && !g.admit(part, ride.Outcome) {
			ride.Outcome <- rowset.Outcome{Err: errGroupFull}
			return true
		}
	}
	return called
}

// awaitOffer returns the part of a commit that has been given a ride, or nil if it has none or is too slow.
// If stuck is closed, its closure is waiting for this very batch.
func awaitOffer(ride *rowset.Ride, stuck <-chan struct{}) *rowset.Part {
	select {
	case part := <-ride.Offer:
		return part
	case <-stuck:
	case <-time.After(riderPatience):
	}
	ride.Outcome <- rowset.Outcome{Err: errTooSlow}
	return nil
}

func (g *group) admit(part *rowset.Part, outcome chan<- rowset.Outcome) bool {
	heads := g.Heads.Then(part.Heads)
	batch := part.Set.Batch(heads)
	if !part.Set.Fits(batch) {
		return false
	}
	g.riders = append(g.riders, outcome)
	g.Set = part.Set
	g.Heads = heads
	g.Wakeups = append(g.Wakeups, part.Wakeups...)
	g.batch = batch
	return true
}

// change returns what the group has to store.
func (g *group) change() db.Change {
	return db.Change{Batch: store.Batch{Partition: g.Set.Partition, Ops: g.batch.Ops}, Wakeups: g.Wakeups}
}

// tell gives the riders the batch's outcome.
func (g *group) tell(outcome rowset.Outcome) {
	for _, rider := range g.riders {
		rider <- outcome
	}
}

// ride is run for a commit that joins another's batch.
func (c *commit) ride(ctx context.Context, ride *rowset.Ride) (*Tx, error) {
	tx := c.newTx(ctx, ride.Set)
	defer tx.end()
	err := c.offer(tx, ride)
	if err == nil {
		err = c.hear(tx, <-ride.Outcome)
		conflict, ok := errors.AsType[*store.ConflictError](err)
		if ok {
			tx.lost, _ = tx.rows.Blame(conflict.Key)
		}
	}
	if errors.Is(err, errTooSlow) {
		c.strategy.cannotShare()
	}
	if errors.Is(err, errGroupFull) || errors.Is(err, errTooSlow) {
		delete(c.sent, tx.token) // it was left out of the batch
		return tx, errAgain
	}
	return tx, err
}

// offer runs the closure and answers the leader, whatever becomes of the closure.
func (c *commit) offer(tx *Tx, ride *rowset.Ride) error {
	var offered *rowset.Part
	defer func() { ride.Offer <- offered }()
	var part rowset.Part
	err := c.stage(tx)
	if err == nil && tx.canShare() {
		part, _, err = c.part(tx)
	}
	if err != nil || !tx.canShare() {
		c.strategy.cannotShare() // alone, it will show whether the failure is its own
		return errAgain
	}
	c.sending(tx)
	offered = &part
	return nil
}
