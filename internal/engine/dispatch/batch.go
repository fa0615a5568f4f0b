package dispatch

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/engine/convoy"
	"github.com/onceward/onceward/internal/engine/hold"
	"github.com/onceward/onceward/internal/engine/work"
)

const (
	// BatchPatience is how long a batch goes on starting its messages. The rest are stored, so that
	// the host has its answer before it loses a lock or runs out of time.
	BatchPatience = 20 * time.Second
	// BatchWidth is how many keys of one delivery, or events that have none, are handled at once.
	BatchWidth = 64
)

var errOutOfTime = errors.New("its batch ran out of time before it could begin")

// batch is the messages of one request from the host.
type batch struct {
	d      *Dispatcher
	call   work.Call
	fn     *work.Function
	stream *stream
	began  time.Time
	// stored means that a message that has a key did not succeed at once.
	stored atomic.Bool
}

// DeliverMessages is Deliver for the messages of a request that began at a time. Keys run side by side, and
// the messages of each in order. One that fails is stored. It asks for redelivery only if that cannot be done.
func (d *Dispatcher) DeliverMessages(ctx context.Context, call work.Call, fn *work.Function, messages []Message, began time.Time) error {
	if len(messages) == 0 {
		return nil
	}
	b := &batch{d: d, call: call, fn: fn, stream: d.streamOf(fn), began: began}
	keys, loose := b.split(messages)
	held, noHolds, err := b.findHolds(ctx, keys, messages[0].Position)
	if err != nil {
		return b.logged("", err)
	}
	var group errgroup.Group // The group has no context, so that one failure stops no other key.
	group.SetLimit(BatchWidth)
	for _, k := range keys {
		group.Go(func() error { return b.logged("", k.deliver(ctx, held[k.holdID])) })
	}
	for _, m := range loose {
		group.Go(func() error { return b.deliverLoose(ctx, m) })
	}
	err = group.Wait()
	if err == nil && noHolds && !b.stored.Load() {
		b.stream.applied(messages[len(messages)-1].Position, began)
	}
	return err
}

// findHolds returns which of the keys are held, by id, and whether the function is known to have no hold at all.
func (b *batch) findHolds(ctx context.Context, keys []*keyRun, first Position) (held map[string]bool, none bool, err error) {
	if b.stream.continues(first) {
		return nil, true, nil
	}
	holdIDs := make([]string, len(keys))
	for i, k := range keys {
		holdIDs[i] = k.holdID
	}
	if b.stream != nil && first.Partition != "" && len(keys) > 0 {
		return hold.In(b.d.db).Survey(ctx, holdIDs)
	}
	held, err = hold.In(b.d.db).Among(ctx, holdIDs)
	return held, false, err
}

// split returns the messages of each key, and those that have none.
func (b *batch) split(messages []Message) (keys []*keyRun, loose []Message) {
	byKey := map[string]*keyRun{}
	for _, m := range messages {
		if m.Key == "" {
			loose = append(loose, m)
			continue
		}
		k := byKey[m.Key]
		if k == nil {
			k = &keyRun{batch: b, key: m.Key, holdID: hold.ID(b.fn.Lineage(), m.Key)}
			byKey[m.Key] = k
			keys = append(keys, k)
		}
		k.messages = append(k.messages, m)
	}
	return keys, loose
}

func (b *batch) callFor(m Message) work.Call {
	call := b.call
	call.Attempt = cmp.Or(m.Attempt, call.Attempt)
	return call
}

// attempt runs a message that is here for the first time. It returns the reason to store it, if there is one.
func (b *batch) attempt(ctx context.Context, m Message, ev event.Event, place *convoy.Place) error {
	if m.Refusal != nil {
		return work.Reject(m.Refusal)
	}
	if time.Since(b.began) > BatchPatience {
		return work.WaitFor(now(), errOutOfTime)
	}
	err := b.d.deliver(ctx, b.callFor(m), b.fn, ev, b.fn.Decode, place)
	if work.OutcomeOf(err) != work.Failed {
		return err
	}
	_ = b.logged(ev.ID, err)
	if b.fn.Is(declaration.Unsafe) {
		// It gets one more try. A redelivery would give one to the rest of its batch as well.
		return work.WaitFor(now(), err)
	}
	return err
}

// logged logs an error, if there is one, and returns it.
func (b *batch) logged(eventID string, err error) error {
	if err != nil {
		b.call.Logger(b.fn.Name, eventID).Error(work.LogFailed, zap.Error(err))
	}
	return err
}

// now is as exact as a wake-up's key, so that a task which is stored for now is due at once.
func now() time.Time { return time.Now().Truncate(time.Millisecond) }
