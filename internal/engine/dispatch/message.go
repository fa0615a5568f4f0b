package dispatch

import (
	"cmp"
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
)

// rollout is the longest that instances of an earlier version go on taking messages beside this one's.
const rollout = 24 * time.Hour

// BatchPatience is how long a batch goes on starting its messages. The rest are stored, so that
// the host has its answer before it loses a lock or runs out of time.
const BatchPatience = 20 * time.Second

var errRepeated = errors.New("an earlier delivery ended without an answer, or with a failure")

// Message is an event from a service that would not replay it if it kept failing.
type Message struct {
	Event    []byte
	Key      string       // names the messages among which it keeps its place; empty if its source promises no order
	Attempt  work.Attempt // if known, it counts in place of the call's
	Repeated bool         // it has been delivered before
	Refusal  error        // if set, why it must be quarantined and not run

	// Former, if set, is the same event under the id that earlier versions gave it.
	// Its receipts may be under that id, and other messages may share it.
	Former []byte
}

// DeliverMessage is Deliver for a message, which it stores if it fails. It asks
// for redelivery when it cannot, and once for an Unsafe function, which has no replays.
func (d *Dispatcher) DeliverMessage(ctx context.Context, call work.Call, fn *work.Function, m Message) error {
	call.Attempt = cmp.Or(m.Attempt, call.Attempt)
	ev, raw, err := d.identify(ctx, fn, m)
	switch {
	case err != nil:
	case m.Refusal != nil:
		err = d.Tasks.Keep(ctx, call, fn, raw, work.Reject(m.Refusal))
	case m.Repeated:
		err = d.runStored(ctx, call, fn, raw, ev)
	case fn.Is(idempotency.KindUnsafe):
		return d.DeliverParsed(ctx, call, fn, raw, ev, fn.Decode)
	default:
		if err = d.deliver(ctx, call, fn, ev, fn.Decode); work.OutcomeOf(err) == work.Failed {
			call.Logger(fn.Name, ev.ID).Error(work.LogFailed, zap.Error(err))
		}
		if err != nil {
			err = d.Tasks.Keep(ctx, call, fn, raw, err)
		}
	}
	if err != nil {
		call.Logger(fn.Name, ev.ID).Error(work.LogFailed, zap.Error(err))
	}
	return err
}

// runStored stores a message before it runs it. The last delivery may have killed
// the process, and a task counts such attempts, and keeps the message's identity.
func (d *Dispatcher) runStored(ctx context.Context, call work.Call, fn *work.Function, raw []byte, ev event.Event) error {
	if err := d.Tasks.Keep(wakeup.Unannounced(ctx), call, fn, raw, work.WaitFor(time.Now().Truncate(time.Millisecond), errRepeated)); err != nil {
		return err
	}
	if t, err := d.Tasks.Load(ctx, d.DB.Table.StoredEvent(fn.Lineage(), ev)); err == nil && t.IsDue() { // otherwise the sweep sees to it
		d.RunTask(ctx, call, d.Tasks.WatchdogOf(t))
	}
	return nil
}

// identify chooses between a message's two ids. Of the messages that share a former
// id and that an earlier version may have seen, the first to come keeps it. They
// have equal bodies, so it does not matter which of them that version applied.
func (d *Dispatcher) identify(ctx context.Context, fn *work.Function, m Message) (ev event.Event, raw []byte, err error) {
	if ev, err = event.Parse(m.Event); err != nil || m.Former == nil {
		return ev, m.Event, err
	}
	since, err := d.DB.Pinned(ctx, layout.Hash(fn.Lineage(), "own ids since"), time.Now().UTC().Format(time.RFC3339))
	if upgraded, _ := time.Parse(time.RFC3339, since); err != nil || ev.Time.After(upgraded.Add(rollout)) {
		return ev, m.Event, err
	}
	former, err := event.Parse(m.Former)
	if err != nil {
		return ev, nil, err
	}
	at := d.DB.Table.Task(layout.Hash(fn.Lineage(), "heir", former.Source, former.ID))
	d.Wakeups.NoteExpiry(ctx, at.Partition)
	if heir, err := d.DB.First(ctx, at.Partition, at.ID, ev.ID); err != nil || heir != ev.ID {
		return ev, m.Event, err
	}
	return former, m.Former, nil
}
