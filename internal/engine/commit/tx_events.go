package commit

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
)

const (
	// maxEventBytes leaves room for the array around an event, and for the
	// other schema's longer names.
	maxEventBytes = event.MaxBytes - 256

	broadcastTimeout = 3 * time.Second
)

type broadcast struct {
	group   string
	message []byte
}

// Publish stages an event. The caller gives its type, subject and data version.
func (tx *Tx) Publish(ev event.Event, data any) {
	err := tx.publish(ev, data)
	if err != nil {
		tx.Fail(fmt.Errorf("publish %q: %w", ev.Type, err))
	}
}

func (tx *Tx) publish(ev event.Event, data any) (err error) {
	tx.live()
	if !tx.commit.committer.outbox.HasDestinations() {
		return errors.New("the app has nowhere to send events: set ONCEWARD_TOPIC_ENDPOINT, or ONCEWARD_BACKBONE=native")
	}
	if ev.Type == "" {
		return errors.New("the event type is empty")
	}
	ev.Data, err = codec.MarshalEvent(data)
	if err != nil {
		return err
	}
	ev.ID = tx.newID("event", tx.outbox.Events())
	ev.Source = work.Source
	ev.Time = time.Now().UTC()
	ev.Trace = tx.commit.inv.Onward(tx.ctx)
	encoded, err := ev.MarshalJSON()
	if err != nil {
		return err
	}
	if len(encoded) > maxEventBytes {
		return fmt.Errorf("the event is %d bytes, over the limit of %d (Event Grid's 1 MB)", len(encoded), maxEventBytes)
	}
	tx.outbox.AddEvent(ev, encoded)
	tx.links.add(layout.Link{Act: layout.Published, ID: ev.ID, Type: ev.Type})
	return nil
}

// newID names the nth event or job of the commit.
func (tx *Tx) newID(what string, n int) string {
	return layout.MadeID(tx.commit.key, tx.commit.partition, what, n)
}

// Broadcast stages a live message.
func (tx *Tx) Broadcast(group string, message any) {
	encoded, err := codec.Marshal(message)
	if err != nil {
		tx.Fail(fmt.Errorf("broadcast to %q: %w", group, err))
		return
	}
	tx.live()
	tx.broadcasts = append(tx.broadcasts, broadcast{group, encoded})
}

func (tx *Tx) sendBroadcasts(tail invocation.Tail) {
	broadcaster := tx.commit.committer.broadcaster
	if broadcaster == nil {
		return
	}
	for _, b := range tx.broadcasts {
		tail.Do("broadcast", "connected clients miss one live update", func(ctx context.Context) error {
			ctx, cancel := context.WithTimeout(ctx, broadcastTimeout)
			defer cancel()
			return broadcaster.Broadcast(ctx, b.group, b.message)
		})
	}
}
