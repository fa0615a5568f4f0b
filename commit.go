package onceward

import (
	"context"
	"fmt"

	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/engine/workflow"
	"github.com/onceward/onceward/internal/storage/codec"
)

// ErrIDReused reports that an event's id, or a request's Idempotency-Key, came
// before with other data. The runtime quarantines the event, or answers 422.
var ErrIDReused = work.ErrIDReused

// Commit calls write, then stores all that it staged, with a receipt, in one
// atomic batch. Then it sends the staged events and broadcasts.
//
// The receipt is kept under the event's identity and name. A redelivery finds it,
// changes nothing, and gets no error and a [Tail] that runs no step. So name must be
// the same on every delivery and in every deployment, and be used once in a partition per invocation.
//
// Put guards inside write: if it returns an error, nothing is stored and Commit
// returns that error, unless the first delivery has already succeeded. When
// another writer gets in first, write is called again, so it must have no effect
// except through tx.
//
// A commit that refuses or changes nothing is decided afresh on the next delivery,
// unless the handler acts on it by making another change or by succeeding. Then
// every delivery gets the same outcome, and errors.Is and errors.As still match the
// refusal, whatever the handler goes on to return. To wait until the commit can be made,
// return [Snooze] from write, which decides nothing.
//
// A batch holds 100 rows and 4 MiB. The receipt is one row, and the events
// together are usually one more. A commit that deletes, scans or finds a row
// absent needs one more again.
func Commit(ctx context.Context, p Partition, name string, write func(tx *Tx) error) (Tail, error) {
	tail, err := workflow.Commit(ctx, p.stored(), workflow.Named{Name: name}, func(tx *commit.Tx) ([]byte, error) {
		return nil, write(&Tx{tx})
	})
	return Tail{tail}, err
}

// CommitResult is [Commit] with a result of up to 32,000 bytes of JSON, or 1 MB in a workflow.
// It is kept in the receipt, so a duplicate gets the first delivery's answer. An answer that
// a later try should not repeat, such as "too soon", belongs in an error.
func CommitResult[R any](ctx context.Context, p Partition, name string, write func(tx *Tx) (R, error)) (R, Tail, error) {
	var result R
	tail, err := workflow.Commit(ctx, p.stored(), workflow.Named{Name: name, Into: &result}, func(tx *commit.Tx) ([]byte, error) {
		return encodeResult(write(&Tx{tx}))
	})
	return result, Tail{tail}, err
}

func encodeResult[R any](result R, err error) ([]byte, error) {
	if err != nil {
		return nil, err
	}
	stored, err := codec.MarshalResult(result)
	if err != nil {
		return nil, err
	}
	err = codec.UnmarshalResult(stored, new(R)) // or every duplicate would fail to
	if err != nil {
		return nil, fmt.Errorf("read the stored result: %w", err)
	}
	return stored, nil
}
