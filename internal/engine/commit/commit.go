// Package commit applies a handler's writes exactly once. It runs the closure, and
// sends what that staged in one batch with a receipt and an outbox entry.
//
// Read commit.go and run.go first. retry.go says how one run differs from the last,
// ride.go lets a commit join the batch of another, and decision.go handles a commit
// that changes nothing. tx_sql.go has all that changes when the closure runs statements of its own.
package commit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/onceward/onceward/internal/engine/convoy"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/rowset"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// lostJitter keeps processes that lost to the same write from meeting again in step.
const lostJitter = 5 * time.Millisecond

// commit is one call of Commit, across every run of its closure.
type commit struct {
	committer *Committer
	scope     *invocation.Scope
	inv       *invocation.Invocation // It is the one that the scope belongs to.
	callID    string
	attempt   int

	partition store.Partition
	name      string
	// key is the row key of the commit's receipt.
	key   string
	build func(*Tx) ([]byte, error)

	as      layout.Step                            // It is empty unless the commit is a workflow's step.
	decided func(keep func(context.Context) error) // It is nil unless the commit is a workflow's step.

	visit   *invocation.Visit
	retries int // The handler has tried the commit so often before, and got a decision.
	// prepared means that prepare has succeeded.
	prepared bool
	// sent holds the runs that may have reached storage, by token.
	sent map[string]*Tx
	// wait backs off between tries that failed.
	wait func(context.Context) error

	strategy strategy // It holds what earlier runs have shown.

	// place is nil unless the commit is the first step of a message that has a key.
	place *convoy.Place
	turn  rowset.Turn
	// pause is how long the commit's rows are left to other processes once it is done.
	pause time.Duration
}

var (
	// errAgain asks for another run although nothing has failed.
	errAgain   = errors.New("the closure must run again")
	errExpired = errors.New("its receipt has expired")
)

// Commit runs build and applies what it stages, once for the invocation's
// identity. It returns the result of the run that was applied, which for a
// duplicate was another invocation's.
func Commit(ctx context.Context, p store.Partition, name string, build func(*Tx) ([]byte, error)) ([]byte, invocation.Tail, error) {
	return Step(ctx, p, name, layout.Step{}, nil, build)
}

// Step is Commit for a step of a workflow, which its receipt describes as given. If the commit changes nothing,
// it calls decided, and the workflow calls keep once that outcome is to be final. If it is so already, keep is nil.
func Step(ctx context.Context, p store.Partition, name string, as layout.Step, decided func(keep func(context.Context) error),
	build func(*Tx) ([]byte, error),
) (result []byte, tail invocation.Tail, err error) {
	s, committer, err := invocation.Using[Committer](ctx)
	if err != nil {
		return nil, tail, err
	}
	inv := s.Invocation()
	c := &commit{
		committer: committer, scope: s, inv: inv, callID: invocation.CallOf(ctx).ID,
		partition: p, name: name, build: build, as: as, decided: decided,
		sent: map[string]*Tx{}, wait: pace.Backoff(),
	}
	c.attempt, _ = invocation.Attempt(ctx)
	if committer.joined != nil {
		return nil, tail, c.join(ctx)
	}
	c.place, err = inv.BeginCommit(ctx)
	if err != nil {
		return nil, tail, c.failure(err)
	}
	defer func() { inv.EndCommit(err) }()
	err = c.validate()
	if err != nil {
		return nil, tail, err
	}
	receipt, err := s.LocateCommit(ctx, p, name)
	if err != nil {
		return nil, tail, c.failure(err)
	}
	c.partition = receipt.Partition
	c.key = receipt.Key
	release, ok := s.Reserve(c.step())
	if !ok {
		return nil, tail, c.failure(work.CodeStepReused.New("the invocation has already made a commit of that name there: give each its own, or use Each"))
	}

	spanCtx, end := inv.Start(ctx, work.Span{Kind: work.SpanCommit, Name: name})
	result, applied, err := c.settleAnywhere(spanCtx)
	end(err)
	s.StepEnded(c.step(), err)
	c.abandon(ctx, applied)
	behind := c.place.EndCommit(ctx)
	if behind != nil { // Whatever it has stored, the handler must not go on.
		if applied != nil {
			c.notify(ctx, applied)
		}
		err = c.failure(behind)
	}
	if err != nil {
		release() // The handler may try again.
		return nil, tail, err
	}
	if applied != nil {
		tail = c.notify(ctx, applied)
	}
	return result, tail, nil
}

