package runtime

import (
	"errors"
	"reflect"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
)

// Packed says that each message of a storage queue, Service Bus or Event Hubs holds up to 10,000
// records, as a JSON array or as lines of JSON. The handler takes one record, and each is then
// a message of its own, with its own receipts, outcome and [BusinessKey].
func Packed() Option {
	suits := func(f manifest.Function) bool {
		return f.Trigger == trigger.Queue || f.Trigger == trigger.ServiceBus || f.Trigger == trigger.EventHub
	}
	return Option{name: "Packed", suits: suits, apply: func(r *registration) error {
		if r.payload.Kind() == reflect.String || r.payload == reflect.TypeFor[[]byte]() {
			return errors.New("runtime.Packed is for records of JSON, but the handler takes a whole message as text or bytes")
		}
		r.Packed = true
		return nil
	}}
}
