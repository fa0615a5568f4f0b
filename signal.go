package onceward

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/workflow"
	"github.com/onceward/onceward/internal/storage/codec"
)

// ErrTimedOut reports that [Signal.Await] got no signal in time. Handle it, or
// return it to fail the workflow.
var ErrTimedOut = workflow.ErrTimedOut

// Signal is the name of a message to a [Workflow], tied to the Go type of its data,
// which may have a Validate method, as for an [EventType].
type Signal[T any] string

// Send stages a signal, of up to 32,000 bytes of JSON, for the workflow that has the
// key in the partition. It is sent once if the commit succeeds, in whichever partition that is.
//
// A signal is kept until the workflow takes it, so it may come before the wait, or
// before the workflow has started. One for a workflow that has ended is dropped.
func (s Signal[T]) Send(tx *Tx, to Partition, key string, data T) {
	encoded, err := encodeResult(data, codec.Validate(&data))
	if err != nil {
		tx.run.Fail(fmt.Errorf("send %q: %w", s, err))
		return
	}
	tx.run.Signal(to.stored(), key, string(s), encoded)
}

// Await is a workflow's step that takes the oldest such signal. If none has come
// when the timeout is over, it returns [ErrTimedOut]. Like [Sleep], it returns
// another error while it waits.
func (s Signal[T]) Await(ctx context.Context, name string, timeout time.Duration) (T, error) {
	var data T
	err := workflow.Await(ctx, string(s), workflow.Named{Name: name, Into: &data}, timeout)
	return data, err
}
