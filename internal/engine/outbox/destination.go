package outbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
)

// The names of the two backbones that the engine treats specially.
const (
	EventGrid = "eventgrid"
	Native    = "native"
)

const (
	maxEventsPerRequest = 1000
	// After failuresToRest in a row a backbone is left alone for restFor, so
	// that one that hangs holds up neither replies nor the sweep.
	failuresToRest = 3
	restFor        = 2 * time.Second
)

// destination is somewhere that every event goes.
type destination interface {
	// send returns each event's outcome.
	send(ctx context.Context, events []event.Event) []error
	// worthWaitingFor reports whether a reply should wait for send.
	worthWaitingFor() bool
}

// Has reports whether the app has the backbone of that name.
func (o *Outbox) Has(backbone string) bool { return o.destinations[backbone] != nil }

// SendTo sends an event to one backbone, which the app must have. Nothing is stored, so nothing retries it.
func (o *Outbox) SendTo(ctx context.Context, backbone string, ev event.Event) error {
	return errors.Join(o.destinations[backbone].send(ctx, []event.Event{ev})...)
}

// HasDestinations reports whether the app has anywhere to send events.
func (o *Outbox) HasDestinations() bool { return len(o.destinations) > 0 }

// native is the backbone that has no broker: the app's own subscribers, run in process.
type native func(context.Context, []event.Event) []error

func (n native) send(ctx context.Context, events []event.Event) []error { return n(ctx, events) }

// worthWaitingFor lets a reply go ahead of its subscribers.
func (native) worthWaitingFor() bool { return false }

// Retry calls try for a due wake-up, unless every backbone that it awaits is still down. The
// wake-up then stays due, for the next sweep. Reading and moving each one of a growing
// backlog, again and again, would leave the store no time for live work.
func (o *Outbox) Retry(ctx context.Context, w layout.Wakeup, try func()) {
	if w.Awaits == "" || o.clock.TooOld(w.Since) {
		try()
		return
	}
	for name := range strings.FieldsSeq(w.Awaits) {
		b, ok := o.destinations[name].(*backbone)
		if !ok || !b.isDown() {
			try()
			return
		}
		tried := b.probe(ctx, try)
		if tried {
			return
		}
	}
}

// backbone is a destination outside the process. Concurrent relays share its requests.
type backbone struct {
	publisher event.Publisher
	requests  *pace.Batcher[struct{}, event.Event]
	rest      time.Duration
	// probing is held by the one retry that finds out whether the backbone is back.
	probing pace.Slots

	mu sync.Mutex
	// failures counts the failures in a row.
	failures int
	lastErr  error
	failedAt time.Time
}

func newBackbone(publisher event.Publisher, clock pace.Clock, background *pace.Background) *backbone {
	b := &backbone{publisher: publisher, rest: clock.Scaled(restFor), probing: make(pace.Slots, 1)}
	b.requests = &pace.Batcher[struct{}, event.Event]{Background: background, Full: maxEventsPerRequest, Fits: fitsOneRequest, Send: b.request}
	return b
}

func (b *backbone) send(ctx context.Context, events []event.Event) []error {
	err := b.resting()
	if err != nil {
		return slices.Repeat([]error{err}, len(events))
	}
	return b.requests.Submit(ctx, struct{}{}, events...)
}

func (b *backbone) worthWaitingFor() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failures == 0
}

func (b *backbone) isDown() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.failures >= failuresToRest
}

// probe calls try, and reports true, if the backbone has had its rest or is back. While
// it is down one call runs at a time, and those that wait learn from it.
func (b *backbone) probe(ctx context.Context, try func()) bool {
	err := b.probing.Acquire(ctx)
	if err != nil {
		return false
	}
	release := sync.OnceFunc(b.probing.Release)
	defer release()
	if b.resting() != nil {
		return false
	}
	if !b.isDown() {
		release()
	}
	try()
	return true
}

func (b *backbone) resting() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.failures >= failuresToRest && time.Since(b.failedAt) < b.rest {
		return fmt.Errorf("still down: %w", b.lastErr)
	}
	return nil
}

// request publishes the events, and halves a refused request until only the culprits fail.
func (b *backbone) request(ctx context.Context, events []event.Event) []error {
	err := b.resting()
	if err != nil {
		return slices.Repeat([]error{err}, len(events))
	}
	err = b.publisher.Publish(ctx, events)
	refused := errors.Is(err, event.ErrRefused)

	b.mu.Lock()
	b.failures++
	if err == nil || refused {
		b.failures = 0
	}
	b.lastErr = err
	b.failedAt = time.Now()
	b.mu.Unlock()

	half := len(events) / 2
	if refused && half > 0 {
		return append(b.request(ctx, events[:half]), b.request(ctx, events[half:])...)
	}
	return slices.Repeat([]error{err}, len(events))
}

func fitsOneRequest() func(event.Event) bool {
	const envelope = 320 // This allows for the attribute names, the id, the time and the trace parent.
	size := 0
	return func(ev event.Event) bool {
		size += envelope + len(ev.Data) + 2*(len(ev.Type)+len(ev.Subject)+len(ev.DataVersion)+len(ev.Trace.State))
		return size <= event.MaxBytes
	}
}
