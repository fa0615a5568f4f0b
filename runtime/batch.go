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

// OneCommit promises that the handler of a session, a hub or a change feed ends with its one
// commit: after that it may run tail steps, but neither takes another step nor fails. The commits
// of a key's consecutive messages can then share a request, which is many times faster.
//
// For that a handler starts before those ahead of it have been stored, so it must have no effect
// before its commit. A commit, a Once or a read that follows the commit is refused, under a
// test as well, and its message is quarantined.
func OneCommit() Option {
	suits := func(f manifest.Function) bool {
		return f.Trigger == trigger.ServiceBus || f.Trigger == trigger.EventHub || f.Trigger == trigger.Cosmos
	}
	return Option{name: "OneCommit", suits: suits, apply: func(r *registration) error {
		r.Source.OneCommit = true
		return nil
	}}
}
