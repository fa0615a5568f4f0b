package app

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/dispatch"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/storage/codec"
)

func newCall(r *http.Request, log *zap.Logger) work.Call {
	id := r.Header.Get(wire.InvocationHeader)
	if id == "" {
		id = rand.Text()
	}
	trace := event.Trace{Parent: r.Header.Get("Traceparent"), State: r.Header.Get("Tracestate")}
	return work.Call{ID: id, Log: log.WithLazy(zap.String("invocation", id)), Trace: trace}
}

func logRefusal(call work.Call, fn *Function, err error) {
	call.Log.Error("request refused", zap.String("function", fn.Name), zap.Error(err))
}

// refuse turns away a request that reached no handler.
func refuse(w http.ResponseWriter, call work.Call, fn *Function, err error) {
	logRefusal(call, fn, err)
	status := statusFor(err)
	if status == http.StatusServiceUnavailable {
		w.Header().Set("Retry-After", "1")
	}
	wire.Fail(w, status, err.Error())
}

func (in *Instance) serveTrigger(w http.ResponseWriter, r *http.Request, fn *Function) {
	held := in.console.Hold()
	call := newCall(r, held.Logger())
	rest := holdBack(r, fn)
	request, err := admit(in.Engine.Load, w, r, fn)
	var invoke func(context.Context) error
	if err == nil {
		call.Body = request.footprint()
		if rest != nil && len(request.body) == partBytes {
			invoke = in.bindSpooled(call, fn, request.body, timedBody{rest, request.source.connection, request.source.deadline})
		} else {
			invoke, err = in.bind(call, fn, request.body)
		}
		if err != nil {
			request.done(true)
		}
	}
	if err != nil {
		held.Spill()
		pauseBeforeFailing(r, fn)
		refuse(w, call, fn, err)
		return
	}

	err = invoke(r.Context())
	request.done(err == nil)
	if err != nil {
		held.Spill() // This comes before the reply, which the host may answer by killing the process.
		pauseBeforeFailing(r, fn)
		wire.Fail(w, http.StatusInternalServerError, "the invocation failed; its log says why")
		return
	}
	held.Reply(func(lines []string) error {
		err := r.Context().Err()
		if err != nil {
			return err
		}
		return wire.Succeed(w, lines)
	})
}

// pauseBeforeFailing slows Service Bus, which delivers again at once. A dead-letter queue would do so
// for ever, and a session would use up its deliveries and lose its order.
func pauseBeforeFailing(r *http.Request, fn *Function) {
	if !fn.Source.Sessions && !strings.HasSuffix(r.URL.Path, trigger.RescueSuffix) {
		return
	}
	select {
	case <-time.After(trigger.RescuePause):
	case <-r.Context().Done():
	}
}

// warnOfBase64 says, once for each function, that a queue's text which could be either was taken to be base64.
func (in *Instance) warnOfBase64(call work.Call, fn *Function, request []byte) {
	_, warned := in.warnedOfBase64.Load(fn.Name)
	if warned || !trigger.AssumesBase64(fn.Function.Function, request) {
		return
	}
	in.warnedOfBase64.Store(fn.Name, true)
	call.Logger(fn.Name, "").Warn("a message that could be plain text was taken to be base64, as all such messages will be: " + trigger.SayEncoding)
}

// bind reads the host's envelope, and returns the invocation that it asks for.
func (in *Instance) bind(call work.Call, fn *Function, body []byte) (func(context.Context) error, error) {
	on := trigger.Of(fn.Function.Function)
	if on.Deliveries != nil {
		call.Attempt = work.Counted(on.Deliveries(body))
	}
	if on.Polled {
		in.warnOfBase64(call, fn, body)
	}
	if !trigger.TickIsDue(fn.Function.Function, body) {
		return func(context.Context) error { return nil }, nil
	}
	if fn.Timer != nil {
		return func(ctx context.Context) error {
			return in.Engine.Invoke(ctx, call, &fn.Function, invocation.Request{}, fn.Timer)
		}, nil
	}
	invoke := in.bindDecoded(call, fn, body)
	if invoke != nil {
		return invoke, nil
	}
	deliveries, err := on.Read(fn.Function.Function, body)
	if err != nil {
		return nil, fmt.Errorf("not a request from the Functions host: %w", codec.NameLimit(err))
	}
	return func(ctx context.Context) error {
		if on.Stores {
			err := in.withRoom(fn, int64(len(body)), func() error { return in.deliverMessages(ctx, call, fn, deliveries, time.Now()) })
			if errors.Is(err, errOverloaded) {
				logRefusal(call, fn, err)
			}
			return err
		}
		var group errgroup.Group // The group has no context, so that one failure stops no other event.
		group.SetLimit(dispatch.BatchWidth)
		for _, d := range deliveries {
			group.Go(func() error { return in.Engine.Deliver(ctx, call, &fn.Function, d.Event) })
		}
		return group.Wait()
	}, nil
}

// bindDecoded decodes an event's data while it reads the envelope, which halves
// the cost of a large one. It returns nil for a batch, and if anything is amiss.
func (in *Instance) bindDecoded(call work.Call, fn *Function, body []byte) func(context.Context) error {
	if fn.Receive == nil || fn.BatchSize > 0 {
		return nil
	}
	defer func() { _ = recover() }() // The user's UnmarshalJSON will panic again, in the engine.
	data, decode := fn.Receive()
	ev, raw, ok := wire.Event(body, trigger.EventBinding, data)
	if !ok {
		return nil
	}
	return func(ctx context.Context) error {
		return in.Engine.DeliverParsed(ctx, call, &fn.Function, raw, ev, decode)
	}
}
