package simulation

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
)

// publisher is a process's connection to the topic.
type publisher struct{ p *process }

func (to publisher) Publish(ctx context.Context, events []event.Event) error {
	p, w := to.p, to.p.w
	if !p.awake() {
		return errDead
	}
	err := sleep(ctx, w.latency)
	if err != nil {
		return err
	}
	d := w.luck.roll("publish")
	refused := func() bool { return w.stormy() && d.chance(w.odds.refusal) }
	if w.now() < w.forecast().topicDownUntil || refused() {
		p.tell("FAILS to publish %v", eventsText(events))
		return errUnavailable
	}
	p.tell("publishes %v", eventsText(events))
	for _, ev := range events {
		if ev.Type == manifest.JobDueType {
			ev.Data = []byte(p.skew.text(string(ev.Data)))
		}
		w.fanOut(ev)
	}
	p.risk(d)
	if !p.awake() || refused() {
		return errUnavailable
	}
	return nil
}

// send has someone outside the app publish an event, after a wait.
func send[T any](w *world, wait time.Duration, eventType onceward.EventType[T], id string, data T) {
	ev := event.Event{ID: id, Source: "/outside", Type: string(eventType), Data: encode(data)}
	w.after(wait, func() {
		w.story.tell("", "someone publishes %v", eventsText{ev})
		w.fanOut(ev)
	})
}

func encode(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return text
}

func subscribes(fn manifest.Function) bool {
	return fn.Trigger == manifest.Event || fn.Trigger == manifest.Job
}

// fanOut delivers an event to each function that subscribes to it.
func (w *world) fanOut(ev event.Event) {
	for _, fn := range w.app.Functions {
		if subscribes(fn) && fn.Filter.Matches(ev.Type, ev.Subject) {
			w.deliver(fn, trigger.Message{ID: ev.ID, Body: encode(ev)})
		}
	}
}

// deliver gives a message to a function at least once, and perhaps late and out of order.
func (w *world) deliver(fn manifest.Function, m trigger.Message) {
	for again := true; again; {
		d := w.luck.roll("deliver " + fn.Name)
		wait := d.upTo(2 * w.latency)
		if w.stormy() && d.chance(w.odds.delay) {
			wait = d.upTo(time.Second, 20*time.Second, 3*time.Minute)
			w.disturb(wait)
		}
		again = w.stormy() && d.chance(w.odds.duplicate)
		w.after(wait, func() { w.deliverUntilTaken(d, fn, m) })
	}
}

// redeliveryWaits are Event Grid's first three.
var redeliveryWaits = []time.Duration{10 * time.Second, 30 * time.Second, time.Minute}

func (w *world) deliverUntilTaken(d dice, fn manifest.Function, m trigger.Message) {
	for !w.isOver() {
		m.Deliveries++
		taken := w.invoke(d, fn.Name, trigger.Of(fn).Write(fn, m), 30*time.Second)
		if taken {
			w.story.tell("", "%s acknowledges %s", fn.Name, m.ID)
			return
		}
		w.story.tell("", "%s does not acknowledge %s", fn.Name, m.ID)
		if subscribes(fn) && fn.Name != manifest.DeadLettersFunction && d.chance(w.odds.deadLetter) {
			w.deadLetter(fn, m)
			return
		}
		time.Sleep(redeliveryWaits[min(m.Deliveries, len(redeliveryWaits))-1])
	}
}

// function returns the description of one of the app's functions.
func (w *world) function(name string) manifest.Function {
	fn, found := w.app.Find(name)
	if !found {
		panic("the app has no function " + name)
	}
	return fn
}
