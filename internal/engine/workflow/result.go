package workflow

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// What became of a workflow that has no result.
var (
	ErrRunning   = errors.New("the workflow has not ended yet")
	ErrFailed    = errors.New("the workflow failed")
	ErrCancelled = errors.New("the workflow was cancelled")
)

// storedResult returns what a workflow's handler returned, or why there is no such thing.
func storedResult(ctx context.Context, from store.Reader, t layout.Task) (codec.Stored, error) {
	w := t.Workflow
	result := codec.Stored{JSON: t.Result, Version: w.ResultVersion}
	switch {
	case !t.HasOutcome():
		return result, ErrRunning
	case w.Cancelled || t.State == layout.Cancelled && !w.Undoing:
		return result, ErrCancelled
	case w.Undoing:
		return result, fmt.Errorf("%w: %s", ErrFailed, w.Failure)
	case !w.LargeResult:
		return result, nil
	}
	row, err := from.Get(ctx, t.Ref.Partition, t.ResultKey())
	if err != nil {
		return result, fmt.Errorf("read the result of %s: %w", t.Ref, err)
	}
	large, err := layout.LoadReceipt(ctx, from, t.Ref.Partition, row)
	result.JSON = large.Result
	return result, err
}

// ReadResult decodes a workflow's result into the variable that into points to, or returns why there is none.
func ReadResult(ctx context.Context, job layout.Task, into any) error {
	_, workflows, err := invocation.Using[Workflows](ctx)
	if err != nil {
		return err
	}
	result, err := storedResult(ctx, workflows.db, job)
	if err != nil {
		return err
	}
	if endedEarlier(job) {
		result.Version = codec.VersionOf(into)
	}
	return readFor(workflows.functions, job, result, into)
}

// readFor decodes a value that a job stored, with the upcasts of that job's function.
func readFor(functions work.Functions, job layout.Task, value codec.Stored, into any) error {
	var upcasts codec.Upcasts
	fn, _ := job.HandlerIn(functions)
	if fn != nil {
		upcasts = fn.Upcasts
	}
	err := codec.ReadStored(value, upcasts, into)
	if err != nil {
		return fmt.Errorf("read what %s stored: %w", job.Ref, err)
	}
	return nil
}

// ReadReport decodes what a job last reported under a name, or returns store.ErrNotFound.
func ReadReport(ctx context.Context, job layout.Task, name string, into any) error {
	_, workflows, err := invocation.Using[Workflows](ctx)
	if err != nil {
		return err
	}
	report, reported := job.Workflow.Reports[name]
	if !reported {
		return fmt.Errorf("the progress %q of job %s: %w", name, job.Ref, store.ErrNotFound)
	}
	return readFor(workflows.functions, job, codec.Stored{JSON: []byte(report.JSON), Version: report.Version}, into)
}
