package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// maxBackoff, in failures, keeps the wait to a minute, so that a backlog clears soon after an outage.
const maxBackoff = 3

// SetAside stores an event that is too old to send, with the destinations that have confirmed it.
type SetAside func(eventID string, encoded []byte, committed time.Time, sentTo []string) error

// Recover handles a due wake-up by relaying what is left of its entry. If the
// entry is so old that subscribers may have forgotten an earlier copy, each of
// its unsent events goes to setAside instead.
func (o *Outbox) Recover(ctx context.Context, w layout.Wakeup, setAside SetAside) error {
	if o.relaying.has(w.ID) {
		return nil
	}
	release := o.relaying.begin(w.ID) // An alarm and a sweep may both come for it.
	defer release()
	w.Awaits = ""
	e, err := o.load(ctx, w)
	if err != nil {
		return o.wakeups.BackOff(ctx, w, maxBackoff, err)
	}
	if e == nil {
		return o.wakeups.Drop(ctx, w)
	}
	err = o.finish(ctx, e, setAside)
	if err != nil {
		w = e.wakeup // It is no longer a spare, if it was one.
		w.Awaits = e.awaits
		return o.wakeups.BackOff(ctx, w, maxBackoff, err)
	}
	return nil
}

// finish relays an entry that was found in the store, and tidies up after it.
func (o *Outbox) finish(ctx context.Context, e *Entry, setAside SetAside) error {
	if o.clock.TooOld(e.head.At) {
		var errs []error
		for i, ev := range e.events {
			if !o.sent(e, i) {
				errs = append(errs, setAside(ev.ID, e.contents.Events[i], e.head.At, e.sentTo(i)))
			}
		}
		err := errors.Join(errs...)
		if err != nil {
			return err
		}
		e.events = nil
	}
	err := o.relay(ctx, e)
	return errors.Join(err, o.tidy(ctx, e, err == nil))
}

// sent reports whether every destination has confirmed event i.
func (o *Outbox) sent(e *Entry, i int) bool {
	for name := range o.destinations {
		if !progress(e.head.Sent[name]).has(i) {
			return false
		}
	}
	return len(o.destinations) > 0
}

// load returns the entry that a wake-up names. It returns nil if the entry has
// been relayed, or if its run did not commit and now never will.
func (o *Outbox) load(ctx context.Context, w layout.Wakeup) (*Entry, error) {
	e := &Entry{wakeup: w}
	row, err := o.db.Get(ctx, w.Target(), e.Key())
	if errors.Is(err, store.ErrNotFound) {
		if o.db.CommitsWhole() {
			return nil, nil
		}
		// The commit may still be on its way. Take its key, so that it fails.
		tombstone := store.Op{Action: store.Insert, Key: e.Key(), Columns: layout.Encode(&layout.OutboxHead{At: time.Now(), Tombstone: true})}
		var winner db.Winner
		winner, err = o.db.InsertOrRead(ctx, w.Target(), tombstone)
		row = winner.Row // This is the tombstone, unless the commit landed just now.
	}
	if err != nil {
		return nil, err
	}
	o.wakeups.NoteExpiry(ctx, w.Target()) // This is for a tombstone, or in case the committer died before it could note the expiry.
	stored, err := o.read(ctx, e, row)
	if !stored {
		return nil, err
	}
	e.events = make([]event.Event, len(e.contents.Events))
	for i, raw := range e.contents.Events {
		e.events[i], err = event.Parse(raw)
		if err != nil {
			return nil, fmt.Errorf("outbox entry %q: %w", e.Key(), err)
		}
	}
	return e, nil
}

// read fills an entry in from its head, and reports false for a tombstone. It adds to
// a spare what an ordinary wake-up says of its entry.
func (o *Outbox) read(ctx context.Context, e *Entry, head store.Row) (stored bool, err error) {
	e.head, err = layout.Decode[layout.OutboxHead](head)
	if err != nil || e.head.Tombstone {
		return false, err
	}
	e.body = layout.BodyOf(head)
	e.version = head.Version
	body, err := e.body.Load(ctx, o.db, e.wakeup.Target(), e.Key())
	if err != nil {
		return false, err
	}
	err = json.Unmarshal(body, &e.contents)
	if err != nil {
		return false, fmt.Errorf("outbox entry %q: %w", e.Key(), err)
	}
	if e.wakeup.Spare {
		e.wakeup.Spare = false
		e.wakeup.Since = e.head.At
		e.wakeup.Events = len(e.contents.Events)
	}
	return true, nil
}
