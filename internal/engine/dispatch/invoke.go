package dispatch

import (
	"context"
	"errors"

	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/work"
)

// ErrNotYet marks an HTTP answer, such as a 401 or a 429, that is neither final nor a failure.
var ErrNotYet = errors.New("the caller may ask again")

// Request identifies work that is not an event. The zero value is unique work.
type Request struct {
	Identity    []string
	Fingerprint string
	Answered    bool // it is a duplicate, whose handler may take no step
}

// Invoke runs a handler whose caller does its own retrying: an HTTP function or
// a timer. It logs the error that it returns, unless that is ErrNotYet.
func (d *Dispatcher) Invoke(ctx context.Context, call work.Call, fn *work.Function, req Request, handler func(context.Context) error) error {
	inv := d.runner.New(call, fn, event.Event{}, req.Identity...)
	inv.Fingerprint = func() string { return req.Fingerprint }
	inv.Steps.Barred = req.Answered
	middleware, err := invocation.Of(ctx)
	if err == nil { // the handler may choose a partition by what that has read
		inv.HasRead.Store(middleware.Invocation.HasRead.Load())
	}
	err = inv.Run(ctx, func(ctx context.Context) error {
		err := handler(ctx)
		if err != nil || !req.Answered {
			return err
		}
		return inv.Recognise(ctx, "answer", "", "")
	})
	if inv.IDReused.Load() && !errors.Is(err, work.ErrAbandoned) {
		inv.Log().Warn("refused", zap.Error(work.ErrIDReused))
		return work.ErrIDReused
	}
	if inv.Steps.MetErased() && !errors.Is(err, work.ErrAbandoned) {
		return work.ErrErased // whatever the handler made of it, its answer must not be kept
	}
	if err != nil && !errors.Is(err, ErrNotYet) {
		inv.Log().Error(work.LogFailed, zap.Error(err))
	}
	return err
}
