package oncetest

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/storage/codec"
)

// firstRetry is how long a sender waits before it first tries again.
var firstRetry = manifest.RedeliveryWait(1)

// delivery is an event or a queue message on its way to one function.
type delivery struct {
	function manifest.Function
	trigger.Message
	order order
	due   time.Time
	sent  bool // the scenario sent it, and not the app
}

// EventOption sets an attribute of an event that a test sends.
type EventOption struct{ apply func(*event.Event) }

// ID sets the event's id, which is otherwise new. Send one id twice for a redelivery.
func ID(id string) EventOption { return EventOption{func(ev *event.Event) { ev.ID = id }} }

// Subject sets the event's subject.
func Subject(subject string) EventOption {
	return EventOption{func(ev *event.Event) { ev.Subject = subject }}
}

// Time sets the time that the publisher claims, which is otherwise now.
func Time(at time.Time) EventOption { return EventOption{func(ev *event.Event) { ev.Time = at }} }

// DataVersion sets the version of the data's shape.
func DataVersion(version string) EventOption {
	return EventOption{func(ev *event.Event) { ev.DataVersion = version }}
}

// Send publishes an event to every function whose filter it matches. If there is
// none, the test fails. A delivery that fails is tried again as the clock moves,
// on Event Grid's schedule, and in the end becomes a dead letter, which is replayed.
func Send[T any](w *World, eventType onceward.EventType[T], data T, options ...EventOption) {
	w.t.Helper()
	encoded, err := codec.Marshal(&data)
	w.must(err)
	ev := event.Event{ID: w.newID(), Source: "/oncetest", Type: string(eventType), Time: now(), DataVersion: codec.VersionOf(&data), Data: encoded}
	for _, option := range options {
		option.apply(&ev)
	}
	raw, err := ev.MarshalJSON()
	w.must(err)
	w.SendRaw(string(raw))
}

// SendRaw is [Send] for one event as JSON, in either of Event Grid's schemas.
func (w *World) SendRaw(eventJSON string) {
	w.t.Helper()
	ev, err := event.Parse([]byte(eventJSON))
	w.must(err)
	w.find(fmt.Sprintf("takes events of type %q", ev.Type), func(fn manifest.Function) bool { return !fn.BuiltIn && fn.Filter.MatchesType(ev.Type) })
	w.send(w.matching(ev, []byte(eventJSON))...)
}

// Deliver hands any JSON to one function as if it were an event, past the filter.
func (w *World) Deliver(function, eventJSON string) {
	w.t.Helper()
	fn := w.find(fmt.Sprintf("takes events and is named %q", function), func(fn manifest.Function) bool {
		return fn.Name == function && len(fn.Filter.Types) > 0
	})
	w.send(&delivery{function: fn, Message: trigger.Message{Body: []byte(eventJSON)}})
}

// Enqueue sends a message to a storage queue, a Service Bus queue or topic, an event
// hub, or a Cosmos DB container, and so to every function that reads it. A string or a
// []byte goes as it is, and anything else as JSON. Send one [ID] twice for a redelivery.
// Messages of one [Session], one [PartitionKey] or one item keep their order.
func (w *World) Enqueue(name string, message any, options ...EventOption) {
	w.t.Helper()
	about := event.Event{ID: w.newID(), Time: now()}
	body := w.encode(message)
	for _, option := range options {
		option.apply(&about)
	}
	readers, err := trigger.Readers(w.functions, name, body)
	w.must(err)
	first, _ := w.enqueued.LoadOrStore(about.ID, about.Time) // some identities include the time
	var deliveries []*delivery
	for _, fn := range readers {
		d := &delivery{function: fn, Message: trigger.Message{ID: about.ID, Subject: about.Subject, Headers: about.Headers, Time: first.(time.Time), Body: body}}
		d.order = w.orderOf(d)
		deliveries = append(deliveries, d)
	}
	w.send(deliveries...)
}

// send is the action that hands the scenario's own event or message to the app.
func (w *World) send(deliveries ...*delivery) {
	w.t.Helper()
	w.act(func() {
		for _, d := range deliveries {
			d.sent = true
			w.push(d)
		}
	})
}

// Poisoned returns the messages that the host has given up on and moved to a queue's
// poison queue, from which they are quarantined. That takes a long outage of the store.
func (w *World) Poisoned(queue string) []string { return slices.Clone(w.poison[queue]) }

// Tick runs a timer function now. Moving the clock does not, but it does retry a tick that failed.
func (w *World) Tick(function string) {
	w.t.Helper()
	fn := w.find(fmt.Sprintf("is a timer named %q", function), func(fn manifest.Function) bool {
		return fn.Name == function && fn.Trigger == manifest.Timer
	})
	w.act(func() {
		e := errandTo(fn.Name, trigger.Of(fn).Write(fn))
		retry := trigger.Of(fn).Retry(fn)
		e.once = retry.Spent(1)
		c := w.invoke(e)
		if w.spoilt(c) {
			w.retryAfter(firstRetry, "the tick was tried again")
			c = w.invoke(e)
		}
		if !c.succeeded() && !e.once {
			w.push(&delivery{function: fn, Message: trigger.Message{Deliveries: 1}, due: time.Now().Add(retry.Wait(1))})
		}
	})
}

