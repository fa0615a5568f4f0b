package commit

import (
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/convoy"
	"github.com/onceward/onceward/internal/engine/rowset"
	"github.com/onceward/onceward/store"
)

// The messages of one key share a batch as the commits of a busy row do, but strictly in
// their order. Package convoy says when they may.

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
		part := awaitOffer(ride, next.Declined())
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
		last = next
	}
}

// repeats reports whether the part is a duplicate of a commit that is in the batch already.
func (g *group) repeats(part *rowset.Part) bool {
	return slices.ContainsFunc(part.Heads.Ops, func(head store.Op) bool {
		return slices.ContainsFunc(g.Heads.Ops, func(op store.Op) bool { return op.Key == head.Key })
	})
}
