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
