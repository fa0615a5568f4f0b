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
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
)

const (
	// RelayTimeout bounds a relay's wait in the queues.
	RelayTimeout = 30 * time.Second
	// relayPatience is how long a commit waits for its relay before leaving it to go on alone.
	relayPatience = 2 * time.Second
	// maxBackoff, in failures, keeps the wait to a minute, so that a backlog
	// clears soon after an outage.
	maxBackoff = 3
)

// RelayNow starts relaying an entry that has just been committed. The returned
// function waits for that, unless waiting would only slow the reply.
func (o *Outbox) RelayNow(ctx context.Context, e *Entry, log func() *zap.Logger) (wait func()) {
	worthWaiting := true
	for _, d := range o.destinations {
		worthWaiting = worthWaiting && d.worthWaitingFor()
	}
	relayed := make(chan struct{})
	release := o.relaying.Hold(e.Wakeup.ID, RelayTimeout)
	o.background.Go(func() {
		defer release()
		ctx := context.WithoutCancel(ctx)
		if e.Ahead != nil {
			o.announceAhead(ctx, e)
			o.retire(ctx, e)
			close(relayed)
			return
		}
		err := o.Relay(ctx, e)
		if err != nil {
			log().Warn("events are stored but not yet sent; the sweep will send them", zap.Error(err))
			defer o.wakeups.Announce(ctx, e.Wakeup)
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
			_ = pace.Await(ctx, relayed) // the relay logs its own failure
		}
	}
}

// announceAhead has this process start the one job of an entry, now or at its time.
func (o *Outbox) announceAhead(ctx context.Context, e *Entry) {
	if e.startsNow {
		o.wakeups.AnnounceStarted(ctx, *e.Ahead)
		return
	}
	o.wakeups.Announce(ctx, *e.Ahead)
}

// Recover handles a due wake-up by relaying what is left of its entry. If the
// entry is so old that subscribers may have forgotten an earlier copy, each of
// its unsent events goes to setAside instead.
func (o *Outbox) Recover(ctx context.Context, w layout.Wakeup, setAside func(e *Entry, i int) error) error {
	if o.relaying.Holds(w.ID) {
		return nil
	}
	defer o.relaying.Hold(w.ID, RelayTimeout)() // an alarm and a sweep may both come for it
	w.Awaits = ""
	e, err := o.load(ctx, w)
	if err == nil && e == nil {
		return o.wakeups.Drop(ctx, w)
	}
	if err == nil {
		w = e.Wakeup // no longer a spare, if it was one
	}
	if err == nil && o.clock.TooOld(e.Head.At) {
		for i := range e.Events {
			if !o.sent(e, i) {
				err = errors.Join(err, setAside(e, i))
			}
		}
		e.Parsed = nil
	}
	if err == nil {
		err = o.Relay(ctx, e)
		err = errors.Join(err, o.tidy(ctx, e, err == nil))
		w.Awaits = e.awaits
	}
	if err == nil {
		return nil
	}
	return o.wakeups.BackOff(ctx, w, maxBackoff, err)
}

// sent reports whether every destination has confirmed event i.
func (o *Outbox) sent(e *Entry, i int) bool {
	for name := range o.destinations {
		if !e.Head.Sent[name].Has(i) {
			return false
		}
	}
	return len(o.destinations) > 0
}

// Relay sends what is left of an entry to every destination, side by side, and
// sets its jobs' wake-ups. It records what got through in the entry's head.
func (o *Outbox) Relay(ctx context.Context, e *Entry) (err error) {
	span := work.Span{Kind: work.SpanPublish, Function: e.Wakeup.Function}
	if len(e.Parsed) > 0 {
		span.Name = e.Parsed[0].Type
		span.Parent = e.Parsed[0].Trace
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
		sent   = map[string]layout.Progress{}
	)
	for name, d := range o.destinations {
		wg.Go(func() {
			done, err := sendRest(ctx, d, e.Parsed, e.Head.Sent[name])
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
	if !e.Head.JobsSet && len(e.Wakeups)+len(e.Unlist) > 0 {
		err = o.setJobWakeups(ctx, e)
		e.Head.JobsSet = err == nil
	}
	wg.Wait()
	e.Head.Sent = sent
	if err == nil {
		e.awaits = strings.Join(failed, " ")
	}
	if len(o.destinations) == 0 && len(e.Parsed) > 0 {
		errs = append(errs, errors.New("the app has no backbone to send to"))
	}
	return errors.Join(append(errs, err)...)
}

// sendRest sends the events that a destination has not confirmed. It returns
// those that it now has, or nil for none, and the first failure.
func sendRest(ctx context.Context, d Destination, events []event.Event, before layout.Progress) (done layout.Progress, failure error) {
	var rest []event.Event
	var indexes []int
	for i, ev := range events {
		if !before.Has(i) {
			rest = append(rest, ev)
			indexes = append(indexes, i)
		}
	}
	if len(rest) == 0 {
		return before, nil
	}
	done = before
	for i, err := range d.Send(ctx, rest) {
		if err != nil {
			failure = cmp.Or(failure, err)
			continue
		}
		if done == nil {
			done = make(layout.Progress, (len(events)+7)/8)
		}
		done.Set(indexes[i])
	}
	return done, failure
}

func (o *Outbox) setJobWakeups(ctx context.Context, e *Entry) error {
	var writes errgroup.Group
	for _, w := range e.Wakeups {
		writes.Go(func() error {
			err := o.wakeups.Set(ctx, w)
			if err == nil {
				o.wakeups.Announce(ctx, w)
			}
			return err
		})
	}
	for _, w := range e.Unlist {
		writes.Go(func() error { return o.wakeups.Unlist(ctx, w) })
	}
	o.retire(ctx, e)
	return writes.Wait()
}

func (o *Outbox) retire(ctx context.Context, e *Entry) {
	for _, w := range e.Retired {
		o.wakeups.DropLater(ctx, w)
	}
}
