package onceward

import (
	"context"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/workflow"
)

// Progress is the name of something that a [Workflow] reports as it goes, tied to its Go type.
type Progress[T any] string

// Report sets the value that [Progress.Get] returns. It is stored as the next step begins, or
// as the workflow waits or ends, so it costs no request. It is not a step, and does nothing
// outside a workflow. All of a workflow's reports together may have 8,000 bytes of JSON.
func (p Progress[T]) Report(ctx context.Context, value T) { workflow.Report(ctx, string(p), &value) }

// Get returns what the workflow with that key last reported, in one read. It returns
// [ErrNotFound] if there is no such workflow, or if it has reported nothing yet.
func (p Progress[T]) Get(ctx context.Context, in Partition, key string) (T, error) {
	var value T
	err := workflow.Read(ctx, in.describe("the progress "+string(p)+" of", key), &value, func() error {
		job, err := invocation.LookUpRun(ctx, in.stored(), key)
		if err != nil {
			return err
		}
		return workflow.ReadReport(ctx, job, string(p), &value)
	})
	return value, err
}
