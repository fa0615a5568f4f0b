package commit

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/onceward/onceward/internal/config/manifest"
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
	database, err := cr.db.SQL()
	if err != nil {
		return err
	}
	staged := false
	defer func() { // This also runs after a panic, which a server may well recover from.
		if !staged {
			spoil(ctx, database, theirs)
		}
	}()
	err = do(invocation.With(runner.Enter(ctx, call, stager), cr.joining(theirs)))
	staged = err == nil
	return err
}

// joining returns a Committer like this one, whose commits are staged in the caller's transaction.
func (cr *Committer) joining(theirs *sql.Tx) *Committer {
	joining := *cr
	joining.joined = theirs
	return &joining
}

// join is a commit inside the caller's transaction.
func (c *commit) join(ctx context.Context) error {
	c.key = c.scope.ReceiptKey(c.name)
	c.strategy.onlyOneRun() // A job's id cannot be corrected in a second run.
	err := c.validate()
	if err != nil {
		return err
	}
	tx := c.newTx(ctx, nil)
	defer tx.end()
	database, err := c.committer.db.SQL()
	if err != nil {
		return c.failure(err)
	}
	joined, err := database.Join(ctx, c.committer.joined)
	if err != nil {
		return c.failure(err)
	}
	tx.useSQL(joined)
	err = c.stage(tx)
	if err != nil || tx.refusal != nil {
		return cmp.Or(c.failure(err), tx.refusal)
	}
	batch, err := c.batch(tx)
	if err == nil {
		err = batch.SecureIn(ctx, joined)
	}
	if err != nil {
		return c.failure(err)
	}
	// Nothing redelivers the caller's work, so it needs no receipt. One is kept only
	// if there is no outbox entry to show that the time has come to broadcast.
	var witness string // Once this row can be read, the caller has committed.
	switch {
	case !tx.outbox.Empty():
		witness = tx.outbox.Key()
	case len(tx.broadcasts) > 0:
		witness = c.key
	}
	change := batch.Change()
	if witness != c.key {
		change.Ops = slices.DeleteFunc(change.Ops, func(op store.Op) bool { return op.Key == c.key })
	}
	if len(change.Ops) == 0 {
		return nil
	}
	versions, err := tx.sql.Add(ctx, change)
	if err != nil {
		return c.failure(err)
	}
	if witness == "" {
		return nil
	}
	tx.outbox.Stored(change.Ops, versions)
	c.committer.background.Go(func() {
		ctx := context.WithoutCancel(ctx)
		committed := c.appears(ctx, witness)
		if committed {
			c.notify(ctx, tx)
		}
	})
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
			closing = true // The loop ends after one last look.
		case <-ctx.Done():
			return false
		}
		_, err := c.committer.db.Get(ctx, c.partition, key)
		if err == nil {
			return true
		}
	}
	return false
}

// spoil keeps the caller from committing a write whose events were not stored.
func spoil(ctx context.Context, database store.SQL, theirs *sql.Tx) {
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	err := database.Spoil(ctx, theirs)
	if err != nil {
		// The transaction has ended, or it takes no statement because a result is
		// still open. In the second case nothing else would stop its commit.
		_ = theirs.Rollback()
	}
}
