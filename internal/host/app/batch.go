package app

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/storage/codec"
)

// The host counts a batch's messages but not its bytes, and a hub would wait for ever behind
// a batch that was refused. So a large one goes to a temporary file, and is handled in parts.
const (
	partBytes       = 2 << 20
	maxSpooledBytes = 1 << 30
	// copiesOfARequest is how many more times a request's messages are in memory: unquoted, as bodies, as events, and decoded.
	copiesOfARequest = 4
)

// holdBack lets the request's body give only its first part, if the function takes batches of messages.
// It returns the rest, or nil if the body is to be read as any other is.
func holdBack(r *http.Request, fn *Function) io.Reader {
	if fn.Trigger != trigger.EventHub && fn.Trigger != trigger.ServiceBus {
		return nil
	}
	rest := r.Body
	r.Body = io.NopCloser(io.LimitReader(rest, partBytes))
	r.ContentLength = -1
	return rest
}

// bindSpooled is bind for a batch of which only the start has been read.
func (in *Instance) bindSpooled(call work.Call, fn *Function, start []byte, rest timedBody) func(context.Context) error {
	return func(ctx context.Context) error {
		err := in.spool(ctx, call, fn, start, rest)
		if err != nil {
			logRefusal(call, fn, err)
		}
		return err
	}
}

func (in *Instance) spool(ctx context.Context, call work.Call, fn *Function, start []byte, rest timedBody) error {
	began := time.Now()
	file, err := os.CreateTemp("", "onceward-batch-")
	if err != nil {
		return err
	}
	// Where an open file can be removed, even a process that is killed leaves nothing behind.
	err = os.Remove(file.Name())
	if err != nil {
		defer os.Remove(file.Name())
	}
	defer file.Close()

	size, err := io.Copy(file, io.LimitReader(io.MultiReader(bytes.NewReader(start), rest), maxSpooledBytes+1))
	if err != nil {
		return err
	}
	if size > maxSpooledBytes {
		return errors.New("it is over the limit of 1 GiB: set a smaller batch size in host.json")
	}
	_ = rest.connection.SetReadDeadline(time.Time{}) // A deadline that stayed would end the handler's context.
	batch, err := wire.ReadSpooled(file, size, trigger.MessageBinding, MaxRequestBytes)
	if errors.Is(err, wire.ErrNotABatch) {
		return in.deliverLarge(ctx, call, fn, io.NewSectionReader(file, 0, size), began)
	}
	if err != nil {
		return err
	}
	for part, err := range batch.Parts(partBytes) {
		if err == nil {
			err = in.withRoom(fn, int64(len(part)), func() error { return in.deliverPart(ctx, call, fn, part, began) })
		}
		if err != nil {
			return err // The later parts must not overtake this one.
		}
	}
	return nil
}

// deliverLarge delivers the request for one message, which cannot be split.
func (in *Instance) deliverLarge(ctx context.Context, call work.Call, fn *Function, request *io.SectionReader, began time.Time) error {
	if request.Size() > MaxRequestBytes {
		return in.deliverTooLarge(ctx, call, fn, request, began)
	}
	return in.withRoom(fn, request.Size(), func() error {
		body := make([]byte, request.Size())
		_, err := io.ReadFull(request, body)
		if err != nil {
			return err
		}
		return in.deliverPart(ctx, call, fn, body, began)
	})
}

// withRoom counts the copies that are made of a request's messages, for as long as deliver runs.
func (in *Instance) withRoom(fn *Function, requestBytes int64, deliver func() error) error {
	room := invocation.Amount{Bytes: copiesOfARequest * requestBytes}
	admitted := in.Engine.Load.Take(fn.Name, room)
	if !admitted {
		return errOverloaded
	}
	defer in.Engine.Load.Add(fn.Name, room.Negated())
	return deliver()
}

func (in *Instance) deliverPart(ctx context.Context, call work.Call, fn *Function, part []byte, began time.Time) error {
	deliveries, err := trigger.Of(fn.Function.Function).Read(fn.Function.Function, part)
	if err != nil {
		return fmt.Errorf("not a request from the Functions host: %w", codec.NameLimit(err))
	}
	return in.deliverMessages(ctx, call, fn, deliveries, began)
}

// deliverRecords unpacks messages, and hands their records on a part at a time.
func (in *Instance) deliverRecords(ctx context.Context, call work.Call, fn *Function, messages []trigger.Delivery, began time.Time) error {
	var part []trigger.Delivery
	size := 0
	for _, message := range messages {
		for record, err := range trigger.Unpack(message) {
			if err == nil && size >= partBytes {
				err = in.deliverWhole(ctx, call, fn, part, began)
				part = nil
				size = 0
			}
			if err != nil {
				return err
			}
			part = append(part, record)
			size += len(record.Event)
		}
	}
	return in.deliverWhole(ctx, call, fn, part, began)
}
