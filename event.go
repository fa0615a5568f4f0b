package onceward

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/workflow"
	"github.com/onceward/onceward/internal/storage/codec"
)

// Event is a delivered event, from either of Event Grid's schemas.
type Event[T any] struct {
	ID          string
	Source      string // "topic" in the Event Grid schema
	Type        EventType[T]
	Subject     string
	Time        time.Time // as its publisher gave it; zero if it gave none
	DataVersion string    // as it was published, even if Data has been upcast
	Data        T
}

// EventType is an event's type name, tied to the Go type of its data. Declare it
// as a constant beside the feature that publishes it.
//
// If T has a method Validate() error, data that fails it is neither published
// nor handled: the commit fails, or the delivery is quarantined.
//
// If T has a method DataVersion() string, which returns a constant, its events are
// published with that version. A function that takes T quarantines an event of any
// other, unless runtime.Upcast says how to read it. If T has none, it takes every version.
type EventType[T any] string

// Publish stages an event of up to 1 MB. It is stored in the commit's own batch,
// so it is sent if and only if the commit succeeds, whatever happens to the
// process. It may be sent more than once, always with the same id.
func (t EventType[T]) Publish(tx *Tx, data T, options ...PublishOption) {
	err := codec.Validate(&data)
	if err != nil {
		tx.run.Fail(fmt.Errorf("publish %q: %w", t, err))
		return
	}
	ev := event.Event{Type: string(t), DataVersion: codec.VersionOf(&data)}
	for _, option := range options {
		option.apply(&ev)
	}
	tx.run.Publish(ev, &data)
}

// Emit publishes one event from a handler that has no rows to change. It is a
// [Commit] in a partition that Onceward chooses, so a redelivery publishes nothing
// more. The name must be the same on every delivery, and be used once in an invocation.
func (t EventType[T]) Emit(ctx context.Context, name string, data T, options ...PublishOption) error {
	scope, err := invocation.Of(ctx)
	if err != nil {
		return err
	}
	_, err = workflow.Commit(ctx, scope.Home(), workflow.Named{Name: name}, func(tx *commit.Tx) ([]byte, error) {
		t.Publish(&Tx{tx}, data, options...)
		return nil, nil
	})
	return err
}

// PublishOption sets an attribute of a published event.
type PublishOption struct {
	apply func(*event.Event)
}

// Subject sets the event's subject, on which subscriptions can filter.
func Subject(subject string) PublishOption {
	return PublishOption{func(ev *event.Event) { ev.Subject = subject }}
}

// DataVersion sets the version of the data's shape, in place of the one that its type states.
func DataVersion(version string) PublishOption {
	return PublishOption{func(ev *event.Event) { ev.DataVersion = version }}
}
