package onceward

import (
	"context"

	"github.com/onceward/onceward/internal/engine/effect"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/engine/workflow"
	"github.com/onceward/onceward/internal/storage/codec"
)

// ErrStranded reports that nobody knows whether the effect of a [Once] happened.
// Return it: the event or job then waits until a person has resolved the effect.
var ErrStranded = work.ErrStranded

// Once runs an outside effect at most once for this event, job or request, and
// stores its result as JSON. A redelivery gets that result back, so a failure
// before or after Once is an ordinary retry.
//
// The key is the same on every try. Pass it to a provider that takes an
// idempotency key. The context that do gets ends at the deadline of ctx, but is
// not cancelled with it: a caller that hangs up does not cut the effect short.
//
// If do knows that nothing happened, it should say so with [NotHappened], and
// it will be tried again. Any other error, a panic or a crash leaves it stranded:
// logged, listed, and never run again until "onceward jobs resolve" settles it.
// A definite answer, such as a declined card, is a result.
//
// A result that cannot be encoded, or is over 2 MiB, is still returned, and the
// effect counts as done. A redelivery that asks for that result is quarantined.
func Once[R any](ctx context.Context, name string, do func(ctx context.Context, key string) (R, error)) (R, error) {
	var fresh, stored R
	lost, err := workflow.Once(ctx, workflow.Named{Name: name, Into: &stored}, codec.ResultShapeOf[R](), encoding(do, &fresh))
	if lost != nil {
		return fresh, err
	}
	return stored, err
}

// encoding returns a function that calls do, leaves its result in fresh, and encodes it.
func encoding[R any](do func(context.Context, string) (R, error), fresh *R) workflow.Effect {
	return func(ctx context.Context, key string) (result effect.Result, err error) {
		*fresh, err = do(ctx, key)
		if err != nil {
			return result, err
		}
		result.Lost = work.Recovered(func() (err error) {
			result.JSON, err = encodeResult(*fresh, nil)
			return err
		})
		return result, nil
	}
}

// NotHappened marks err as proof that a single-shot effect did not happen, which
// releases its claim. A refused connection is such proof; a timeout is not. It
// returns nil for nil.
func NotHappened(err error) error { return work.NotHappened(err) }