// step names the commit within its invocation.
func (c *commit) step() string { return c.key + c.partition.String() }

func (c *commit) validate() error {
	if c.name == "" {
		return c.failure(errors.New("a commit needs a name"))
	}
	if c.committer.db.Table.Holds(c.partition) && c.partition != c.scope.Home() {
		return c.failure(errors.New("that table is Onceward's own"))
	}
	return c.failure(c.partition.Validate())
}

func (c *commit) failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("commit %q in %s: %w", c.name, c.partition, err)
}

// settleAnywhere is settle for a commit whose receipt may be elsewhere: under a name that
// it had before, or in the partition of an earlier event with the same business key.
func (c *commit) settleAnywhere(ctx context.Context) (result []byte, applied *Tx, err error) {
	err = c.scope.RefuseRenamedCommit(ctx, c.partition, c.name)
	if err != nil {
		return nil, nil, c.failure(err)
	}
	result, applied, err = c.settle(ctx)
	elsewhere, taken := invocation.TakenTo(err)
	if !taken {
		return result, applied, err
	}
	first := &commit{committer: c.committer, scope: c.scope, inv: c.inv, partition: elsewhere, name: c.name, key: c.key}
	r, version, readErr := first.readReceipt(ctx)
	if readErr != nil {
		return nil, nil, err // The earlier event may still be on its way, so this one is tried again.
	}
	return first.accept(ctx, &Tx{}, r, version)
}

// settle runs the closure until the commit has an outcome, or time runs out. If a
// run of this invocation changed something, it returns that run.
func (c *commit) settle(ctx context.Context) (result []byte, applied *Tx, err error) {
	c.turn = c.committer.turns.Begin(c.partition)
	defer func() { c.turn.Release(c.pause) }()
	c.visit, err = c.inv.Visit(ctx, layout.RowRef{Partition: c.partition, Key: c.key})
	if err != nil {
		return nil, nil, c.failure(err)
	}
	c.retries, err = c.scope.Reconsider(ctx, c.step())
	if err != nil {
		return nil, nil, c.failure(err)
	}
	for runs := 1; ; runs++ {
		tx, err := c.run(ctx)
		if err == nil && tx.changed {
			return tx.result, tx, nil
		}
		if !errors.Is(err, errAgain) && !tx.lost {
			// Only the receipt knows what has happened. A conflict may be the SDK's retry meeting
			// its own write, and a closure may refuse because the first delivery succeeded.
			r, version, readErr := c.readReceipt(ctx)
			switch {
			case errors.Is(readErr, errExpired): // It has been deleted, so run again.
				continue
			case readErr == nil:
				return c.accept(ctx, tx, r, version)
			case !errors.Is(readErr, store.ErrNotFound):
				return nil, nil, c.failure(errors.Join(err, fmt.Errorf("its receipt could not be read: %w", readErr)))
			case err == nil:
				return tx.result, nil, cmp.Or(c.decide(tx), tx.refusal)
			case !db.IsConflict(err) && !db.LostToAnother(err):
				return nil, nil, c.failure(err)
			}
		}
		timeUp := c.awaitRerun(ctx, tx, err)
		if timeUp != nil {
			return nil, nil, c.failure(fmt.Errorf("gave up after %d runs, because other writers kept changing the same rows: %w", runs, timeUp))
		}
	}
}

