package app

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/deadletter"
	"github.com/onceward/onceward/internal/host/trigger"
)

// maxStoredBytes is the largest event that fits one batch of the store, as base64.
const maxStoredBytes = 2_900_000

// deliverMessages hands the messages of a request that began at a time to the engine, or else their records.
func (in *Instance) deliverMessages(ctx context.Context, call work.Call, fn *Function, deliveries []trigger.Delivery, began time.Time) error {
	if fn.Packed {
		return in.deliverRecords(ctx, call, fn, deliveries, began)
	}
	return in.deliverWhole(ctx, call, fn, deliveries, began)
}

// deliverWhole hands messages to the engine as they are. One that could never be stored
// would be retried for ever if it failed, so it is set aside and reported.
func (in *Instance) deliverWhole(ctx context.Context, call work.Call, fn *Function, deliveries []trigger.Delivery, began time.Time) error {
	for i, d := range deliveries {
		if len(d.Event) <= maxStoredBytes {
			continue
		}
		err := in.setAside(ctx, fn, &deliveries[i])
		if err != nil {
			call.Logger(fn.Name, "").Error(work.LogFailed, zap.Error(err))
			return err
		}
	}
	return in.Engine.DeliverMessages(ctx, call, &fn.Function, deliveries, began)
}

// setAside moves the message's body to a blob, and leaves a refusal that says where.
func (in *Instance) setAside(ctx context.Context, fn *Function, d *trigger.Delivery) error {
	if in.services.Blobs == nil {
		return errors.New("the message is too large to store, and the app has no blob storage to keep it in")
	}
	ev, err := event.Parse(d.Event)
	if err != nil {
		return err
	}
	body, err := trigger.Body(ev)
	if err != nil {
		return err
	}
	archive := manifest.GuestOf(in.services.Table).Archive()
	name := deadletter.SetAsidePrefix + fn.Name + "/" + layout.Hash(ev.Source, ev.ID, string(body))
	if err := in.services.Blobs.Put(ctx, archive, name, bytes.NewReader(body)); err != nil {
		return fmt.Errorf("set aside a message that is too large to store: %w", err)
	}
	d.Refusal = fmt.Errorf("its %d bytes are too many to store, so it was not handled: it is in the blob %s/%s", len(body), archive, name)
	ev.Data = fmt.Appendf(nil, `{"blob":%q}`, name) // which no replay can decode
	d.Event, err = ev.MarshalJSON()
	return err
}
