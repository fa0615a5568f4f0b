package runtime

import (
	"context"
	"errors"
	"reflect"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/trigger"
)

// OnServiceBus registers a function for a Service Bus queue, such as "orders", or
// for a topic's subscription, such as "orders/subscriptions/billing". Its
// [Connection] is "ServiceBus" by default.
//
// A message is JSON, or any text if T is string, or any bytes if T is []byte. Its
// MessageId is the event's ID, and its identity. One that fails is stored and
// replayed like a dead letter. One that cannot be decoded is quarantined.
// [onceward.MessageOf] gives its properties, session, correlation id and content type.
func OnServiceBus[T any](a *App, name, source string, declared idempotency.Declaration,
	handler func(context.Context, onceward.Event[T]) error, options ...Option,
) {
	onSource(a, name, trigger.ServiceBus, manifest.Source{Connection: "ServiceBus", Path: source}, declared, handler, options)
}

// OnEventHub registers a function for an event hub, such as "readings", or for one
// of its consumer groups, such as "readings/consumergroups/billing". Its
// [Connection] is "EventHubs" by default.
//
// Events are decoded and replayed as for [OnServiceBus], so one that fails is not
// lost and does not block its partition. It holds back only the later events of its
// partition key, which are handled in order. An event's identity is its place in the
// hub, and its Subject is its partition key.
func OnEventHub[T any](a *App, name, source string, declared idempotency.Declaration,
	handler func(context.Context, onceward.Event[T]) error, options ...Option,
) {
	onSource(a, name, trigger.EventHub, manifest.Source{Connection: "EventHubs", Path: source}, declared, handler, options)
}

// OnCosmos registers a function for the change feed of a Cosmos DB container, such
// as "shop/orders" in the database shop. Its [Connection] is "CosmosDB" by default.
//
// Each changed item is one event, whose Subject is the item's id. It is decoded and
// replayed as for [OnServiceBus]. The changes to one item are handled in order.
func OnCosmos[T any](a *App, name, source string, declared idempotency.Declaration,
	handler func(context.Context, onceward.Event[T]) error, options ...Option,
) {
	onSource(a, name, trigger.Cosmos, manifest.Source{Connection: "CosmosDB", Path: source}, declared, handler, options)
}

// Connection names the app setting with which a storage queue, Service Bus, Event Hubs or
// Cosmos DB function connects, or the start of the names of its identity's settings.
func Connection(setting string) Option {
	suits := func(f manifest.Function) bool { return f.Source.Connection != "" || f.Trigger == manifest.Queue }
	return Option{name: "Connection", suits: suits, apply: func(r *registration) error {
		if setting == "" {
			return errors.New("runtime.Connection was given no name")
		}
		r.Source.Connection = setting
		return nil
	}}
}

// Sessions says that a Service Bus function's queue or subscription requires sessions.
// Each session is handled in order. A message that fails holds back the rest of its
// session, and no other, until it has succeeded or a person has discarded it.
func Sessions() Option {
	return Option{name: "Sessions", suits: only(trigger.ServiceBus), apply: func(r *registration) error {
		r.Source.Sessions = true
		return nil
	}}
}

func onSource[T any](a *App, name string, on manifest.Trigger, source manifest.Source, declared idempotency.Declaration,
	handler func(context.Context, onceward.Event[T]) error, options []Option,
) {
	r := messageRegistration(name, on, handler)
	r.Source = source
	r.SureIDs = on == trigger.Cosmos // How the host spells an item's dates depends on host.json, so the data is not compared.
	r.register(a, declared, handler == nil, options)
}

func messageRegistration[T any](name string, on manifest.Trigger, handler func(context.Context, onceward.Event[T]) error) *registration {
	r := newRegistration(name, on, reflect.TypeFor[T]())
	r.Filter.Types = []string{trigger.MessageType(on)}
	if on == manifest.Queue {
		r.Takes = contentOf(r.payload)
	}
	r.Decode = func(ev event.Event) (work.Unit, error) {
		data, err := messageData[T](ev)
		if err != nil {
			return work.Unit{}, err
		}
		typed := onceward.Event[T]{ID: ev.ID, Source: ev.Source, Type: onceward.EventType[T](ev.Type), Subject: ev.Subject, Time: ev.Time, Data: data}
		return workOn(r, data, func(ctx context.Context) error { return handler(ctx, typed) })
	}
	return r
}
