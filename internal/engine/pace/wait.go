package pace

import (
	"context"
	"time"

	"github.com/cenkalti/backoff/v7"
)

// RequestTimeout bounds each step that the engine takes outside a handler.
const RequestTimeout = 10 * time.Second

// Aside returns a context for bookkeeping that should outlive the caller's deadline.
func Aside(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), RequestTimeout)
}

// Await waits for done, or for the context to end.
func Await[T any](ctx context.Context, done <-chan T) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Backoff returns the wait between the tries of a write that lost to another.
// The first wait is empty. Later ones grow, with jitter.
func Backoff() func(context.Context) error {
	var waits *backoff.ExponentialBackOff
	return func(ctx context.Context) error {
		if waits == nil {
			waits = &backoff.ExponentialBackOff{InitialInterval: 5 * time.Millisecond, RandomizationFactor: 0.9, Multiplier: 2, MaxInterval: 500 * time.Millisecond}
			return context.Cause(ctx)
		}
		return Await(ctx, time.After(waits.NextBackOff()))
	}
}

// Slots limits how much runs at once. Its capacity is the limit, and waiters are served in order.
type Slots chan struct{}

// Acquire waits for a slot, unless the context has ended or ends first.
func (s Slots) Acquire(ctx context.Context) error {
	if ctx.Err() == nil {
		select {
		case s <- struct{}{}:
			return nil
		case <-ctx.Done():
		}
	}
	return context.Cause(ctx)
}

// Release gives a slot back.
func (s Slots) Release() { <-s }
