package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
)

// rollout is the longest that instances of an earlier version go on taking messages beside this one's.
const rollout = 24 * time.Hour

var errRepeated = errors.New("an earlier delivery ended without an answer, or with a failure")

// Message is an event from a service that would not replay it if it kept failing.
type Message struct {
	Event []byte
	Key   string // It repeats the event's Headers.Key, so that a batch is split before it is parsed.
	// Attempt counts in place of the call's attempt, if it is known.
	Attempt  work.Attempt
	Position Position
	// Repeated means that the message has been delivered before.
	Repeated bool
	// Refusal says why the message must be quarantined and not run, if it is set.
	Refusal error

	// Former, if set, is the same event under the id that earlier versions gave it.
	// Its receipts may be under that id, and other messages may share it.
	Former []byte
}

// deliverLoose runs a message that keeps no order with others, and stores it if it fails.
func (b *batch) deliverLoose(ctx context.Context, m Message) error {
	ev, raw, err := b.d.identify(ctx, b.fn, m)
	if err != nil {
		return b.logged(ev.ID, err)
	}
	if m.Repeated && m.Refusal == nil {
		return b.logged(ev.ID, b.d.runStored(ctx, b.callFor(m), b.fn, raw, ev))
	}
	cause := b.attempt(ctx, m, ev, nil)
	if cause == nil {
		return nil
	}
	return b.logged(ev.ID, b.d.tasks.Keep(ctx, b.callFor(m), b.fn, raw, cause))
}

// runStored stores a message before it runs it. The last delivery may have killed
// the process, and a task counts such attempts, and keeps the message's identity.
func (d *Dispatcher) runStored(ctx context.Context, call work.Call, fn *work.Function, raw []byte, ev event.Event) error {
	err := d.tasks.Keep(wakeup.Unannounced(ctx), call, fn, raw, work.WaitFor(now(), errRepeated))
	if err != nil {
		return err
	}
	t, err := d.tasks.Load(ctx, d.db.Table.StoredEvent(fn.Lineage(), ev))
	if err == nil && t.IsDue() { // Otherwise the sweep sees to it.
		d.RunTask(ctx, call, d.tasks.WatchdogOf(t))
	}
	return nil
}

// identify chooses between a message's two ids. Of the messages that share a former
// id and that an earlier version may have seen, the first to come keeps it. They
// have equal bodies, so it does not matter which of them that version applied.
func (d *Dispatcher) identify(ctx context.Context, fn *work.Function, m Message) (ev event.Event, raw []byte, err error) {
	ev, err = event.Parse(m.Event)
	if err != nil || m.Former == nil {
		return ev, m.Event, err
	}
	since, err := d.db.Pinned(ctx, layout.Hash(fn.Lineage(), "own ids since"), time.Now().UTC().Format(time.RFC3339))
	upgraded, _ := time.Parse(time.RFC3339, since)
	if err != nil || ev.Time.After(upgraded.Add(rollout)) {
		return ev, m.Event, err
	}
	former, err := event.Parse(m.Former)
	if err != nil {
		return ev, nil, err
	}
	at := d.db.Table.Task(layout.Hash(fn.Lineage(), "heir", former.Source, former.ID))
	d.wakeups.NoteExpiry(ctx, at.Partition)
	heir, err := d.db.First(ctx, at.Partition, at.ID, ev.ID)
	if err != nil || heir != ev.ID {
		return ev, m.Event, err
	}
	return former, m.Former, nil
}
