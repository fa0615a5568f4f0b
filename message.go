package onceward

import (
	"cmp"
	"context"
	"maps"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/invocation"
)

// Message is what a queue, a topic, a hub or a container says about a message, beside
// its body. A field is empty if the service has no such thing, or the sender gave none.
type Message struct {
	ID      string    // the id that its service knows it by, or its place in a hub or a change feed
	Source  string    // the kind of service and the name in it, such as "/servicebus/orders"
	Subject string    // as in [Event]
	Time    time.Time // when the service accepted it

	// Key names the messages among which this one keeps its place: its session, its partition key,
	// its IoT Hub device or its item's _rid. It is empty if the source promises no order.
	Key           string
	Session       string
	CorrelationID string
	ContentType   string

	// Properties are the sender's own, with any that is not text as JSON. An IoT Hub's
	// are here too, such as "iothub-connection-device-id".
	Properties map[string]string
}

// MessageOf describes the message that a handler of a storage queue, Service Bus, Event Hubs
// or Cosmos DB is running for. A replay gets the same. Anywhere else it returns the zero Message.
func MessageOf(ctx context.Context) Message {
	s, err := invocation.Of(ctx)
	if err != nil || s.Invocation().Job() != nil || s.Invocation().Function().Trigger == manifest.Event {
		return Message{}
	}
	ev := s.Invocation().Event()
	return Message{
		ID:            cmp.Or(ev.Headers.MessageID, ev.ID),
		Source:        ev.Source,
		Subject:       ev.Subject,
		Time:          ev.Time,
		Key:           ev.Headers.Key,
		Session:       ev.Headers.Session,
		CorrelationID: ev.Headers.CorrelationID,
		ContentType:   ev.Headers.ContentType,
		Properties:    maps.Clone(ev.Headers.Properties),
	}
}
