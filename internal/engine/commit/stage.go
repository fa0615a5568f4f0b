package commit

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// stager stands in for a function, in logs and in the outbox's listing.
var stager = &work.Function{Function: manifest.Function{Name: "Stage"}}

// Stage calls do with a context in which Commit runs its closure once, inside a
// transaction that the caller will end. If do fails, that transaction can no
// longer be committed.
func (cr *Committer) Stage(ctx context.Context, runner *invocation.Runner, call work.Call, theirs *sql.Tx, do func(context.Context) error) error {
	if theirs == nil {
		return errors.New("events can only be staged in a live transaction, and the *sql.Tx is nil")
	}
	database, err := db.As[store.SQL](cr.db)
	if err != nil {
		return err
	}
	staged := false
	defer func() { // also for a panic, which a server may well recover from
		if !staged {
			spoil(ctx, database, theirs)
		}
	}()
	inv := runner.New(call, stager, event.Event{})
	inv.Joined = theirs
	err = do(inv.Enter(ctx))
	staged = err == nil
	return err
}

// join is a commit inside the caller's transaction.
func (c *commit) join(ctx context.Context) error {
	c.readFirst = true // a job's id cannot be corrected in a second run
	if err := c.validate(); err != nil {
		return err
	}
	tx := c.newTx(ctx, nil)
	defer tx.end()
	database, err := db.As[store.SQL](c.committer.db)
	if err == nil {
		tx.sql, err = database.Join(ctx, c.inv.Joined)
	}
	if err != nil {
		return c.failure(err)
	}
	tx.readInSQL()
	if err := c.stage(tx); err != nil || tx.refusal != nil {
		return cmp.Or(c.failure(err), tx.refusal)
	}
	part, batch, err := c.part(tx)
	if err == nil {
		err = tx.rows.SecureIn(tx.sql, batch)
	}
	if err != nil {
		return c.failure(err)
	}
	ops := batch.Ops
	// Nothing redelivers the caller's work, so it needs no receipt. One is kept only
	// if there is no outbox entry to show that the time has come to broadcast.
	if !tx.outbox.Empty() || len(tx.broadcasts) == 0 {
		ops = ops[1:]
	}
	if len(ops) == 0 {
		return nil
	}
	versions, err := tx.sql.ApplyAll(ctx, append([]store.Batch{{Partition: c.partition, Ops: ops}}, part.Wakeups...))
	if err != nil {
		return c.failure(err)
	}
	if !tx.outbox.Empty() || len(tx.broadcasts) > 0 {
		tx.outbox.Version = versions[0][0]
		c.committer.background.Go(func() {
			if ctx := context.WithoutCancel(ctx); c.appears(ctx, ops[0].Key) {
				c.notify(ctx, tx)
			}
		})
	}
	return nil
}

// appears waits for a row that an open transaction has written, because
// database/sql tells nobody of a commit. It gives up when the sweep takes over.
func (c *commit) appears(ctx context.Context, key string) bool {
	ctx, cancel := context.WithTimeout(ctx, wakeup.Grace)
	defer cancel()
	waits := backoff.ExponentialBackOff{InitialInterval: 2 * time.Millisecond, Multiplier: 2, MaxInterval: 500 * time.Millisecond}
	for closing := false; !closing; {
		select {
		case <-time.After(waits.NextBackOff()):
		case <-c.committer.background.Closing():
			closing = true // after one last look
		case <-ctx.Done():
			return false
		}
		if _, err := c.committer.db.Get(ctx, c.partition, key); err == nil {
			return true
		}
	}
	return false
}

// spoil keeps the caller from committing a write whose events were not stored.
func spoil(ctx context.Context, database store.SQL, theirs *sql.Tx) {
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	if err := database.Spoil(ctx, theirs); err != nil {
		// The transaction has ended, or it takes no statement because a result is
		// still open. In the second case nothing else would stop its commit.
		_ = theirs.Rollback()
	}
}
