package commit

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/rowset"
	"github.com/onceward/onceward/store"
)

// run runs the closure once and sends what it staged. If the closure refuses or
// changes nothing, run only checks that its reads still hold.
func (c *commit) run(ctx context.Context) (*Tx, error) {
	ahead, err := c.place.Board(ctx, c.partition, c.strategy.shares())
	if err != nil {
		return c.newTx(ctx, nil), err
	}
	if ahead != nil {
		return c.ride(ctx, ahead)
	}
	if c.strategy.queueing == mustQueue {
		c.strategy.joinedQueue()
		ride, err := c.turn.Wait(ctx, c.strategy.wanted, c.strategy.shares())
		if err != nil {
			return c.newTx(ctx, nil), err
		}
		if ride != nil {
			c.strategy.leftQueue()
			return c.ride(ctx, ride)
		}
	}
	tx := c.newTx(ctx, nil)
	defer tx.end()
	err = c.stage(tx)
	if err != nil {
		return tx, err
	}
	for {
		err := c.send(tx)
		conflict, ok := errors.AsType[*store.ConflictError](err)
		if !ok || tx.inTransaction() || tx.shared {
			return tx, err
		}
		// The closure need not run again for a row that it wrote without looking.
		corrected, readErr := tx.rows.CorrectGuess(conflict.Key)
		if !corrected {
			return tx, cmp.Or(readErr, err)
		}
		err = c.wait(ctx)
		if err != nil {
			return tx, err
		}
	}
}

// newTx begins a run. If it has a ride, it goes on from the rows of that batch.
func (c *commit) newTx(ctx context.Context, ride *rowset.Ride) *Tx {
	tx := &Tx{ctx: ctx, commit: c, token: rand.Text(), shared: ride != nil}
	if ride != nil {
		tx.rows = ride.Rows(ctx)
	} else {
		tx.rows = rowset.New(ctx, c.partition, c.committer.db, c.committer.memory)
	}
	if !c.strategy.recalls() {
		tx.rows.ReadAfresh()
	}
	return tx
}

// stage calls the closure. If that returns an error, the run becomes a refusal,
// which keeps its reads and drops its writes.
func (c *commit) stage(tx *Tx) error {
	returned := false
	defer func() {
		if !returned { // The panic may have come from a row that was out of date.
			tx.rows.Forget()
		}
	}()
	result, refusal := c.build(tx)
	if refusal == nil {
		tx.stageSignals()
		tx.stageErasures()
	}
	returned = true
	switch {
	case tx.err != nil && tx.rows.Recalled() && c.strategy.guesses():
		c.strategy.guessFailed()
		return errAgain
	case tx.err != nil:
		return tx.err
	case db.LostToAnother(refusal):
		return refusal
	case refusal != nil:
		return tx.refuse(refusal)
	case len(result) > c.maxResultBytes():
		return fmt.Errorf("the result is %d bytes, over the limit of %d", len(result), c.maxResultBytes())
	}
	_, chunks := layout.SplitResult(c.key, result)
	tx.chunks = append(tx.chunks, chunks...)
	tx.result = result
	return nil
}

// prepare stores what must be in place before the commit changes anything.
func (c *commit) prepare(ctx context.Context) (err error) {
	if !c.prepared && c.committer.joined == nil {
		err = c.scope.Act(ctx)
		if err == nil {
			err = c.visit.Record(ctx)
		}
		c.prepared = err == nil
	}
	return err
}

