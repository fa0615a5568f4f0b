package task

import (
	"context"

	"github.com/onceward/onceward/internal/engine/layout"
)

// Add stores a task that no commit has staged, unless its id is taken. It returns the task that has the id.
func (ts *Tasks) Add(ctx context.Context, fresh layout.Task) (stored layout.Task, added bool, err error) {
	stored = layout.Task{Ref: fresh.Ref}
	err = ts.transition(ctx, &stored, func(t *layout.Task) error {
		if t.Exists() {
			return ErrUnchanged
		}
		*t = fresh
		return nil
	})
	return stored, err == nil, unlessUnchanged(err)
}

// Reopen makes a task due now, with all its attempts, unless it is due or running. Unlike
// Retry it also takes one that was cancelled, so it is only for work that is safe to repeat.
func (ts *Tasks) Reopen(ctx context.Context, seen layout.Task) error {
	_, err := ts.operate(ctx, seen, func(t *layout.Task) error {
		if t.State == layout.Claimed || t.IsDue() {
			return ErrUnchanged
		}
		t.Attempts = 0
		resume(t)
		recordDecision(t, Retried)
		return nil
	})
	return err
}
