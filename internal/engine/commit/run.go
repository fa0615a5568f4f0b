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

// newTx begins a run, which goes on from the rows of its group if it has one.
func (c *commit) newTx(ctx context.Context, group *rowset.Set) *Tx {
	from := rowset.Source{Context: ctx, Partition: c.partition, Store: c.committer.db, Memory: c.committer.memory, Fresh: !c.strategy.recalls()}
	tx := &Tx{ctx: ctx, commit: c, token: rand.Text(), shared: group != nil}
	if group != nil {
		tx.rows = group.Fork(from)
	} else {
		tx.rows = rowset.New(from)
	}
	return tx
}

// stage calls the closure. If that returns an error, the run becomes a refusal,
// which keeps its reads and drops its writes.
func (c *commit) stage(tx *Tx) error {
	returned := false
	defer func() {
		if !returned { // the panic may have come from a row that was out of date
			tx.rows.Forget("")
		}
	}()
	result, refusal := c.build(tx)
	if refusal == nil {
		tx.stageSignals()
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
	if !c.prepared && c.inv.Joined == nil {
		err = c.scope.Act(ctx)
		if err == nil {
			err = c.recordPartition(ctx)
		}
		c.prepared = err == nil
	}
	return err
}

// part returns a run's share of a batch, and the batch that it would be alone. A run
// that changes nothing has no receipt yet, and only the checks on its reads.
func (c *commit) part(tx *Tx) (part rowset.Part, alone rowset.Batch, err error) {
	part.Set = tx.rows
	tx.leads = c.place.Leads()
	tx.rows.ImproveGuesses()
	readsAll := !c.strategy.guesses()
	if readsAll || tx.inTransaction() || tx.leads { // neither a SQL transaction nor a convoy survives a wrong guess
		err := tx.rows.ReadGuessed(readsAll)
		if err != nil {
			return part, alone, err
		}
	}
	tx.changed = tx.refusal == nil && (tx.rows.Changed() || !tx.outbox.Empty())
	if !tx.changed {
		tx.changed, err = tx.statementsChanged()
		if err != nil {
			return part, alone, err
		}
	}
	if tx.entry == nil && c.inv.Joined == nil {
		c.committer.outbox.PutAhead(&tx.outbox)
	}
	if tx.outbox.Ahead != nil {
		part.Wakeups = []store.Batch{c.committer.wakeups.Batch(*tx.outbox.Ahead)}
	} else if !tx.outbox.Empty() {
		if tx.entry == nil {
			tx.entry = c.committer.outbox.Seal(tx.ctx, &tx.outbox, outbox.Run{Partition: c.partition, Function: c.inv.Function.Name, Token: tx.token, Repeated: len(c.sent) > 0})
			tx.token = tx.outbox.Wakeup.ID
		}
		if !tx.outbox.Wakeup.Spare {
			part.Wakeups = []store.Batch{c.committer.wakeups.Batch(tx.outbox.Wakeup)}
		}
	}
	if tx.changed {
		receipt := c.receipt(tx)
		part.Heads = tx.rows.Heads(slices.Concat([]store.Op{c.insert(receipt, tx.links, tx.rows.PutKeys())}, tx.entry, tx.chunks))
	}
	alone = tx.rows.Batch(part.Heads)
	if len(alone.Ops) == 0 {
		return part, alone, nil
	}
	err = store.ValidateBatch(c.partition, alone.Ops)
	if err != nil {
		return part, alone, fmt.Errorf("%w (the receipt is a row, the events together are one, and a commit that deletes, scans or finds a row absent needs one more)", err)
	}
	if tx.changed {
		err = c.prepare(tx.ctx)
	}
	return part, alone, err
}

// send waits for the run's turn at its rows, and applies its batch. Commits that
// wait for the same rows join that batch.
func (c *commit) send(tx *Tx) error {
	part, batch, err := c.part(tx)
	if err != nil {
		return err
	}
	keys := batch.Contested()
	holdsAll := c.turn.Try(keys)
	if !holdsAll && c.strategy.queueing == notQueued {
		if tx.rows.Looked { // and what it saw is about to change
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
	g := &group{Part: part, batch: batch}
	shares := tx.canShare() && c.strategy.shares()
	if shares && tx.changed && tx.leads {
		tx.shared = g.lead(c.place)
	}
	if shares && tx.rows.Looked && g.recruit(&c.turn) {
		tx.shared = true
	}
	c.sending(tx)
	versions, err := c.apply(tx, g)
	if err == nil {
		c.committer.tasks.Committed(c.partition, g.batch.Ops, versions)
	}
	outcome := rowset.Outcome{Ops: g.batch.Ops, Versions: versions, Err: err}
	g.tell(outcome)
	return c.hear(tx, outcome)
}

// apply makes the request. The wake-ups are stored no later than the batch, so no
// outbox entry is ever without one.
func (c *commit) apply(tx *Tx, g *group) (versions []store.Version, err error) {
	ctx := tx.ctx
	if tx.shared { // this invocation's deadline must not fail the others
		var cancel context.CancelFunc
		ctx, cancel = pace.Aside(ctx)
		defer cancel()
	}
	rows := *g.Set
	rows.Context = ctx
	err = rows.Secure(g.batch)
	if err == nil {
		versions, c.pause, err = rows.Send(g.batch, func() ([]store.Version, error) {
			return tx.write(ctx, g.change())
		})
	}
	conflict, ok := errors.AsType[*store.ConflictError](err)
	if ok {
		tx.lost, _ = rows.Blame(conflict.Key)
		if tx.lost {
			rows.Forget(conflict.Key)
		}
	} else if err != nil {
		rows.Forget("")
	}
	return versions, err
}

// sending notes that a run may be about to reach storage.
func (c *commit) sending(tx *Tx) {
	if tx.changed {
		c.sent[tx.token] = tx
		c.inv.Acted.Store(true)
	}
}

// hear takes in how a run's batch ended.
func (c *commit) hear(tx *Tx, outcome rowset.Outcome) error {
	switch {
	case outcome.Err == nil && !tx.outbox.Empty():
		tx.outbox.Version = db.VersionOf(tx.outbox.Key(), outcome.Ops, outcome.Versions)
	case tx.shared && db.IsLimit(outcome.Err):
		c.strategy.cannotShare()
		return errAgain
	}
	return outcome.Err
}