// batch returns the batch that a run would be alone. A run that changes
// nothing has no receipt yet, and only the checks on its reads.
func (c *commit) batch(tx *Tx) (*rowset.Batch, error) {
	tx.leads = c.place.Leads()
	tx.rows.ImproveGuesses()
	readsAll := !c.strategy.guesses()
	if readsAll || tx.inTransaction() || tx.leads { // Neither a SQL transaction nor a convoy survives a wrong guess.
		err := tx.rows.ReadGuessed(readsAll)
		if err != nil {
			return nil, err
		}
	}
	tx.changed = tx.refusal == nil && (tx.rows.Changed() || !tx.outbox.Empty())
	if !tx.changed {
		changed, err := tx.statementsChanged()
		if err != nil {
			return nil, err
		}
		tx.changed = changed
	}

	run := outbox.Run{Partition: c.partition, Function: c.inv.Function().Name, Token: tx.token, Repeated: len(c.sent) > 0, Joined: c.committer.joined != nil}
	entry, token := c.committer.outbox.Seal(tx.ctx, &tx.outbox, run)
	tx.token = token
	var own []store.Op
	if tx.changed {
		receipt := c.insert(c.receipt(tx), tx.links, tx.rows.PutKeys())
		own = slices.Concat([]store.Op{receipt}, entry.Ops, tx.chunks)
	}
	batch := tx.rows.Batch(own, entry.Wakeups)
	ops := batch.Change().Ops
	if len(ops) == 0 {
		return batch, nil
	}
	err := store.ValidateBatch(c.partition, ops)
	if err != nil {
		return nil, fmt.Errorf("%w (the receipt is a row, the events together are one, and a commit that deletes, scans or finds a row absent needs one more)", err)
	}
	if tx.changed {
		err = c.prepare(tx.ctx)
	}
	return batch, err
}

// send waits for the run's turn at its rows, and applies its batch. Commits that
// wait for the same rows join that batch.
func (c *commit) send(tx *Tx) error {
	batch, err := c.batch(tx)
	if err != nil {
		return err
	}
	keys := batch.Contested()
	holdsAll := c.turn.Try(keys)
	if !holdsAll && c.strategy.queueing == notQueued {
		if tx.rows.Looked() { // What the closure saw is about to change.
			c.strategy.foundBusy(keys)
			if tx.inTransaction() {
				c.strategy.cannotShare()
			}
			return errAgain
		}
		c.strategy.joinedQueue()
		_, err := c.turn.Wait(tx.ctx, keys, false)
		if err != nil {
			return err
		}
		return c.send(tx)
	}
	if len(keys) > 0 && tx.rows.Overtaken() { // The batch would fail, and with it every commit that joined.
		return errAgain
	}
	shares := tx.canShare() && c.strategy.shares()
	if shares && tx.changed && tx.leads {
		tx.shared = c.place.Lead(batch)
	}
	if shares && tx.rows.Looked() {
		recruited := c.turn.Recruit(batch)
		tx.shared = tx.shared || recruited
	}
	c.sending(tx)
	return c.hear(tx, c.apply(tx, batch))
}

// apply makes the request. The wake-ups are stored no later than the batch, so no
// outbox entry is ever without one.
func (c *commit) apply(tx *Tx, batch *rowset.Batch) rowset.Outcome {
	ctx := tx.ctx
	if tx.shared { // This invocation's deadline must not fail the others.
		var cancel context.CancelFunc
		ctx, cancel = pace.Aside(ctx)
		defer cancel()
	}
	outcome, pause := batch.Send(ctx, func(ctx context.Context, change db.Change) ([]store.Version, error) {
		versions, err := tx.write(ctx, change)
		if err == nil { // This comes before the riders hear, since their next steps rely on it.
			c.committer.tasks.Committed(c.partition, change.Ops, versions)
		}
		return versions, err
	})
	c.pause = pause
	return outcome
}

// sending notes that a run may be about to reach storage.
func (c *commit) sending(tx *Tx) {
	if tx.changed {
		c.sent[tx.token] = tx
		c.inv.NoteActed()
	}
}

// hear takes in how a run's batch ended.
func (c *commit) hear(tx *Tx, outcome rowset.Outcome) error {
	tx.lost = outcome.Lost
	switch {
	case outcome.Err == nil:
		tx.outbox.Stored(outcome.Ops, outcome.Versions)
	case tx.shared && db.IsLimit(outcome.Err):
		c.strategy.cannotShare()
		return errAgain
	}
	return outcome.Err
}
