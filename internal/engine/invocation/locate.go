package invocation

import (
	"cmp"
	"context"
	"errors"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// This file finds the row that proves a step: a commit's receipt, or an effect's task.
// Every delivery of the work must find the same one.

// Home returns the partition for a commit that has no rows. It is the same on every
// delivery, even once the event has been set apart.
func (s *Scope) Home() store.Partition {
	id := s.inv.identity
	return s.inv.runner.db.Table.ShardFor(emits, cmp.Or(id.shared, id.receipts)+s.item)
}

// ReceiptKey returns the key of the receipt of the scope's step of that name.
func (s *Scope) ReceiptKey(name string) string { return s.receiptKey(s.inv.identity.receipts, name) }

func (s *Scope) receiptKey(identity, name string) string {
	return s.inv.job.ReceiptPrefix() + layout.Hash(identity, "commit", s.item, name)
}

// LocateCommit checks that the invocation may make a commit, and returns where its receipt belongs.
func (s *Scope) LocateCommit(ctx context.Context, p store.Partition, name string) (layout.RowRef, error) {
	database := s.inv.runner.db
	if !database.Table.Holds(p) {
		s.inv.steps.try(p)
	}
	p, err := database.SettlePartition(ctx, p)
	if err != nil {
		return layout.RowRef{}, err
	}
	receipt := func(identity string) layout.RowRef {
		return layout.RowRef{Partition: p, Key: s.receiptKey(identity, name)}
	}
	identity, err := s.inv.identityOfStep(ctx, s.inv.identity.receipts, receipt)
	return receipt(identity), err
}

// LocateOnce checks that the invocation may run the effect of a Once, and returns its task.
func (s *Scope) LocateOnce(ctx context.Context, name string) (layout.TaskRef, error) {
	err := s.inv.awaitTurn(ctx)
	if err != nil {
		return layout.TaskRef{}, err
	}
	effect := func(identity, name string) layout.TaskRef {
		return s.inv.runner.db.Table.Task(layout.Hash(identity, "once", s.item, name))
	}
	identity, err := s.inv.identityOfStep(ctx, s.inv.identity.id, func(identity string) layout.RowRef { return rowOf(effect(identity, name)) })
	if err != nil {
		return layout.TaskRef{}, err
	}
	err = s.inv.refuseRenamed(ctx, name, true, func(name string) layout.RowRef { return rowOf(effect(identity, name)) })
	return effect(identity, name), err
}

// LocateClaim is LocateOnce for the claim on the whole of the work.
func (s *Scope) LocateClaim(ctx context.Context) (layout.TaskRef, error) {
	claim := func(identity string) layout.TaskRef {
		return s.inv.runner.db.Table.Task(layout.Hash(identity, "claim"))
	}
	identity, err := s.inv.identityOfStep(ctx, s.inv.identity.id, func(identity string) layout.RowRef { return rowOf(claim(identity)) })
	return claim(identity), err
}

func rowOf(ref layout.TaskRef) layout.RowRef {
	return layout.RowRef{Partition: ref.Partition, Key: ref.Key()}
}

// identityOfStep checks that the invocation may take a step, and returns the identity
// under which the step's row is kept. That is own, unless the event has been set
// apart and had already taken this step under the id that it shares.
func (inv *Invocation) identityOfStep(ctx context.Context, own string, rowUnder func(identity string) layout.RowRef) (string, error) {
	fn := inv.fn
	if inv.identity.unique() {
		fn = nil // It has no duplicates, so a rename cannot harm it.
	}
	err := inv.runner.roster.Admit(ctx, fn)
	if err != nil {
		return own, err
	}
	shared := inv.identity.shared
	if shared == "" {
		return own, inv.refuseUntyped(ctx, own, rowUnder)
	}
	at := rowUnder(shared)
	row, err := inv.runner.db.Get(ctx, at.Partition, at.Key)
	if errors.Is(err, store.ErrNotFound) {
		return own, nil
	}
	if err != nil {
		return own, err
	}
	r, err := layout.Decode[layout.Receipt](row) // An effect names these two columns alike.
	if err != nil || !inv.isOwn(r.Fingerprint, r.Subject) {
		return own, err
	}
	return shared, nil
}
