package onceward

import (
	"context"

	"github.com/onceward/onceward/internal/engine/workflow"
	"github.com/onceward/onceward/internal/storage/codec"
)

// Call is a workflow's step that starts another workflow, its child, and returns the child's
// result. Like [Sleep], it returns an error while it waits. To run many, call it in [Each].
//
// The child lives in its parent's partition. If it fails or a person cancels it, Call's
// error is final, and wraps [ErrFailed] or [ErrCancelled]. Cancelling the parent cancels
// the child, which is undone first. A child that has succeeded is taken back only by an [Undo].
func (w Workflow[T, R]) Call(ctx context.Context, name string, data T) (R, error) {
	var result R
	child := workflow.Child{Type: string(w), Data: &data, Invalid: codec.Validate(&data)}
	err := workflow.CallChild(ctx, workflow.Named{Name: name, Into: &result}, child)
	return result, err
}
