package oncetest

import (
	"slices"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/host/trigger"
)

// Session sets a Service Bus message's session.
func Session(id string) EventOption {
	return EventOption{func(ev *event.Event) { ev.Headers.Session = id }}
}

// PartitionKey sets the partition key of an event in a hub. Items in Cosmos DB need none:
// those with one id are changes to one item.
func PartitionKey(key string) EventOption {
	return EventOption{func(ev *event.Event) { ev.Headers.Key = key }}
}

// Property adds one of a message's properties.
func Property(name, value string) EventOption {
	return EventOption{func(ev *event.Event) {
		if ev.Headers.Properties == nil {
			ev.Headers.Properties = map[string]string{}
		}
		ev.Headers.Properties[name] = value
	}}
}

// CorrelationID sets a message's correlation id.
func CorrelationID(id string) EventOption {
	return EventOption{func(ev *event.Event) { ev.Headers.CorrelationID = id }}
}

// ContentType sets a message's content type.
func ContentType(contentType string) EventOption {
	return EventOption{func(ev *event.Event) { ev.Headers.ContentType = contentType }}
}

// order is a message's place among those whose order its service keeps.
type order struct {
	key    string // empty if the service promises none
	number int    // rises with each message that the scenario sends
}

// orderOf finds a new message's key as the app will.
func (w *World) orderOf(d *delivery) order {
	w.t.Helper()
	on := trigger.Of(d.function)
	read, err := on.Read(d.function, on.Write(d.function, d.Message))
	w.must(err)
	return order{key: read[0].Key, number: w.ids}
}

// keepsAheadOf reports whether the service would never let the later delivery overtake this one. Either may be nil.
func (d *delivery) keepsAheadOf(later *delivery) bool {
	if d == nil || later == nil || d.order.key == "" {
		return false
	}
	return d.function.Name == later.function.Name && d.order.key == later.order.key && d.order.number < later.order.number
}

// heldBack reports whether an earlier message of the delivery's key has yet to be taken. The caller holds w.mu.
func (w *World) heldBack(d *delivery) bool {
	return d.order.key != "" && slices.ContainsFunc(w.queue, func(earlier *delivery) bool { return earlier.keepsAheadOf(d) })
}