// awaitRerun follows a run that has to be repeated, and waits if that will help.
func (c *commit) awaitRerun(ctx context.Context, tx *Tx, failure error) error {
	if errors.Is(failure, errAgain) {
		return context.Cause(ctx)
	}
	c.strategy.batchFailed()
	conflict, ok := errors.AsType[*store.ConflictError](failure)
	if ok && !tx.lost {
		// In a shared batch the wrong guess may have been another commit's.
		if tx.rows.Guessed(conflict.Key) || !tx.shared {
			c.strategy.guessFailed()
		}
	}
	switch {
	case c.strategy.queueing == mustQueue: // The queue is wait enough.
		return context.Cause(ctx)
	case tx.lost: // Backing off further would let the winner starve it.
		return pace.Await(ctx, time.After(rand.N(lostJitter)))
	}
	return c.wait(ctx)
}

// receipt returns the receipt of a run.
func (c *commit) receipt(tx *Tx) layout.Receipt {
	r := layout.Receipt{Run: tx.token, At: time.Now(), Function: c.inv.Function().Name, Result: tx.result, Step: c.as}
	r.Fingerprint, r.Subject = c.inv.Fingerprint()
	if c.inv.Job() != nil {
		r.Job = c.inv.Job().Ref.String()
	}
	return r
}

func (c *commit) readReceipt(ctx context.Context) (layout.Receipt, store.Version, error) {
	row, err := c.committer.db.Get(ctx, c.partition, c.key)
	if err != nil {
		return layout.Receipt{}, "", err
	}
	r, err := c.receiptIn(ctx, row)
	return r, row.Version, err
}

// receiptIn returns the receipt that a row of the commit's partition holds. If that has expired, it deletes it and returns errExpired.
func (c *commit) receiptIn(ctx context.Context, row store.Row) (layout.Receipt, error) {
	expired, err := c.committer.tasks.DropIfExpired(ctx, c.partition, row)
	if expired {
		return layout.Receipt{}, errExpired
	}
	if err != nil {
		return layout.Receipt{}, err
	}
	return layout.LoadReceipt(ctx, c.committer.db, c.partition, row)
}

// accept ends a commit whose receipt was found in storage after the last run.
func (c *commit) accept(ctx context.Context, last *Tx, r layout.Receipt, version store.Version) ([]byte, *Tx, error) {
	applied := c.sent[r.Run]
	if applied != nil {
		return r.Result, applied, nil
	}
	c.committer.wakeups.NoteExpiry(ctx, c.partition) // The first delivery may have died before it could.
	for token, tx := range c.sent {
		// Another's receipt bars these runs for good, so they need no tombstone.
		// The receipt of a decision does not, since it can be withdrawn.
		if !r.Unchanged && !tx.outbox.Empty() {
			c.committer.outbox.DropLater(ctx, &tx.outbox)
			delete(c.sent, token)
		}
	}
	err := c.inv.Recognise(ctx, c.name, r.Fingerprint, r.Subject)
	if err != nil {
		return nil, nil, c.failure(err)
	}
	if r.IsErased() {
		return nil, nil, c.failure(c.inv.MeetErased(r.Result))
	}
	if r.Unchanged {
		return r.Result, nil, c.recall(last, r, version)
	}
	return r.Result, nil, nil
}

// abandon sees to the wake-ups of the runs that were sent and, as far as is known, not applied.
func (c *commit) abandon(ctx context.Context, applied *Tx) {
	for _, tx := range c.sent {
		if tx != applied {
			c.committer.outbox.BringForward(ctx, &tx.outbox)
			c.committer.wakeups.NoteExpiry(ctx, c.partition) // It may have landed, and no later delivery need come here.
		}
	}
}

// notify does what follows an applied run, none of which can fail it.
func (c *commit) notify(ctx context.Context, tx *Tx) invocation.Tail {
	c.inv.NoteApplied()
	if tx.finishes {
		c.inv.NoteFinished()
	}
	c.committer.wakeups.NoteExpiry(ctx, c.partition)
	tail := invocation.TailOf(ctx, true)
	wait := func() {}
	if !tx.outbox.Empty() {
		wait = c.committer.outbox.RelayNow(ctx, &tx.outbox, c.scope.Logger)
	}
	tx.sendBroadcasts(tail)
	wait()
	return tail
}
