package onceward

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/engine/workflow"
	"github.com/onceward/onceward/internal/storage/codec"
)

// What [Workflow.Result] returns for a workflow that has no result.
var (
	ErrRunning   = workflow.ErrRunning   // it has not ended: it runs, waits, or is quarantined
	ErrFailed    = workflow.ErrFailed    // it failed for good, and has been undone
	ErrCancelled = workflow.ErrCancelled // it was cancelled, and has been undone
)

// ErrOutOfAttempts is wrapped by the final error of a [Step] or a [Once] that has failed too often.
// Such a Step may have happened, so never pay again in its place. Such a Once has not: one that is in doubt strands.
var ErrOutOfAttempts = workflow.ErrOutOfAttempts

// Workflow is a workflow's type name, tied to the Go types of its payload and its result.
//
// A workflow is a job of many steps: [Commit], [Step], [Once], [Sleep], [Signal.Await] and
// [Workflow.Call]. Its handler runs from the top after every wait, failure or crash. A step
// that has finished returns what it returned before, and so does a read between steps.
//
// A name means one step, so use it once. If a deployment makes the handler miss a step
// that it has taken, the workflow is held for a person, with nothing undone. Say what
// has changed with [Added] and [Renamed].
//
// Return every error that you have no use for. A step that waits, or will be tried
// again, returns one, and so does every step after it until the handler has returned.
type Workflow[T, R any] string

// Start is [JobType.Start] for a workflow. [Tx.CancelJob] cancels it by its key.
func (w Workflow[T, R]) Start(tx *Tx, key string, data T, options ...StartOption) (started bool) {
	return JobType[T](w).Start(tx, key, data, options...)
}

// Result returns what the handler of the workflow with that key returned, in one read.
// Otherwise its error is [ErrRunning], [ErrFailed], [ErrCancelled] or [ErrNotFound].
// A workflow that has ended is kept as long as a receipt.
func (w Workflow[T, R]) Result(ctx context.Context, p Partition, key string) (R, error) {
	var result R
	err := workflow.Read(ctx, p.describe("the result of", key), &result, func() error {
		job, err := invocation.LookUpRun(ctx, p.stored(), key)
		if err != nil {
			return err
		}
		if job.Type != string(w) {
			return job.Ref.NotFound()
		}
		return workflow.ReadResult(ctx, job, &result)
	})
	return result, err
}

// Step is a workflow's call to something outside. Its result, of up to 1 MB of JSON, is
// stored before any later step. A type that storage would damage, such as one with
// an unexported field, is refused before do is called.
//
// After an error or a crash, do is called again with the same key. Pass that to a
// provider that takes an idempotency key. For a call that must never be repeated, use [Once].
//
// An error marked with [Reject], such as a declined card, is final, and is stored like
// a result. So is [ErrOutOfAttempts]. Handle it, or return it to fail the workflow.
func Step[R any](ctx context.Context, name string, do func(ctx context.Context, key string) (R, error)) (R, error) {
	var result R
	err := workflow.Call(ctx, workflow.Named{Name: name, Into: &result}, encoding(do, new(R)))
	return result, err
}

// Sleep is a workflow's wait, counted from when the workflow first came to it.
// It costs nothing meanwhile: until the time is up, it returns an error.
func Sleep(ctx context.Context, name string, wait time.Duration) error {
	return workflow.Sleep(ctx, name, wait)
}

// Undo notes how to take back the step before it. If the workflow is cancelled or
// fails for good, what has been noted runs, the latest first. Each undo is tried again
// like a [Step], and may call [Commit]. Outside a workflow, it quarantines the work as a Step does.
func Undo(ctx context.Context, name string, undo func(ctx context.Context, key string) error) {
	err := workflow.Undo(ctx, name, undo)
	if err != nil {
		work.Abort(err)
	}
}

// PointOfNoReturn marks the place after which a workflow is never undone unasked, such as just
// before a parcel leaves. From then on [Tx.CancelJob] returns [ErrNotPending], and a final
// error holds the workflow for a person. If a cancellation has come already, it stops the workflow here.
func PointOfNoReturn(ctx context.Context) error { return workflow.PointOfNoReturn(ctx) }

// Restart returns the error with which a workflow asks to begin again, with new
// data and no steps behind it. It keeps its key, and the signals that it has not
// taken. Nothing is undone. Use it in place of a loop that never ends.
func (j Job[T]) Restart(data T) error {
	payload, err := commit.EncodePayload(&data)
	if err == nil {
		err = codec.Validate(&data)
	}
	if err != nil {
		return fmt.Errorf("restart job %s: %w", j.ID, err)
	}
	return workflow.Restart(payload, codec.VersionOf(&data))
}
