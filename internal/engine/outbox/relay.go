package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

const (
	// RelayTimeout bounds a relay's wait in the queues.
	RelayTimeout = 30 * time.Second
	// relayPatience is how long a commit waits for its relay before leaving it to go on alone.
	relayPatience = 2 * time.Second
)

// RelayNow starts relaying an entry that has just been committed. The returned
// function waits for that, unless waiting would only slow the reply.
func (o *Outbox) RelayNow(ctx context.Context, e *Entry, log func() *zap.Logger) (wait func()) {
	worthWaiting := true
	for _, d := range o.destinations {
		worthWaiting = worthWaiting && d.worthWaitingFor()
	}
	relayed := make(chan struct{})
	release := o.relaying.begin(e.wakeup.ID)
	o.background.Go(func() {
		defer release()
		ctx := context.WithoutCancel(ctx)
		if e.loneJob != nil {
			o.announce(ctx, e.loneJob)
			o.retire(ctx, e)
			close(relayed)
			return
		}
		err := o.relay(ctx, e)
		if err != nil {
			log().Warn("events are stored but not yet sent; the sweep will send them", zap.Error(err))
			defer o.wakeups.Announce(ctx, e.wakeup)
		}
		close(relayed)
		untidy := o.tidy(ctx, e, err == nil)
		if untidy != nil {
			log().Warn("outbox clean-up failed; the sweep may send the events again", zap.Error(untidy))
		}
	})
	return func() {
		if worthWaiting {
			ctx, cancel := context.WithTimeout(ctx, relayPatience)
			defer cancel()
			_ = pace.Await(ctx, relayed) // The relay logs its own failure.
		}
	}
}

// Resend sends an event that was set aside to every destination that has not confirmed
// it. It returns those that have confirmed it by now, even if there is an error too.
func (o *Outbox) Resend(ctx context.Context, ev event.Event, sentTo []string) ([]string, error) {
	e := &Entry{events: []event.Event{ev}, head: layout.OutboxHead{Sent: map[string][]byte{}}}
	for _, name := range sentTo {
		done := make(progress, 1)
		done.set(0)
		e.head.Sent[name] = done
	}
	err := o.relay(ctx, e)
	return e.sentTo(0), err
}

// relay sends what is left of an entry to every destination, side by side, and
// sets its jobs' wake-ups. It records what got through in the entry's head.
func (o *Outbox) relay(ctx context.Context, e *Entry) (err error) {
	span := work.Span{Kind: work.SpanPublish, Function: e.wakeup.Function}
	if len(e.events) > 0 {
		span.Name = e.events[0].Type
		span.Parent = e.events[0].Trace
	}
	ctx, end := o.observer.Start(ctx, span)
	defer func() { end(err) }()
	ctx, cancel := context.WithTimeout(ctx, RelayTimeout)
	defer cancel()

	var (
		wg     sync.WaitGroup
		mu     sync.Mutex
		errs   []error
		failed []string
		sent   = map[string][]byte{}
	)
	for name, d := range o.destinations {
		wg.Go(func() {
			done, err := sendRest(ctx, d, e.events, e.head.Sent[name])
			mu.Lock()
			defer mu.Unlock()
			if done != nil {
				sent[name] = done
			}
			if err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", name, err))
				failed = append(failed, name)
			}
		})
	}
	if !e.head.JobsSet && len(e.contents.Wakeups)+len(e.contents.Unlist) > 0 {
		err = o.setJobWakeups(ctx, e)
		e.head.JobsSet = err == nil
	}
	wg.Wait()
	e.head.Sent = sent
	if err == nil {
		e.awaits = strings.Join(failed, " ")
	}
	if len(o.destinations) == 0 && len(e.events) > 0 {
		errs = append(errs, errors.New("the app has no backbone to send to"))
	}
	return errors.Join(append(errs, err)...)
}

// sendRest sends the events that a destination has not confirmed. It returns
// those that it now has, or nil for none, and the first failure.
func sendRest(ctx context.Context, d destination, events []event.Event, before progress) (done progress, failure error) {
	var rest []event.Event
	var indexes []int
	for i, ev := range events {
		if !before.has(i) {
			rest = append(rest, ev)
			indexes = append(indexes, i)
		}
	}
	if len(rest) == 0 {
		return before, nil
	}
	done = before
	for i, err := range d.send(ctx, rest) {
		if err != nil {
			failure = cmp.Or(failure, err)
			continue
		}
		if done == nil {
			done = make(progress, (len(events)+7)/8)
		}
		done.set(indexes[i])
	}
	return done, failure
}

func (o *Outbox) setJobWakeups(ctx context.Context, e *Entry) error {
	var writes errgroup.Group
	for _, w := range e.contents.Wakeups {
		writes.Go(func() error {
			err := o.wakeups.Set(ctx, w)
			if err == nil {
				o.wakeups.Announce(ctx, w)
			}
			return err
		})
	}
	for _, w := range e.contents.Unlist {
		writes.Go(func() error { return o.wakeups.Unlist(ctx, w) })
	}
	o.retire(ctx, e)
	return writes.Wait()
}

func (o *Outbox) retire(ctx context.Context, e *Entry) {
	for _, w := range e.contents.Retired {
		o.wakeups.DropLater(ctx, w)
	}
}

// tidy follows a relay. It removes an entry that is done, and otherwise records what got through.
func (o *Outbox) tidy(ctx context.Context, e *Entry, relayed bool) error {
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	if relayed {
		return o.clear(ctx, e)
	}
	if e.version == "" || len(e.head.Sent) == 0 && !e.head.JobsSet {
		return nil
	}
	update := store.Op{Action: store.Replace, Key: e.Key(), Version: e.version, Columns: e.columns()}
	return db.UnlessConflict(o.db.Writes.Write(ctx, e.wakeup.Target(), update))
}

// clear deletes a relayed entry, and only then the wake-up by which it would be found.
func (o *Outbox) clear(ctx context.Context, e *Entry) error {
	// Whatever is at the key can go. A tombstone there means that the entry has
	// already gone, and the receipt keeps its run from committing again.
	err := o.db.Chores.Write(ctx, e.wakeup.Target(), e.body.Deletes(e.Key(), "")...)
	if db.UnlessConflict(err) != nil {
		return err
	}
	return o.drop(ctx, e)
}
