package runtime

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
)

// Option adjusts one function. One that does not suit the function's trigger stops the app at start.
type Option struct {
	name string
	// suits is nil if the option suits any function.
	suits func(manifest.Function) bool
	// payload is nil if the option suits any payload.
	payload reflect.Type
	apply   func(*registration) error
}

func (o Option) applyTo(r *registration) error {
	switch {
	case o.apply == nil:
		return errors.New("an option is the zero value")
	case o.suits != nil && !o.suits(r.described()):
		return fmt.Errorf("runtime.%s does not apply to %s functions: remove it", o.name, r.Trigger)
	case o.payload != nil && o.payload != r.payload:
		return wrongPayload(o.name, o.payload, r.payload)
	}
	return o.apply(r)
}

func wrongPayload(option string, given, taken reflect.Type) error {
	return fmt.Errorf("runtime.%s is for data of type %s, but the handler takes %s", option, given, taken)
}

// only suits the functions of one trigger. That of manifest.Job also serves workflows and backfills.
func only(t manifest.Trigger) func(manifest.Function) bool {
	return func(f manifest.Function) bool { return f.Trigger == t }
}

// takesMessages reports whether the function is given events or messages that someone has sent.
func takesMessages(f manifest.Function) bool { return trigger.Storable(f) && f.Trigger != manifest.Job }

// Also subscribes an event function to further types with the same data.
func Also[T any](types ...onceward.EventType[T]) Option {
	return Option{name: "Also", suits: only(manifest.Event), payload: reflect.TypeFor[T](), apply: func(r *registration) error {
		for _, t := range types {
			r.Filter.Types = append(r.Filter.Types, string(t))
		}
		return nil
	}}
}

// Subject limits an event function to subjects with a prefix and a suffix, either
// of which may be empty. As in Event Grid, letter case is ignored.
func Subject(prefix, suffix string) Option {
	return Option{name: "Subject", suits: only(manifest.Event), apply: func(r *registration) error {
		r.Filter.SubjectPrefix = prefix
		r.Filter.SubjectSuffix = suffix
		return nil
	}}
}

// Batch has Event Grid deliver up to size events in one invocation. Each is still
// handled alone, but if one fails all are delivered again.
//
// Service Bus and Event Hubs deliver batches unasked, of a size that host.json sets.
// For them Batch(1) has each message delivered by itself.
func Batch(size int) Option {
	suits := func(f manifest.Function) bool {
		return f.Trigger == manifest.Event || f.Trigger == trigger.ServiceBus || f.Trigger == trigger.EventHub
	}
	return Option{name: "Batch", suits: suits, apply: func(r *registration) error {
		r.BatchSize = size
		return nil
	}}
}

// BusinessKey identifies an event or a message by a key in its data, in
// place of its id, for publishers that send one fact under several ids. The first
// with a key is handled, and later ones are duplicates, whatever data they hold.
// Each event type has keys of its own. An empty key is quarantined.
func BusinessKey[T any](key func(data T) string) Option {
	return Option{name: "BusinessKey", suits: takesMessages, payload: reflect.TypeFor[T](), apply: func(r *registration) error {
		r.businessKey = key
		if key == nil {
			return errors.New("runtime.BusinessKey was given nil")
		}
		return nil
	}}
}

// Timeout sets the invocation's deadline, in place of 25 seconds. Event Grid waits
// 30 seconds before it delivers again, and the host's functionTimeout must be longer.
func Timeout(d time.Duration) Option {
	return Option{name: "Timeout", apply: func(r *registration) error {
		r.TimeoutSeconds = d.Seconds()
		if d < time.Millisecond {
			return fmt.Errorf("a timeout of %s is under the limit of 1ms: write it with a unit, as in 10*time.Second", d)
		}
		return nil
	}}
}

// MaxAttempts sets how often a job, or the replay of an event, is tried before it
// is quarantined, in place of 8. The waits grow from 10 seconds to an hour.
func MaxAttempts(n int) Option {
	return Option{name: "MaxAttempts", suits: trigger.Storable, apply: func(r *registration) error {
		r.MaxAttempts = n
		if n < 1 {
			return fmt.Errorf("runtime.MaxAttempts(%d) must be at least 1", n)
		}
		return nil
	}}
}

// Formerly lists a function's earlier names, the oldest first, so that a rename
// keeps its receipts, jobs and dead letters. Stored keys derive from the oldest,
// so never remove it. A function that looks renamed without it is held; see [App.Retire].
func Formerly(names ...string) Option {
	return Option{name: "Formerly", apply: func(r *registration) error {
		r.Formerly = append(r.Formerly, names...)
		if slices.Contains(names, "") {
			return errors.New("a former name is empty")
		}
		return nil
	}}
}

// AnyAge runs an event whatever time it carries. Without it, an event whose time is
// older than its receipts would be is quarantined. Use it for a publisher whose
// times do not say when it sent the event.
func AnyAge() Option {
	return Option{name: "AnyAge", suits: takesMessages, apply: func(r *registration) error {
		r.AnyAge = true
		return nil
	}}
}

// Anonymous lets an HTTP function be called without a function key.
func Anonymous() Option {
	return Option{name: "Anonymous", suits: only(manifest.HTTP), apply: func(r *registration) error {
		r.Anonymous = true
		return nil
	}}
}
