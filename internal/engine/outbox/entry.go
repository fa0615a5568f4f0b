package outbox

import (
	"maps"
	"slices"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// Entry is everything that must follow one run's commit. However many events it holds, it
// costs the commit one row, and one delete afterwards. The zero value is empty.
//
// A run fills its entry in, and then has it sealed. If the run commits, the entry is relayed.
type Entry struct {
	contents contents
	events   []event.Event // They are the events of the contents, decoded.

	// Seal sets either the wake-up and the rows, or else loneJob.
	wakeup  layout.Wakeup
	rows    []store.Op
	loneJob *loneJob
	block   *block // If the wake-up is a spare, it is lent from this block.

	head    layout.OutboxHead
	body    layout.Body
	version store.Version // It is the head's, and is empty if the commit's reply was lost.
	awaits  string        // After a relay that failed, it names the backbones that did.
}

// AddEvent adds an event to send, with its encoding.
func (e *Entry) AddEvent(ev event.Event, encoded []byte) {
	e.events = append(e.events, ev)
	e.contents.Events = append(e.contents.Events, encoded)
}

// Events counts the events that have been added.
func (e *Entry) Events() int { return len(e.events) }

// Watch adds the watchdog of a job, to be set once the job is stored.
func (e *Entry) Watch(w layout.Wakeup) { e.contents.Wakeups = append(e.contents.Wakeups, w) }

// Retire adds a watchdog to drop, because one that was given to Watch takes its place.
func (e *Entry) Retire(w layout.Wakeup) { e.contents.Retired = append(e.contents.Retired, w) }

// Unlist adds the watchdog of a job that is to be taken off the attention list.
func (e *Entry) Unlist(w layout.Wakeup) { e.contents.Unlist = append(e.contents.Unlist, w) }

// Empty reports whether nothing has to follow the commit.
func (e *Entry) Empty() bool {
	return len(e.contents.Events)+len(e.contents.Wakeups)+len(e.contents.Unlist) == 0
}

// Key returns the key of the entry's head, once the entry is sealed.
func (e *Entry) Key() string { return layout.OutboxPrefix + e.wakeup.ID }

// Stored tells the entry of the batch that has applied its commit, and of the store's reply.
func (e *Entry) Stored(ops []store.Op, versions []store.Version) {
	if e.rows != nil {
		e.version = db.VersionOf(e.Key(), ops, versions)
	}
}

func (e *Entry) columns() store.Columns { return e.body.In(layout.Encode(&e.head)) }

// sentTo returns the destinations that have confirmed event i.
func (e *Entry) sentTo(i int) []string {
	names := slices.Sorted(maps.Keys(e.head.Sent))
	return slices.DeleteFunc(names, func(name string) bool { return !progress(e.head.Sent[name]).has(i) })
}
