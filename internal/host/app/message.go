package app

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/deadletter"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/host/wire"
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

// deliverTooLarge sets aside the one message of a request that is too large to read into memory.
// If that were refused, the rescue function would meet it again for ever.
func (in *Instance) deliverTooLarge(ctx context.Context, call work.Call, fn *Function, request *io.SectionReader, began time.Time) error {
	large, err := wire.ReadLarge(request, request.Size(), trigger.MessageBinding, MaxRequestBytes)
	if err != nil {
		return fmt.Errorf("%w: %w", errTooLarge, err)
	}
	deliveries, err := trigger.Of(fn.Function.Function).Read(fn.Function.Function, large.Emptied)
	if err != nil {
		return fmt.Errorf("%w: %w", errTooLarge, err)
	}
	ev, err := event.Parse(deliveries[0].Event)
	if err != nil {
		return err
	}
	sum := sha256.New()
	size, err := io.Copy(sum, large.Body())
	if err != nil {
		return fmt.Errorf("%w: %w", errTooLarge, err)
	}
	name := layout.Hash(ev.Source, ev.ID, string(sum.Sum(nil)))
	err = in.archive(ctx, fn, &deliveries[0], ev, asideBody{name, size, large.Body()})
	if err != nil {
		return err
	}
	return in.deliverWhole(ctx, call, fn, deliveries, began)
}

// setAside moves the message's body to a blob, and leaves a refusal that says where.
func (in *Instance) setAside(ctx context.Context, fn *Function, d *trigger.Delivery) error {
	ev, err := event.Parse(d.Event)
	if err != nil {
		return err
	}
	body, err := trigger.Body(ev)
	if err != nil {
		return err
	}
	name := layout.Hash(ev.Source, ev.ID, string(body))
	return in.archive(ctx, fn, d, ev, asideBody{name, int64(len(body)), bytes.NewReader(body)})
}

// asideBody is the body of a message that is to be set aside.
type asideBody struct {
	// name is the same for each delivery.
	name    string
	size    int64
	content io.Reader
}

// archive writes the body to a blob, and makes the delivery of its event a refusal.
func (in *Instance) archive(ctx context.Context, fn *Function, d *trigger.Delivery, ev event.Event, body asideBody) error {
	if in.services.Blobs == nil {
		return errors.New("the message is too large to store, and the app has no blob storage to keep it in")
	}
	container := manifest.GuestOf(in.services.Table).Archive()
	name := deadletter.SetAsidePrefix + fn.Name + "/" + body.name
	err := in.services.Blobs.Put(ctx, container, name, body.content)
	if err != nil {
		return fmt.Errorf("set aside a message that is too large to store: %w", err)
	}
	d.Refusal = fmt.Errorf("its %d bytes are too many to store, so it was not handled: it is in the blob %s/%s", body.size, container, name)
	ev.Data = fmt.Appendf(nil, `{"blob":%q}`, name) // No replay can decode this.
	d.Event, err = ev.MarshalJSON()
	return err
}
