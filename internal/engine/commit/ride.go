package commit

import (
	"context"
	"errors"

	"github.com/onceward/onceward/internal/engine/rowset"
)

// canShare reports whether what the run has staged can go in a batch with other commits.
func (tx *Tx) canShare() bool { return !tx.inTransaction() && len(tx.chunks) == 0 }

// ride is run for a commit that joins another's batch. rowset/ride.go explains how that works.
func (c *commit) ride(ctx context.Context, ride *rowset.Ride) (*Tx, error) {
	tx := c.newTx(ctx, ride)
	defer tx.end()
	defer ride.Decline() // The batch must have its answer, whatever becomes of the closure.
	var own *rowset.Batch
	err := c.stage(tx)
	if err == nil && tx.canShare() {
		own, err = c.batch(tx)
	}
	if err != nil || !tx.canShare() {
		c.strategy.cannotShare() // Alone, it will show whether the failure is its own.
		return tx, errAgain
	}

	c.sending(tx)
	err = c.hear(tx, ride.Join(own))
	if errors.Is(err, rowset.ErrTooSlow) {
		c.strategy.cannotShare()
	}
	if errors.Is(err, rowset.ErrNoRoom) || errors.Is(err, rowset.ErrTooSlow) {
		delete(c.sent, tx.token) // It was left out of the batch.
		return tx, errAgain
	}
	return tx, err
}