func (w *World) find(description string, matches func(manifest.Function) bool) manifest.Function {
	w.t.Helper()
	i := slices.IndexFunc(w.functions, matches)
	if i < 0 {
		w.t.Fatalf("oncetest: the app has no function that %s", description)
	}
	return w.functions[i]
}

// encode returns text as it is, and anything else as JSON.
func (w *World) encode(value any) []byte {
	w.t.Helper()
	switch value := value.(type) {
	case nil:
		return nil
	case string:
		return []byte(value)
	case []byte:
		return value
	}
	encoded, err := codec.Marshal(value)
	w.must(err)
	return encoded
}

func now() time.Time { return time.Now().UTC() }

func (w *World) newID() string {
	w.ids++
	return "oncetest-" + strconv.Itoa(w.ids)
}

func errandTo(function string, body []byte) errand {
	return errand{function: function, request: func() *http.Request {
		r, _ := http.NewRequestWithContext(context.Background(), http.MethodPost, "/"+function, bytes.NewReader(body)) // a function's name is a valid path
		return r
	}}
}

func (w *World) route(ev event.Event) {
	raw, err := ev.MarshalJSON()
	if err != nil {
		panic(err) // its data has been encoded once already
	}
	for _, d := range w.matching(ev, raw) {
		w.push(d)
	}
}

// matching returns a delivery for each function whose filter matches an event.
func (w *World) matching(ev event.Event, raw []byte) (all []*delivery) {
	for _, fn := range w.functions {
		if fn.Filter.Matches(ev.Type, ev.Subject) {
			all = append(all, &delivery{function: fn, Message: trigger.Message{Body: raw}})
		}
	}
	return all
}

func (w *World) push(d *delivery) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if d.Deliveries == 0 {
		d.Time = cmp.Or(d.Time, time.Now())
		d.due = time.Now()
	}
	// An Unsafe function makes no promise about duplicates, so it gets none that a fault has caused.
	if d.Deliveries == 0 && declaration.Kind(d.function.Declaration) == declaration.Unsafe {
		key := d.function.Name + d.ID + string(d.Body)
		if w.ledger.sentUnsafe[key] && w.recovering {
			return
		}
		w.ledger.sentUnsafe[key] = true
	}
	w.queue = append(w.queue, d)
}

// pop takes the next delivery that is due. If there is none, it returns when one will be.
func (w *World) pop() (_ *delivery, next time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	order := slices.All(w.queue)
	if w.plan.reverseDeliveries {
		order = slices.Backward(w.queue)
	}
	for i, d := range order {
		if w.heldBack(d) {
			continue
		}
		if !d.due.After(time.Now()) {
			w.queue = slices.Delete(w.queue, i, i+1)
			return d, time.Time{}
		}
		next = earlier(next, d.due)
	}
	return nil, next
}

// errand returns the host's call for the delivery's current attempt.
func (d *delivery) errand() errand {
	e := errandTo(d.function.Name, trigger.Of(d.function).Write(d.function, d.Message))
	e.delivery = d
	e.sent = d.sent
	return e
}

// deliver makes one attempt, and does with a failure what Event Grid or the host would.
func (w *World) deliver(d *delivery) {
	w.t.Helper()
	on := trigger.Of(d.function)
	try := func() *call {
		d.Deliveries++
		return w.invoke(d.errand())
	}
	c := try()
	if w.spoilt(c) {
		if d.function.Trigger == manifest.Job {
			w.retryAfter(firstRetry, "")
		} else {
			w.retryAfter(firstRetry, "redelivered")
		}
		c = try()
		d.Deliveries-- // a fault costs no attempt
	}
	retry := on.Retry(d.function)
	switch {
	case c.succeeded():
	case !retry.Spent(d.Deliveries):
		d.due = time.Now().Add(retry.Wait(d.Deliveries))
		w.push(d)
	case on.Read == nil: // a tick is given up
	case !on.EventGrid:
		w.poison[d.function.Queue] = append(w.poison[d.function.Queue], string(d.Body))
		read, err := on.Read(d.function, on.Write(d.function, d.Message))
		w.must(err)
		w.must(w.office.Tasks.Quarantine(context.Background(), w.office.NewCall(), d.function.Name, read[0].Event, errors.New("its deliveries ran out")))
	default:
		letter := task.DeadLetter{Function: d.function.Name, Event: d.Body, Published: d.Time, Reason: "MaxDeliveryAttemptsExceeded"}
		letter.Diagnostics = map[string]string{layout.DeliveriesField: strconv.Itoa(d.Deliveries)}
		_, _, err := w.office.Tasks.Ingest(context.Background(), w.office.NewCall(), letter)
		w.must(err)
	}
}

func (c *call) succeeded() bool {
	return c.answer != nil && c.answer.Code < http.StatusInternalServerError
}

// spoilt reports whether the run's fault made a call fail.
func (w *World) spoilt(c *call) bool {
	return c.answer == nil || w.struck != nil && w.struck.call == c && !c.succeeded()
}
