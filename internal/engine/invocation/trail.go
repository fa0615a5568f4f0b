package invocation

import (
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
)

// Trail is what an invocation knows of the partitions in which one commit name has been used.
type Trail struct {
	Turn    pace.Slots         // held while the fields are used
	Stored  []layout.TrailStep // by any delivery, in order
	Visited map[string]bool    // by this one
}

// Trail returns the trail of the commit that has the receipt key. It returns nil
// if no other delivery will look for that receipt.
func (inv *Invocation) Trail(key string) *Trail {
	if !inv.hasDuplicates() {
		return nil
	}
	trail, _ := inv.trails.LoadOrStore(key, &Trail{Turn: make(pace.Slots, 1), Visited: map[string]bool{}})
	return trail.(*Trail)
}

// hasDuplicates reports whether another delivery may look for this invocation's receipts.
func (inv *Invocation) hasDuplicates() bool {
	return !inv.unique && inv.Function.Declared().Deduplicates()
}

// HasBusinessKey reports whether other events, with other data, may share the invocation's identity.
func (inv *Invocation) HasBusinessKey() bool {
	return inv.Call.Key != "" && inv.Event.ID != "" && inv.Job == nil
}

// EventHash tells apart the events that have one business key. It is empty for any other work.
func (inv *Invocation) EventHash() string {
	if !inv.HasBusinessKey() {
		return ""
	}
	return layout.Hash(inv.Event.Source, inv.Event.ID, layout.ReceiptFingerprint(inv.Event))
}
