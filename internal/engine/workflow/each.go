package workflow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// Each is invocation.Each, except that in a workflow every item is a branch. If most is
// above zero, no more items than that are under way at once, whether they run or wait.
func Each(ctx context.Context, keys []string, most int, do func(ctx context.Context, i int) error) []error {
	b := branchOf(ctx)
	if b == nil {
		return invocation.Each(ctx, keys, most, do)
	}
	var errs []error
	err := b.proceed(ctx, "Each", func() error {
		f := newFanOut(b, keys, most, do)
		errs = f.run(ctx)
		return b.halted()
	})
	b.probeStopped(ctx, "Each", err)
	if err != nil {
		// No item's outcome may be acted on until all of them have one.
		return slices.Repeat([]error{err}, len(keys))
	}
	return errs
}

// fanOut is one call of Each in a workflow.
type fanOut struct {
	parent *branch
	keys   []string
	do     func(ctx context.Context, i int) error
	// items has nil where a key is repeated.
	items  []*branch
	errs   []error
	places *places
}

func newFanOut(parent *branch, keys []string, most int, do func(ctx context.Context, i int) error) *fanOut {
	f := &fanOut{parent: parent, keys: keys, do: do, items: make([]*branch, len(keys)), errs: make([]error, len(keys)), places: newPlaces(most)}
	seen := make(map[string]bool, len(keys))
	beyond := parent.pass.replay.stepsAhead(parent.id)
	for i, key := range keys {
		if seen[key] {
			f.errs[i] = invocation.RepeatedKey(key)
			continue
		}
		seen[key] = true
		f.items[i] = parent.item(key)
		beyond -= parent.pass.replay.stepsAhead(f.items[i].id)
	}
	for _, item := range f.items {
		if item != nil {
			item.past = parent.past || beyond > 0
		}
	}
	return f
}

// item returns the branch for one item of an Each.
func (b *branch) item(key string) *branch {
	const enoughDigits = 16
	return &branch{
		pass: b.pass, outer: b, scope: b.scope.ItemScope(key, key), id: b.id + layout.Hash(key)[:enoughDigits] + "/", path: b.path + key + "/",
		items: layout.Hash(b.items, key), inner: b.inner, doubt: b.doubt, reached: b.furthest(),
		last: b.nextPlace("the item " + key), // This keeps its reads apart from those of another Each with the same keys.
	}
}

// run runs the items that have begun before any other, since they have their places already.
func (f *fanOut) run(ctx context.Context) []error {
	var begun, fresh []int
	for i, item := range f.items {
		switch {
		case item == nil:
		case item.hasPassed():
			begun = append(begun, i)
		default:
			fresh = append(fresh, i)
		}
	}
	f.runAll(ctx, begun, f.places.retake)
	allBegan := f.runAll(ctx, fresh, f.places.take)
	f.handBack(allBegan)
	return f.errs
}

// runAll reports false if some of the items found no place.
func (f *fanOut) runAll(ctx context.Context, items []int, takePlace func() bool) bool {
	var group errgroup.Group
	group.SetLimit(invocation.EachWidth)
	defer group.Wait() //nolint:errcheck // every item's error is in f.errs
	for _, i := range items {
		placed := takePlace()
		if !placed {
			return false
		}
		group.Go(func() error {
			item := f.items[i]
			f.errs[i] = item.call(ctx, func(ctx context.Context) error { return f.do(ctx, i) })
			f.places.leave(item.halted() != nil)
			return nil
		})
	}
	return true
}

// handBack halts the parent if any item has halted, and gives it the errors that items have passed on.
func (f *fanOut) handBack(allBegan bool) {
	if f.parent.halted() != nil {
		return // The workflow is held, and a goroutine may still be using an item.
	}
	var halts []error
	for _, item := range f.items {
		if item == nil {
			continue
		}
		halt := item.halted()
		if halt != nil {
			halts = append(halts, halt)
		}
		f.parent.addSeen(item.takeSeen()...)
		f.parent.refusals = append(f.parent.refusals, item.refusals...)
		f.parent.gaveUp = append(f.parent.gaveUp, item.gaveUp...)
		f.parent.reached = max(f.parent.reached, item.furthest())
		f.parent.doubt = f.parent.doubt && item.doubt
	}
	f.parent.failed = false
	if len(halts) > 0 || !allBegan {
		_ = f.parent.halt(haltedItems(halts))
	}
}

// haltedItems is the errors of the items that have halted. Its message stays short when thousands have.
type haltedItems []error

func (h haltedItems) Unwrap() []error { return h }

func (h haltedItems) Error() string {
	failed := slices.IndexFunc(h, func(err error) bool { return work.OutcomeOf(err) == work.Failed })
	stopped := func(err error) bool { return errors.Is(err, errStopped) }
	first := h[max(failed, slices.IndexFunc(h, func(err error) bool { return !stopped(err) }), 0)]
	if len(h) == 1 {
		return first.Error()
	}
	return fmt.Sprintf("%s (and %d more items have not ended)", first, len(h)-1)
}

// places limits how many items are under way. One that halts keeps its place.
type places struct {
	// most is zero if there is no limit.
	most    int
	changed *sync.Cond
	running int
	kept    int
}

func newPlaces(most int) *places { return &places{most: most, changed: sync.NewCond(new(sync.Mutex))} }

// take waits for a place. It reports false if they are all kept.
func (p *places) take() bool {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	for p.most > 0 && p.running+p.kept >= p.most {
		if p.running == 0 {
			return false
		}
		p.changed.Wait()
	}
	p.running++
	return true
}

// retake is take for an item that has begun, which goes on even if the limit has been lowered since.
func (p *places) retake() bool {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	p.running++
	return true
}

func (p *places) leave(keep bool) {
	p.changed.L.Lock()
	defer p.changed.L.Unlock()
	p.running--
	if keep {
		p.kept++
	}
	p.changed.Signal()
}
