package commit

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// A run that refuses or changes nothing is a decision. Its receipt is stored only
// when the handler acts on it; invocation.Decision says when that is.

var errOvertaken = errors.New("another delivery decided otherwise in the meantime")

// decide hands the invocation a run that changed nothing, and that no receipt contradicts.
func (c *commit) decide(tx *Tx) error {
	if c.decided != nil {
		c.decided(c.keeper(tx))
		return nil
	}
	if !c.inv.Function().Declared().Deduplicates() || tx.ctx.Err() != nil || !work.VerdictOf(tx.refusal).Until.IsZero() {
		return nil //nolint:nilerr // a refusal that came of running out of time is no decision
	}
	err := c.visit.Check(tx.ctx)
	if err != nil {
		return c.failure(err)
	}
	r := c.decisionReceipt(tx)
	var version store.Version
	d := &invocation.Decision{
		Step: c.step(), Refusal: tx.refusal, Try: r.Try,
		Keep: func(ctx context.Context) (err error) {
			err = c.visit.Record(ctx)
			if err == nil {
				version, err = c.keep(ctx, r)
			}
			return c.failure(err)
		},
		Withdraw: func(ctx context.Context) error { return c.withdraw(ctx, version) },
	}
	if c.inv.Function().Declared().Claims() && (tx.refusal != nil || len(tx.result) > 0) {
		return c.scope.DecideNow(tx.ctx, d) // Such a handler has outside effects of its own.
	}
	c.scope.Decide(d)
	return nil
}

func (c *commit) decisionReceipt(tx *Tx) layout.Receipt {
	r := c.receipt(tx)
	r.Unchanged = true
	r.Try = c.retries
	Refuse(&r, tx.refusal)
	return r
}

// keeper returns a function that stores a run's decision for good.
func (c *commit) keeper(tx *Tx) func(context.Context) error {
	return func(ctx context.Context) error {
		_, err := c.keep(ctx, c.decisionReceipt(tx))
		return c.failure(err)
	}
}

// keep stores a decision's receipt. Another delivery's will do if it decided the same.
func (c *commit) keep(ctx context.Context, r layout.Receipt) (store.Version, error) {
	c.committer.wakeups.NoteExpiry(ctx, c.partition)
	_, chunks := layout.SplitResult(c.key, r.Result)
	winner, err := c.committer.db.InsertOrRead(ctx, c.partition, c.insert(r, links{}, nil), chunks...)
	if err != nil {
		return "", err
	}
	if winner.Refused == nil {
		return winner.Version, nil
	}
	found, err := c.receiptIn(ctx, winner.Row)
	switch {
	case err != nil:
		return "", winner.Refused
	case !found.Unchanged || found.Fingerprint != r.Fingerprint || found.Subject != r.Subject || !bytes.Equal(found.Result, r.Result) || !slices.Equal(found.Refusal, r.Refusal):
		return "", errOvertaken
	}
	return winner.Version, nil
}

func (c *commit) withdraw(ctx context.Context, version store.Version) error {
	return c.failure(db.UnlessConflict(c.committer.db.Writes.Write(ctx, c.partition, store.Op{Action: store.Delete, Key: c.key, Version: version})))
}

// recall makes an earlier delivery's decision this invocation's. It returns the refusal, if it was one.
func (c *commit) recall(last *Tx, r layout.Receipt, version store.Version) error {
	if c.decided != nil {
		c.decided(nil)
		return RefusalIn(r)
	}
	d := &invocation.Decision{
		Step: c.step(), Try: r.Try,
		Outdated: last.changed || len(r.Refusal) > 0 && last.refusal == nil,
		Withdraw: func(ctx context.Context) error { return c.withdraw(ctx, version) },
	}
	switch {
	case len(r.Refusal) == 0:
	case slices.Equal(causesOf(nil, last.refusal), r.Refusal):
		d.Refusal = last.refusal // It is the same refusal again, and the original is better than a copy.
	default:
		d.Refusal = fmt.Errorf("%w", RefusalIn(r)) // It is wrapped, so that errors.Is can tell it from any other.
		d.Copied = true
	}
	c.scope.Decide(d)
	return d.Refusal
}
