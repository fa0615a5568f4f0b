// Package localgrid is a stand-in for an Event Grid custom topic with push
// subscriptions. It takes what Azure takes, delivers at least once, retries on
// Azure's schedule and writes dead letters in Azure's layout.
//
// Waiting events live in a file, so memory does not grow with the backlog.
package localgrid

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
)

// Topic is the topic's resource id, which events in the Event Grid schema carry.
const Topic = "/subscriptions/00000000-0000-0000-0000-000000000000/resourceGroups/local/providers/Microsoft.EventGrid/topics/onceward"

// Options configure a Grid. Every field is optional.
type Options struct {
	// Path is the file that holds waiting events, synced before a publish is
	// answered. Without one nothing is synced and nothing outlives the Grid.
	Path string
	// DeadLetters receives the events that could not be delivered. Without it
	// they are dropped, as they are on Azure.
	DeadLetters blobs.Store
	// TimeScale divides the waits between attempts.
	TimeScale float64
	// MaxAttempts and TimeToLive default to the policy in package manifest.
	MaxAttempts int
	TimeToLive  time.Duration
	// Concurrency bounds each subscription's deliveries in flight. The default is 32.
	Concurrency int
	// Transport carries deliveries.
	Transport http.RoundTripper
	// Logf is told of retries, dead letters and the Grid's own trouble.
	Logf func(format string, args ...any)
}

// Subscription says which events go where. It has Endpoints or Receive.
type Subscription struct {
	Name      string
	Formerly  []string        // events that wait under these names move to this one
	Filter    manifest.Filter // no types means every type
	Except    []string        // subject prefixes that it leaves out
	Guest     manifest.Guest  // whose container takes its dead letters
	BatchSize int             // above zero, up to this many events share a delivery
	Internal  bool            // it takes only events that Onceward or Azure sends to Onceward

	Endpoints []string                                              // webhook URLs, taken in turn
	Receive   func(ctx context.Context, events []event.Event) error // called concurrently; an error is a 500
}

// Subscriptions returns one subscription for each function that Event Grid
// triggers, delivering to the Functions hosts at the base URLs.
func Subscriptions(m manifest.Manifest, hosts ...string) []Subscription {
	return SubscriptionsOf("", m, hosts...)
}

// SubscriptionsOf is Subscriptions for an app that may be a guest on the topic.
func SubscriptionsOf(guest manifest.Guest, m manifest.Manifest, hosts ...string) []Subscription {
	var subs []Subscription
	for _, f := range m.Functions {
		if !trigger.Of(f).EventGrid {
			continue
		}
		s := Subscription{Name: guest.Subscription(f.Name), Guest: guest, BatchSize: f.BatchSize}
		s.Internal = f.BuiltIn || f.Trigger == manifest.Job
		s.Filter, s.Except = guest.Filter(f)
		for _, name := range f.Formerly {
			s.Formerly = append(s.Formerly, guest.Subscription(name))
		}
		for _, host := range hosts {
			s.Endpoints = append(s.Endpoints, host+"/runtime/webhooks/eventgrid?functionName="+url.QueryEscape(f.Name))
		}
		subs = append(subs, s)
	}
	return subs
}

// Matches reports whether the subscription takes an event.
func (s *Subscription) Matches(eventType, subject string) bool {
	starts := func(prefix string) bool { return manifest.Filter{SubjectPrefix: prefix}.MatchesSubject(subject) }
	return (len(s.Filter.Types) == 0 || s.Filter.MatchesType(eventType)) && s.Filter.MatchesSubject(subject) && !slices.ContainsFunc(s.Except, starts)
}

// Stats counts what a Grid has done since it was opened. All but Accepted
// count an event once for each subscription that it matched.
type Stats struct {
	Accepted, Delivered, Retried, DeadLettered int64
}

