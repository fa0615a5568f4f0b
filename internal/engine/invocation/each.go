package invocation

import (
	"cmp"
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// EachWidth is how many items of a fan-out run at once.
const EachWidth = 32

// Each runs do for every key, each in a scope of its own, and returns their errors.
// If most is above zero, no more than that run at once.
func Each(ctx context.Context, keys []string, most int, do func(ctx context.Context, i int) error) []error {
	errs := make([]error, len(keys))
	parent, noScope := Of(ctx)
	seen := make(map[string]bool, len(keys))
	items := make([]*Scope, len(keys))
	var group errgroup.Group
	group.SetLimit(min(cmp.Or(most, EachWidth), EachWidth))
	for i, key := range keys {
		switch {
		case noScope != nil:
			errs[i] = noScope
		case seen[key]:
			errs[i] = RepeatedKey(key)
		case ctx.Err() != nil:
			errs[i] = context.Cause(ctx)
		default:
			seen[key] = true
			item := parent.ItemScope(key, key)
			items[i] = item
			group.Go(func() error {
				errs[i] = work.Recovered(func() error { return do(item.In(ctx), i) })
				return nil
			})
		}
	}
	_ = group.Wait() // Every item's error is in errs.
	for i, item := range items {
		if item != nil {
			item.end(errs[i])
		}
	}
	return errs
}

// ItemScope returns the scope for one item of a fan-out. The key tells it from the others, and people are shown the label.
func (s *Scope) ItemScope(key, label string) *Scope {
	return &Scope{inv: s.inv, parent: s, item: layout.Hash(s.item, key), label: label}
}

// RepeatedKey returns the error for an item whose key an earlier one has.
func RepeatedKey(key string) error {
	return fmt.Errorf("two items have the key %q: remove repeats before the fan-out", key)
}
