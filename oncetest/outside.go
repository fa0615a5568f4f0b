package oncetest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/storage/codec"
)

const broadcastStep = "broadcast"

var errNoWorld = errors.New("oncetest: the context does not come from a handler under test: pass the handler's own")

// Effect records that the app did something to the outside world. Call it from
// the fake that stands in for, say, an e-mail sender, with the handler's context,
// and return its error. It is a step like any other: [Explore] makes it fail
// before and after it has happened, and counts how often it did.
func Effect(ctx context.Context, name string, data any) error {
	c := placeOf(ctx).call
	if c == nil {
		return errNoWorld
	}
	encoded, err := codec.Marshal(data)
	if err != nil {
		return err
	}
	what := fmt.Sprintf("effect %q", name)
	return c.process.do(ctx, step{what: what, detail: string(encoded), outside: true}, func() error {
		err := ctx.Err()
		if err != nil {
			return err
		}
		c.process.world.noteEffect(ctx, effect{kind: ownEffect, name: name, data: encoded})
		return nil
	})
}

// Effects returns the data of each [Effect] with the name, in the order they happened.
func Effects[T any](w *World, name string) (all []T) {
	w.t.Helper()
	for _, e := range w.effects(ownEffect, name) {
		all = append(all, decode[T](w, e.data))
	}
	return all
}

// Client returns an HTTP client for the app under test. It opens no connection:
// a request that carries a handler's context goes to the [World.Fake] for its host.
func Client() *http.Client { return &http.Client{Transport: transport{}} }

// Fake has handler answer the requests that [Client] makes to host. Each is a step.
//
// A request other than a GET or a HEAD that is answered below 400 counts as an
// outside effect. Those with the same Idempotency-Key header count as one.
func (w *World) Fake(host string, handler http.Handler) {
	w.locked(func() { w.fakes[host] = handler })
}

type transport struct{}

func (transport) RoundTrip(r *http.Request) (*http.Response, error) {
	body, received, err := repeatable(r)
	if err != nil {
		return nil, err
	}
	ctx := r.Context()
	c := placeOf(ctx).call
	if c == nil {
		return nil, errNoWorld
	}
	w := c.process.world
	name := r.Method + " " + r.URL.Host
	return fetch(ctx, c.process, step{what: name, detail: r.URL.Path, on: r.URL.Host, outside: true}, func() (*http.Response, error) {
		var fake http.Handler
		w.locked(func() { fake = w.fakes[r.URL.Host] })
		if fake == nil {
			return nil, fmt.Errorf("oncetest: nothing answers for %s: call World.Fake", r.URL.Host)
		}
		err := ctx.Err()
		if err != nil {
			return nil, err
		}
		answer := httptest.NewRecorder()
		fake.ServeHTTP(answer, received())
		if !isRead(r) && answer.Code < http.StatusBadRequest {
			w.noteEffect(ctx, effect{kind: request, name: name, id: r.Header.Get(idempotencyKey), subject: r.URL.RequestURI(), data: body})
		}
		err = ctx.Err()
		if err != nil {
			return nil, err // the fake was too slow
		}
		response := answer.Result()
		response.Request = r
		return response, nil
	})
}

// outlet is Event Grid's topic and Web PubSub, as one process reaches them.
type outlet struct{ *process }

func (o outlet) Publish(ctx context.Context, events []event.Event) error {
	return o.do(ctx, step{what: "publish " + events[0].Type}, func() error {
		for _, ev := range events {
			if ev.Type != manifest.JobDueType {
				o.world.noteEffect(ctx, effect{kind: published, name: ev.Type, id: ev.ID, subject: ev.Subject, data: ev.Data, event: ev})
			}
			o.world.route(ev)
		}
		return nil
	})
}

func (o outlet) Broadcast(ctx context.Context, group string, message []byte) error {
	return o.do(ctx, step{what: broadcastStep, detail: group}, func() error {
		o.world.noteEffect(ctx, effect{kind: broadcast, subject: group, data: message})
		return nil
	})
}

// Published returns the events of a type that the app has published, in order.
// One that was sent again, with the same id, appears once.
func Published[T any](w *World, eventType onceward.EventType[T]) (all []onceward.Event[T]) {
	w.t.Helper()
	for _, e := range w.effects(published, string(eventType)) {
		ev := e.event
		all = append(all, onceward.Event[T]{
			ID: ev.ID, Source: ev.Source, Type: eventType, Subject: ev.Subject,
			Time: ev.Time, DataVersion: ev.DataVersion, Data: decode[T](w, ev.Data),
		})
	}
	return all
}

// Broadcasts returns the messages that the app has broadcast to a group, in order.
func Broadcasts[T any](w *World, group string) (all []T) {
	w.t.Helper()
	for _, e := range w.effects(broadcast, "") {
		if e.subject == group {
			all = append(all, decode[T](w, e.data))
		}
	}
	return all
}

func (w *World) effects(of kind, name string) (all []effect) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, e := range w.ledger.effects {
		if e.kind == of && strings.EqualFold(e.name, name) {
			all = append(all, e)
		}
	}
	return all
}
