package runtime

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
)

// OnWorkflow registers the function that runs a type of workflow. It takes no
// declaration: every effect of a workflow belongs in one of its steps.
//
// A step that fails is tried again, and each step gets [MaxAttempts]. A final error, such as
// one marked with onceward.Reject, fails the workflow if the handler returns it, and the
// workflow is then undone. [Timeout] limits one run of the handler, not the workflow, and
// every step gets at least half of it.
func OnWorkflow[T, R any](a *App, name string, workflowType onceward.Workflow[T, R],
	handler func(context.Context, onceward.Job[T]) (R, error), options ...Option,
) {
	r := jobRegistration[T](name, string(workflowType))
	r.Workflow = true
	r.Upcasts = codec.Upcasts{}
	r.Decode = func(ev event.Event) (work.Unit, error) {
		data, invalid := decodeVersion[T](r.versions, ev)
		if invalid != nil && !errors.Is(invalid, codec.ErrInvalid) {
			return work.Unit{}, invalid
		}
		err := checkPayloadFields[T](r.versions, ev)
		if err != nil {
			return work.Unit{}, err
		}
		var result R
		calls := 0
		code := work.Workflow{Result: &result, Invalid: invalid, Handler: func(ctx context.Context, due time.Time) (err error) {
			calls++
			if calls > 1 { // The last call may have changed what the payload points to.
				data, _ = decodeVersion[T](r.versions, ev)
			}
			job, err := claimedJob(ctx, data)
			if err != nil {
				return err
			}
			job.Due = due
			result, err = handler(ctx, job)
			return err
		}}
		return work.Unit{LimitKey: limitKeyOf(r, data), Workflow: &code}, nil
	}
	r.register(a, idempotency.Leased("a workflow: a step that has finished does not run again"), handler == nil, options)
}

// checkPayloadFields holds a workflow whose payload a deployment has changed under it, so that no later step or Undo is given a zero.
func checkPayloadFields[T any](v *versions, ev event.Event) error {
	if !v.isOwn(ev.DataVersion) {
		return nil // An upcast reads it.
	}
	err := codec.CheckRenames[T](ev.Data)
	if err != nil {
		return work.CodeAstray.Mark(fmt.Errorf("the workflow's payload no longer fits its type: %w", err))
	}
	return nil
}
