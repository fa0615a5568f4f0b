package commit

import (
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/convoy"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/rowset"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// The messages of one key share a batch as the commits of a busy row do, but strictly in
// their order. Package convoy says when they may.

// followAhead is run for a commit that joins the batch of an earlier message of its key.
func (c *commit) followAhead(ctx context.Context, ride *rowset.Ride) (*Tx, error) {
	tx, err := c.ride(ctx, ride)
	c.queues = false // it has yet to wait for a row
	return tx, err
}

// lead takes in the commits of the messages behind the leader's. It stops at the first that
// does not change something, since only a stored commit is sure not to be decided again later.
// It reports whether any came.
func (g *group) lead(leader *convoy.Place) (came bool) {
	timeUp := time.NewTimer(gatherFor)
	defer timeUp.Stop()
	for last := leader; ; {
		next, ride := last.Invite(g.Set, timeUp.C)
		if next == nil {
			return came
		}
		came = true
		part := awaitOffer(ride)
		if part == nil {
			return true
		}
		if g.repeats(part) || !g.admit(part, ride.Outcome) {
			ride.Outcome <- rowset.Outcome{Err: errGroupFull}
			return true
		}
		if len(part.Heads.Ops) == 0 {
			return true
		}
		g.followed = append(g.followed, last)
		last = next
	}
}

// repeats reports whether the part is a duplicate of a commit that is in the batch already.
func (g *group) repeats(part *rowset.Part) bool {
	return slices.ContainsFunc(part.Heads.Ops, func(head store.Op) bool {
		return slices.ContainsFunc(g.Heads.Ops, func(op store.Op) bool { return op.Key == head.Key })
	})
}

// noteOrder tells the messages that others followed in the batch, unless the batch is known to have failed.
func (g *group) noteOrder(err error) {
	if len(g.followed) == 0 || db.IsConflict(err) || db.IsLimit(err) {
		return
	}
	rows := g.Set.Footprint()
	for _, place := range g.followed {
		place.Overtake(rows)
	}
}

// checkOrder refuses a run that comes back to what later messages of its key have changed. Of an
// earlier delivery's batch, only the partition is known.
func (c *commit) checkOrder(tx *Tx) error {
	followed := c.inv.Followed.Load()
	if followed != nil && *followed == c.partition && !c.inv.Forced {
		return work.Reject(convoy.ErrOvertaken)
	}
	return c.inv.Place.CheckOrder(tx.rows)
}
