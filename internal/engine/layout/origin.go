package layout

import (
	"cmp"
	"strconv"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/store"
)

// TracedReceipt is a receipt as a commit writes it. Its key is a hash, so without the further
// columns nobody could tell what it is of. Only a trace reads them, and older receipts have none.
type TracedReceipt struct {
	Receipt
	CausePart

	// Name is the name of the commit.
	Name string `json:"name,omitempty"`
	// Type is the type of the event.
	Type       string `json:"type,omitempty"`
	Attempt    int    `json:"attempt,omitzero"`
	Invocation string `json:"invocation,omitempty"`

	Links []Link `json:"links,omitempty"`
	// Unlinked counts the links for which there was no room.
	Unlinked int `json:"unlinked,omitzero"`
	// Table is the table as the commit spelt it. It is kept if some links had no room, since their ids derive from it.
	Table string `json:"table,omitempty"`

	// Rows holds the stored keys of the user's rows that the commit put.
	Rows []string `json:"rows,omitempty"`
	// MoreRows counts the keys for which Rows had no room.
	MoreRows int `json:"moreRows,omitzero"`
}

// CausedBy returns the columns that name an event.
func CausedBy(ev event.Event) CausePart {
	return CausePart{EventID: ClipID(ev.ID), Source: SourceDigest(ev), MessageID: Clip(ev.Headers.MessageID)}
}

// MadeID returns the id of the nth event or job of the commit that has the receipt key.
// Only one run ever commits, so the runs can share their ids.
func MadeID(receiptKey string, p store.Partition, what string, n int) string {
	return Hash(receiptKey, p.String(), what, strconv.Itoa(n))
}

// PublishedIDs returns the ids of all the events that the receipt's commit published. If some of
// what it did not link were jobs, there is an id too many for each, which no event has.
func (r TracedReceipt) PublishedIDs(at RowRef) []string {
	var ids []string
	for _, link := range r.Links {
		if link.Act == Published {
			ids = append(ids, link.ID)
		}
	}
	at.Partition.Table = cmp.Or(r.Table, at.Partition.Table)
	for range r.Unlinked {
		ids = append(ids, MadeID(at.Key, at.Partition, "event", len(ids)))
	}
	return ids
}

// ClipID is Clip for an event's id. One that is cut ends in a hash of the whole, so that no two become the same.
func ClipID(id string) string {
	clipped := Clip(id)
	if len(id) <= maxClipBytes {
		return clipped
	}
	return clipped + Hash(id)
}

// KeyDigest is what a row keeps of a business key or an idempotency key, since
// either may be a secret. The rows of a job with a key have its Instance there.
func KeyDigest(key string) string {
	if key == "" {
		return ""
	}
	return Hash("traced key", key)
}

// Link names an event or a job that a commit stored. A job is in the commit's partition.
type Link struct {
	Act      Act    `json:"act"`
	ID       string `json:"id"`
	Type     string `json:"type"`
	Instance string `json:"instance,omitempty"`
}

// Act is what a commit did to an event or a job.
type Act string

// The acts.
const (
	Published    Act = "published"
	ScheduledJob Act = "scheduled"
	ChangedJob   Act = "changed"
	CancelledJob Act = "cancelled"
)
