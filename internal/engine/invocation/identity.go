package invocation

import (
	"context"
	"crypto/rand"
	"strings"
	"sync"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// identity says which piece of work an invocation is a delivery of.
type identity struct {
	words       []string      // They are what it is made of. There are none if the work is unique.
	id          string        // It is the same on every delivery of the work.
	receipts    string        // Receipts are keyed on it. It is the id, or a nonce if duplicates are to run.
	fingerprint func() string // It is of the data, and is empty where the first data is to win.

	keyType string // It is the event's type, if that and a business key are the identity.
	untyped string // It is the id that earlier versions made of the business key alone, if that differs.
	shared  string // If the event has been set apart, it is the id that it shares with another.
}

// identify returns the identity of the work that the words name. With none, the work is unique.
func identify(call work.Call, fn *work.Function, words ...string) identity {
	id := identity{words: words, fingerprint: func() string { return "" }}
	if id.unique() {
		words = []string{rand.Text()}
	}
	id.id = layout.Hash(append([]string{fn.Lineage()}, words...)...)
	id.receipts = id.id
	if call.Reprocess != "" { // Its commits are new, and its stable ids and effects are not.
		id.receipts = layout.Hash(id.id, "reprocess", call.Reprocess)
	}
	if !fn.Declared().Deduplicates() {
		id.receipts = rand.Text()
	}
	return id
}

// identifyEvent returns an event's identity: its business key if it has one, or else its source and id.
//
// Each event type has business keys of its own. Earlier versions had one identity for them
// all, made of the key alone. The type that a function first listed keeps that one,
// and with it its receipts and stable ids. The store remembers which type that was,
// so the list can change. Every other type adds its name to the key.
func (r *Runner) identifyEvent(ctx context.Context, call work.Call, fn *work.Function, ev event.Event, businessKey string) (identity, error) {
	if businessKey == "" {
		id := identify(call, fn, "event", ev.Source, ev.ID)
		if !fn.SureIDs {
			id.fingerprint = sync.OnceValue(func() string { return layout.ReceiptFingerprint(ev) })
		}
		return id, nil
	}
	id := identify(call, fn, "key", businessKey)
	if fn.Trigger != manifest.Event { // A message has no type.
		return id, nil
	}
	first, err := r.db.Pinned(ctx, layout.Hash(fn.Lineage(), "first type"), strings.ToLower(fn.Filter.Types[0]))
	if err != nil {
		return identity{}, err
	}
	own := strings.ToLower(ev.Type)
	if own != first {
		untyped := id.id
		id = identify(call, fn, "key", businessKey, own)
		id.untyped = untyped
	}
	id.keyType = own
	return id, nil
}

// unique reports whether no other delivery has the identity.
func (id identity) unique() bool { return len(id.words) == 0 }

// apart returns an identity of its own for an event whose id another event
// has taken. It is the same however often a person replays the event.
func (id identity) apart(ev event.Event) identity {
	own := layout.Hash(id.id, "apart", id.fingerprint(), id.subject(ev))
	if id.receipts == id.id {
		id.receipts = own
	}
	id.shared = id.id
	id.id = own
	return id
}

// subject returns what a step's row keeps of the event's subject. Under a business
// key it keeps the type there, which tells the row from an earlier version's.
func (id identity) subject(ev event.Event) string {
	if id.keyType != "" {
		return layout.Hash(id.keyType)
	}
	if ev.ID == "" || id.fingerprint() == "" {
		return ""
	}
	return layout.Hash(ev.Subject)
}

// Identity returns a hash that is the same on every delivery of the work.
func (inv *Invocation) Identity() string { return inv.identity.id }

// Fingerprint returns what a step's row keeps of the data and of the subject, by
// which Recognise tells a duplicate from other work under the same id.
func (inv *Invocation) Fingerprint() (data, subject string) {
	return inv.identity.fingerprint(), inv.identity.subject(inv.event)
}

// isOwn reports whether a step's row, which holds the fingerprint and the subject,
// was written for the same event or request. What a row lacks is not compared.
func (inv *Invocation) isOwn(fingerprint, subject string) bool {
	own, ownSubject := inv.Fingerprint()
	if own == "" || fingerprint == "" {
		return true
	}
	sameData := fingerprint == own || inv.event.ID != "" && fingerprint == layout.EventFingerprint(inv.event) // Older receipts hold the second.
	return sameData && (subject == "" || subject == ownSubject)
}

// hasDuplicates reports whether another delivery may look for this invocation's receipts.
func (inv *Invocation) hasDuplicates() bool {
	return !inv.identity.unique() && inv.fn.Declared().Deduplicates()
}

// hasBusinessKey reports whether other events, with other data, may share the invocation's identity.
func (inv *Invocation) hasBusinessKey() bool {
	return inv.call.Key != "" && inv.event.ID != "" && inv.job == nil
}

// Cause returns what the invocation's rows keep of its event, and of its work's key if it has one.
func (inv *Invocation) Cause() layout.CausePart {
	cause := layout.CausedBy(inv.event)
	cause.Key = layout.KeyDigest(inv.call.Key)
	if inv.job != nil {
		cause.Key = inv.job.Instance
	}
	return cause
}

// Describe tells a person what the work is. A key may be a secret, so it is left out.
func (inv *Invocation) Describe() string {
	words := make([]string, len(inv.identity.words))
	for i, word := range inv.identity.words {
		words[i] = word
		if i > 0 && word != "" && word == inv.call.Key {
			words[i] = "(hidden)"
		}
	}
	return strings.Join(words, " ")
}
