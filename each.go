package onceward

import (
	"context"
	"fmt"
	"strings"

	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/engine/workflow"
)

// Each calls do for every item, 32 at a time. One item's error or panic stops no other.
//
// The key must be unique, and come from the item and not from its place in the list.
// Commits, effects and stable ids under an item's context belong to that item, so a
// redelivery redoes only the items that failed, in whatever order they come.
//
// The error wraps the errors of all the items. If any of them asks for a retry, so
// does the whole, and it asks for quarantine only when no item is left to retry.
// It counts as [NotHappened] only if no item had an effect.
//
// In a workflow each item has steps of its own, and the workflow goes on when all have ended.
func Each[T any](ctx context.Context, items []T, key func(T) string, do func(ctx context.Context, item T) error, options ...EachOption) error {
	outcomes := EachResult(ctx, items, key, func(ctx context.Context, item T) (struct{}, error) {
		return struct{}{}, do(ctx, item)
	}, options...)
	failure := &eachError{items: len(items)}
	for _, o := range outcomes {
		if o.Err != nil {
			failure.errs = append(failure.errs, fmt.Errorf("item %q: %w", o.Key, o.Err))
		}
	}
	switch len(failure.errs) {
	case 0:
		return nil
	case len(items):
		return failure
	}
	return work.PartOfMore(failure)
}

// EachOption changes what [Each] and [EachResult] do.
type EachOption struct{ most int }

// AtMost lets no more than n items be under way at once, and at least one. In a workflow, an
// item counts while it waits too, so the next begins only when another has ended.
func AtMost(n int) EachOption { return EachOption{max(n, 1)} }

// Outcome is how one item of [EachResult] ended.
type Outcome[R any] struct {
	Key    string
	Result R
	Err    error
}

// EachResult is [Each] for a caller that answers item by item. The outcomes are in the items' order.
func EachResult[T, R any](ctx context.Context, items []T, key func(T) string, do func(ctx context.Context, item T) (R, error), options ...EachOption) []Outcome[R] {
	most := 0
	for _, option := range options {
		most = option.most
	}
	keys := make([]string, len(items))
	outcomes := make([]Outcome[R], len(items))
	for i, item := range items {
		keys[i] = key(item)
	}
	errs := workflow.Each(ctx, keys, most, func(ctx context.Context, i int) (err error) {
		outcomes[i].Result, err = do(ctx, items[i])
		return err
	})
	for i := range outcomes {
		outcomes[i].Key = keys[i]
		outcomes[i].Err = errs[i]
	}
	return outcomes
}

// eachError is errors.Join with a message that stays short when thousands fail.
type eachError struct {
	items int
	errs  []error
}

func (e *eachError) Unwrap() []error { return e.errs }

func (e *eachError) Error() string {
	parts := []string{fmt.Sprintf("%d of %d items failed", len(e.errs), e.items)}
	for _, err := range e.errs[:min(len(e.errs), 5)] {
		parts = append(parts, err.Error())
	}
	return strings.Join(parts, "; ")
}
