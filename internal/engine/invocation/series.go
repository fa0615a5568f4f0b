package invocation

import (
	"context"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// LookUpRun is LookUpJob, except that a key which debounces or recurs means its current run.
// If that has not begun, it returns the key's plan, which is pending or was cancelled.
func LookUpRun(ctx context.Context, p store.Partition, key string) (layout.Task, error) {
	s, err := Of(ctx)
	if err != nil {
		return layout.Task{}, err
	}
	holder, err := LookUpJob(ctx, p, key)
	if err != nil {
		return layout.Task{}, err
	}
	return s.Invocation.runner.tasks.CurrentRun(ctx, holder)
}
