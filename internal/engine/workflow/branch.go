package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// Why a branch halts, other than for a failure.
var (
	errWaiting = errors.New("waiting")
	errYielded = fmt.Errorf("%w for its next run", errWaiting)
	errStopped = work.Reject(errors.New("the workflow takes no more steps, because it has been cancelled or has failed"))
)

func yield() error { return work.WaitFor(time.Now(), errYielded) }

// branch is a sequence of steps: the handler, an item of an Each, or the closure of a Step or an Undo.
type branch struct {
	pass  *pass
	scope *invocation.Scope
	// outer is the branch that this one is within, if any.
	outer *branch

	// id is what the branch's steps have as layout.Step.In.
	id string
	// path names, for people, the keys of the items that the branch is in.
	path string
	// items identifies those items, for stable ids.
	items string
	// inner means that the branch is within a Step or an Undo, which a cancellation does not interrupt.
	inner bool
	// alone means that the branch is within no Each, so nothing runs beside it.
	alone bool
	// past means that the workflow has gone on beyond the Each that the branch is an item of.
	past bool

	// busy is set while the branch takes a step, and for good once it has ended. Whoever
	// sets it may use the fields below, and so may whoever started a branch that has ended.
	busy atomic.Bool
	// doubt is the branch's own view of layout.EarlierJournal.Unsure.
	doubt bool
	// reached is the order of the latest Undo, or step of an item, that the branch has come past.
	reached int
	// failed means that the branch's last step gave it an error.
	failed bool
	// refusals each make a commit's refusal final, once the handler has acted on it.
	refusals []func(context.Context) error
	// gaveUp holds the steps that a person could have tried again, until the handler has acted on that.
	gaveUp []string

	mu       sync.Mutex
	haltedBy error
	// last is the key of the branch's last step, or where an item began.
	last string
	// reads counts how often the branch has made each read since then.
	reads map[string]int
	// seen holds the reads that are not in the journal yet, because the handler has not acted on them.
	seen []*step
}

type branchKey struct{}

// branchOf returns nil outside a workflow.
func branchOf(ctx context.Context) *branch {
	b, _ := ctx.Value(branchKey{}).(*branch)
	scope, _ := invocation.Of(ctx)
	if b == nil || scope.Invocation() != b.scope.Invocation() {
		return nil
	}
	return b
}

// outsideBranch returns a context in which commits and reads are not steps.
func outsideBranch(ctx context.Context) context.Context {
	return context.WithValue(ctx, branchKey{}, (*branch)(nil))
}

func notInWorkflow(call string) error {
	return work.Reject(work.NotHappened(fmt.Errorf("%s is only for a workflow: register the handler with runtime.OnWorkflow", call)))
}

// call runs the user's code as the branch. If the branch halts, that is its error.
// A panic halts it too, so that the code around it cannot take that for an outcome.
func (b *branch) call(ctx context.Context, code func(context.Context) error) error {
	var outcome error
	panicked := work.Recovered(func() error {
		outcome = code(context.WithValue(b.scope.In(ctx), branchKey{}, b))
		return nil
	})
	inUse := b.busy.Swap(true)
	if inUse {
		return b.halt(b.pass.hold(errors.New("a goroutine is still taking a step after its code has returned: to take steps side by side, use onceward.Each")))
	}
	snoozes := work.OutcomeOf(outcome) == work.Snoozed && !isRestart(outcome)
	switch {
	case panicked != nil:
		return b.halt(panicked)
	case b.inner && isRestart(outcome):
		return b.halt(b.pass.hold(errors.New("Restart is inside a Step or an Undo: return it from the handler itself")))
	case snoozes && b.stopping():
		return b.halt(errStopped)
	case snoozes:
		return b.halt(outcome)
	}
	if outcome == nil {
		b.gaveUp = nil
	}
	// Code that returns an ordinary error wants its last refusal decided afresh, and its last reads made again.
	if b.halted() == nil && work.OutcomeOf(outcome) != work.Failed && !b.inner {
		_ = b.settle(ctx) // A failure halts the branch.
	}
	return cmp.Or(b.halted(), outcome)
}

// halt makes err the error of every later step of the branch, unless there is one already. It returns the error that holds.
func (b *branch) halt(err error) error {
	b.mu.Lock()
	b.haltedBy = cmp.Or(b.haltedBy, err)
	b.mu.Unlock()
	return b.halted()
}

func (b *branch) halted() error {
	held := b.pass.heldFor()
	b.mu.Lock()
	defer b.mu.Unlock()
	return cmp.Or(held, b.haltedBy)
}

// occupy calls do unless the branch has halted, and keeps anything else from using the branch meanwhile.
func (b *branch) occupy(what string, do func() error) error {
	inUse := b.busy.Swap(true)
	if inUse {
		return b.pass.hold(fmt.Errorf("%s was given a context that is in use elsewhere: "+
			"to take steps side by side use onceward.Each and not goroutines, and inside a closure use the closure's own context", what))
	}
	defer b.busy.Store(false)
	err := b.halted()
	if err != nil {
		return err
	}
	return do()
}

// proceed is occupy for something that shows that the handler has acted on the errors it was last given.
func (b *branch) proceed(ctx context.Context, what string, do func() error) error {
	return b.occupy(what, func() error {
		b.gaveUp = nil
		err := b.settle(ctx)
		if err != nil {
			return err
		}
		return do()
	})
}

// settle makes the refusals that the branch has been given final, and what it has read.
func (b *branch) settle(ctx context.Context) error {
	for _, read := range b.takeSeen() {
		read.save()
	}
	for len(b.refusals) > 0 {
		err := b.refusals[0](ctx)
		if err != nil {
			return b.halt(err)
		}
		b.refusals = b.refusals[1:]
	}
	return nil
}

// hasPassed reports whether the workflow has been further than the place that the branch has come to.
func (b *branch) hasPassed() bool { return b.past || b.pass.replay.stepsAhead(b.id) > 0 }

// furthest returns the order of the latest step that the branch has come past.
func (b *branch) furthest() int {
	b.mu.Lock()
	last := b.last
	b.mu.Unlock()
	return max(b.reached, b.pass.run.journal.entry(last).Step.Order)
}

// stopping reports whether the branch may begin nothing more.
func (b *branch) stopping() bool { return !b.inner && b.pass.run.journal.state().Stopping() }

// closure returns the branch for the closure of a Step or an Undo.
func (b *branch) closure(name string) *branch {
	key := "(" + name + ")"
	return &branch{
		pass: b.pass, outer: b, scope: b.scope.ItemScope(key, key), id: b.id, path: b.path + key + "/",
		items: b.items, inner: true, alone: b.alone, doubt: b.doubt,
	}
}

// StableID returns an id that is the same on every delivery of the work. It
// differs in each item of an Each, and is the same in a workflow's steps and Undos as around them.
func StableID(ctx context.Context, name string) string {
	scope, err := invocation.Of(ctx)
	if err != nil {
		panic("onceward.StableID: " + err.Error())
	}
	item, _ := scope.Item()
	b := branchOf(ctx)
	if b != nil && !idsDifferInEachStep(b.pass.run.journal.state()) {
		item = b.items
	}
	return scope.Invocation().StableID(item, name)
}

// describe returns the start of the entry for a step of the branch.
func (b *branch) describe(kind layout.StepKind, name string) layout.Step {
	return layout.Step{Name: layout.Clip(b.path + name), Kind: kind, In: b.id, Inner: b.inner}
}
