package invocation

import (
	"cmp"
	"context"
	"errors"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// Subject returns what a step's row keeps of the event's subject, beside the fingerprint of its data.
// Under a business key it keeps the type there, which tells the row from an earlier version's.
func (inv *Invocation) Subject() string {
	if inv.KeyType != "" {
		return layout.Hash(inv.KeyType)
	}
	if inv.Event.ID == "" || inv.Fingerprint() == "" {
		return ""
	}
	return layout.Hash(inv.Event.Subject)
}

// isOwn reports whether a step's row, which holds the fingerprint and the subject,
// was written for the same event or request. What a row lacks is not compared.
func (inv *Invocation) isOwn(fingerprint, subject string) bool {
	own := inv.Fingerprint()
	sameData := fingerprint == own || inv.Event.ID != "" && fingerprint == layout.EventFingerprint(inv.Event) // which older receipts hold
	return own == "" || fingerprint == "" || sameData && (subject == "" || subject == inv.Subject())
}

// SetApart gives an event whose id another event has taken an identity of its own,
// which is the same however often a person replays it.
func (inv *Invocation) SetApart() {
	own := layout.Hash(inv.Identity, "apart", inv.Fingerprint(), inv.Subject())
	if inv.Receipts == inv.Identity {
		inv.Receipts = own
	}
	inv.shared = inv.Identity
	inv.Identity = own
}

// Home returns the partition for a commit that has no rows. It is the same on every
// delivery, even once the event has been set apart.
func (s *Scope) Home() store.Partition {
	return s.Invocation.runner.db.Table.Emits(cmp.Or(s.Invocation.shared, s.Invocation.Receipts) + s.Item)
}

// BeginStep checks that the invocation may take a step, and returns the identity
// under which the step's row is kept. That is own, unless the event has been set
// apart and had already taken this step under the id that it shares.
func (inv *Invocation) BeginStep(ctx context.Context, own string, rowOf func(identity string) (store.Partition, string)) (string, error) {
	fn := inv.Function
	if inv.unique {
		fn = nil // it has no duplicates, so a rename cannot harm it
	}
	err := inv.runner.roster.Admit(ctx, fn)
	if err != nil {
		return own, err
	}
	if inv.shared == "" {
		return own, inv.refuseUntyped(ctx, own, rowOf)
	}
	p, key := rowOf(inv.shared)
	row, err := inv.runner.db.Get(ctx, p, key)
	if errors.Is(err, store.ErrNotFound) {
		return own, nil
	} else if err != nil {
		return own, err
	}
	r, err := layout.Decode[layout.Receipt](row) // an effect names these two columns alike
	if err != nil || !inv.isOwn(r.Fingerprint, r.Subject) {
		return own, err
	}
	return inv.shared, nil
}
