package onceward

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/workflow"
	"github.com/onceward/onceward/internal/storage/codec"
)

// ErrTimedOut reports that [Signal.Await] or [AwaitFirst] got no signal in time.
// Handle it, or return it to fail the workflow.
var ErrTimedOut = workflow.ErrTimedOut

// Signal is the name of a message to a [Workflow], tied to the Go type of its data,
// which may have Validate and DataVersion methods, as for an [EventType].
type Signal[T any] string

// Send stages a signal, of up to 1 MB of JSON, for the workflow that has the key in the
// partition. It is sent once if the commit succeeds, in whichever partition that is.
// The signals that one partition's commits send to a key arrive in the order of sending.
//
// A signal is kept until the workflow takes it, so it may come before the wait, or
// before the workflow has started. On a key that debounces or recurs, it goes to the
// current run, or else to the next. One that no workflow takes is quarantined.
func (s Signal[T]) Send(tx *Tx, to Partition, key string, data T) {
	encoded, err := encodeSignal(&data)
	if err != nil {
		tx.run.Fail(fmt.Errorf("send %q: %w", s, err))
		return
	}
	tx.run.Signal(to.stored(), key, layout.Message{Name: string(s), DataVersion: codec.VersionOf(&data), Data: encoded})
}

func encodeSignal[T any](data *T) ([]byte, error) {
	err := codec.Storable(data)
	if err != nil {
		return nil, fmt.Errorf("its data would not survive storage: %w", err)
	}
	err = codec.Validate(data)
	if err != nil {
		return nil, err
	}
	return codec.MarshalResult(data)
}

// Await is a workflow's step that takes the oldest such signal. If none has come
// when the timeout is over, it returns [ErrTimedOut]. Like [Sleep], it returns
// another error while it waits.
func (s Signal[T]) Await(ctx context.Context, name string, timeout time.Duration) (T, error) {
	var data *T
	err := AwaitFirst(ctx, name, timeout, s.Into(&data))
	if err != nil {
		return *new(T), err
	}
	return *data, nil
}

// SignalChoice is one of the signals that [AwaitFirst] waits for. [Signal.Into] makes one.
type SignalChoice struct {
	choice workflow.Choice
	report func(chosen bool)
}

// Into makes the signal a choice for [AwaitFirst], which points the variable at
// the signal's data if it takes this one, and otherwise sets it to nil.
func (s Signal[T]) Into(variable **T) SignalChoice {
	data := new(T)
	return SignalChoice{
		choice: workflow.Choice{Signal: string(s), Into: data, Validate: func() error { return codec.Validate(data) }},
		report: func(chosen bool) {
			*variable = nil
			if chosen {
				*variable = new(*data)
			}
		},
	}
}

// AwaitFirst is [Signal.Await] for several signals. It takes the one that came first, and
// leaves the others for later steps. Unless it returns an error, exactly one variable is not nil.
//
//	var payment *Payment
//	var withdrawal *Withdrawal
//	err := onceward.AwaitFirst(ctx, "answer", 48*time.Hour, Paid.Into(&payment), Withdrawn.Into(&withdrawal))
func AwaitFirst(ctx context.Context, name string, timeout time.Duration, signals ...SignalChoice) error {
	choices := make([]workflow.Choice, len(signals))
	for i, s := range signals {
		choices[i] = s.choice
	}
	chosen, err := workflow.Await(ctx, name, timeout, choices...)
	for _, s := range signals {
		s.report(false)
	}
	if err == nil {
		signals[chosen].report(true) // last, since two signals may share a variable
	}
	return err
}