// Grid is one topic. It is an http.Handler for the publish API, and an event.Publisher.
type Grid struct {
	opts   Options
	queue  *queue
	opened time.Time

	requests chan request
	results  chan result
	stop     context.CancelFunc
	stopped  <-chan struct{}
	running  sync.WaitGroup
	paused   atomic.Bool

	pending, accepted, delivered, retried, deadLettered atomic.Int64
}

// ErrClosed reports that the Grid has been closed.
var ErrClosed = errors.New("the local Event Grid is closed")

// Open starts a Grid with no subscriptions.
func Open(opts Options) (*Grid, error) {
	opts.TimeScale = cmp.Or(opts.TimeScale, 1)
	opts.MaxAttempts = cmp.Or(opts.MaxAttempts, manifest.MaxDeliveryAttempts)
	opts.TimeToLive = cmp.Or(opts.TimeToLive, manifest.EventTimeToLive)
	opts.Concurrency = cmp.Or(opts.Concurrency, 32)
	if opts.Transport == nil {
		opts.Transport = &http.Transport{MaxIdleConnsPerHost: 8 * opts.Concurrency, DisableCompression: true}
	}
	if opts.Logf == nil {
		opts.Logf = func(string, ...any) {}
	}
	q, err := openQueue(opts.Path)
	if err != nil {
		return nil, fmt.Errorf("open the local Event Grid's queue %s: %w", opts.Path, err)
	}
	ctx, stop := context.WithCancel(context.Background())
	g := &Grid{
		opts: opts, queue: q, opened: time.Now(), stop: stop, stopped: ctx.Done(),
		requests: make(chan request), results: make(chan result, 256),
	}
	g.running.Go(func() { (&scheduler{Grid: g}).run(ctx) })
	return g, nil
}

// Close stops delivering. Deliveries in flight are made again after the next Open.
func (g *Grid) Close() error {
	g.stop()
	g.running.Wait()
	(&http.Client{Transport: g.opts.Transport}).CloseIdleConnections()
	return g.queue.close()
}

// Subscribe replaces the set of subscriptions. Events that wait for one that is
// left out are kept, and are delivered if it returns.
func (g *Grid) Subscribe(ctx context.Context, subs ...Subscription) error {
	for _, s := range subs {
		if s.Name == "" || (s.Receive == nil) == (len(s.Endpoints) == 0) {
			return fmt.Errorf("subscription %q needs a name, and either Endpoints or Receive", s.Name)
		}
	}
	return g.ask(ctx, request{subscribe: true, subscriptions: subs})
}

// Publish accepts events as the publish API accepts CloudEvents.
func (g *Grid) Publish(ctx context.Context, events []event.Event) error {
	messages := make([]message, len(events))
	for i, e := range events {
		raw, err := e.MarshalJSON()
		if err == nil {
			messages[i], err = readEvent(raw, cloudEvents)
		}
		if err != nil {
			return fmt.Errorf("%w: event %q: %w", event.ErrRefused, e.ID, err)
		}
	}
	return g.ask(ctx, request{messages: messages})
}

// StopDelivering starts no further deliveries. Publishes are still accepted,
// and wait for the next Open.
func (g *Grid) StopDelivering() { g.paused.Store(true) }

// Pending is the number of deliveries that are waiting, in flight or due for a retry.
func (g *Grid) Pending() int { return int(g.pending.Load()) }

// Stats returns the counts so far.
func (g *Grid) Stats() Stats {
	return Stats{g.accepted.Load(), g.delivered.Load(), g.retried.Load(), g.deadLettered.Load()}
}

func (g *Grid) ask(ctx context.Context, r request) error {
	r.reply = make(chan error, 1)
	select {
	case g.requests <- r:
		return <-r.reply
	case <-g.stopped:
		return ErrClosed
	case <-ctx.Done():
		return ctx.Err()
	}
}

// now never runs backwards, which the queue's order depends on.
func (g *Grid) now() time.Time { return g.opened.Add(time.Since(g.opened)) }
