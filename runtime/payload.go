package runtime

import (
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/storage/codec"
)

// messageData decodes the body of the message that an event carries.
func messageData[T any](ev event.Event) (data T, _ error) {
	body, err := trigger.Body(ev)
	if err != nil {
		return data, err
	}
	return codec.Message[T](body)
}

// eventData decodes the data of an event or a job.
func eventData[T any](ev event.Event) (T, error) {
	if ev.Binary != nil {
		return codec.Binary[T](ev.Binary, ev.Data)
	}
	return codec.Payload[T](ev.Data)
}
