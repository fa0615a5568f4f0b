package dispatch

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
)

const (
	// InProcessWidth is how many of one function's handlers run at once, for each
	// source of work that has no host to pace it.
	InProcessWidth = 64
	// subscriberPatience is how long an event waits for a busy subscriber before it is stored for it.
	subscriberPatience = time.Second
)

var errBehind = errors.New("the function is behind")

func subscribersAmong(functions work.Functions) []subscriber {
	var subscribers []subscriber
	for _, fn := range functions.All {
		if fn.Trigger == manifest.Event {
			subscribers = append(subscribers, subscriber{fn, make(pace.Slots, InProcessWidth), make(pace.Slots, InProcessWidth)})
		}
	}
	return subscribers
}

// subscriber is a function with its own capacity, so that a slow one holds up no other.
type subscriber struct {
	fn               *work.Function
	running, storing pace.Slots
}

// Publish is the backbone that has no broker: it runs the app's own subscribers in process.
// It confirms an event once each subscriber has handled it, or has it stored.
func (d *Dispatcher) Publish(ctx context.Context, events []event.Event) []error {
	var wg sync.WaitGroup
	each := make([][]error, len(d.subscribers))
	for i, s := range d.subscribers {
		wg.Go(func() { each[i] = d.sendTo(ctx, s, events) })
	}
	wg.Wait()
	errs := make([]error, len(events))
	for _, theirs := range each {
		for i, err := range theirs {
			errs[i] = errors.Join(errs[i], err)
		}
	}
	return errs
}

// sendTo runs a subscriber's events as it has room. Once one has waited too long,
// that one and the rest are stored, and run as a backlog of the function's own.
func (d *Dispatcher) sendTo(ctx context.Context, s subscriber, events []event.Event) (errs []error) {
	var wg sync.WaitGroup
	defer wg.Wait()
	behind := false
	for i, ev := range events {
		if !s.fn.Filter.Matches(ev.Type, ev.Subject) {
			continue
		}
		if errs == nil {
			errs = make([]error, len(events))
		}
		if !behind {
			patience, cancel := context.WithTimeout(ctx, subscriberPatience)
			behind = s.running.Acquire(patience) != nil
			cancel()
		}
		if !behind {
			wg.Go(func() {
				defer s.running.Release()
				ctx := context.WithoutCancel(ctx)
				call := work.NewCall(d.log)
				errs[i] = d.keepOnError(ctx, call, s.fn, ev, d.deliver(ctx, call, s.fn, ev, s.fn.Decode, nil))
			})
			continue
		}
		err := s.storing.Acquire(ctx)
		if err != nil {
			errs[i] = fmt.Errorf("%s: %w: %w", s.fn.Name, errBehind, err)
			continue
		}
		wg.Go(func() {
			defer s.storing.Release()
			errs[i] = d.keepOnError(ctx, work.NewCall(d.log), s.fn, ev, work.WaitFor(time.Now(), errBehind))
		})
	}
	return errs
}

// keepOnError stores an event whose delivery to a function ended in cause, unless that is nil.
func (d *Dispatcher) keepOnError(ctx context.Context, call work.Call, fn *work.Function, ev event.Event, cause error) error {
	if cause == nil {
		return nil
	}
	if work.OutcomeOf(cause) == work.Failed {
		call.Logger(fn.Name, ev.ID).Error(work.LogFailed, zap.Error(cause))
	}
	raw, err := ev.MarshalJSON()
	if err != nil {
		return err
	}
	return d.tasks.Keep(ctx, call, fn, raw, cause)
}
