package operator

import (
	"context"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/ops/spill"
)

var (
	// DeadLetters are the kinds of task that hold an event.
	DeadLetters = layout.KindsWith(func(k layout.Traits) bool { return k.HoldsEvent })
	// Unfinished are the states of a task that has not ended.
	Unfinished = slices.Concat(inspect.Waiting, inspect.Open)
	// States are all of a task's states, the most urgent first.
	States = slices.Concat(Unfinished, inspect.Ended)
)

// WorkflowKind has a Filter select the jobs that are workflows. No task is stored under it.
const WorkflowKind layout.Kind = "workflow"

// Filter selects the tasks that meet all of its fields that are set. Letter case is ignored.
type Filter struct {
	IDs      []string                 // of tasks, or of their events; one that matches nothing is an error
	MoreIDs  iter.Seq2[string, error] // the same, for more than fit in memory; it is read once
	Kinds    []layout.Kind
	States   []layout.State
	Function string
	Type     string
	Outcome  string
	Reason   string // part of the reason, or of its cause
	Group    string // a Group's Key

	Since, Until               time.Time // a Row's Time: from Since, and before Until
	CreatedSince, CreatedUntil time.Time // the same, for its Created
	AsOf                       time.Time // not changed after this
}

// HasIDs reports whether the filter selects by id.
func (f Filter) HasIDs() bool { return len(f.IDs) > 0 || f.MoreIDs != nil }

// ids yields the filter's ids.
func (f Filter) ids() iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for _, id := range f.IDs {
			if !yield(id, nil) {
				return
			}
		}
		if f.MoreIDs != nil {
			f.MoreIDs(yield)
		}
	}
}

// Tasks yields what the filter selects, each once. Memory does not grow with their number.
func (o *Operator) Tasks(ctx context.Context, f Filter) iter.Seq2[layout.Task, error] {
	if f.HasIDs() {
		// Nothing is yielded until every id has been found, so that a mistyped one stops a command before it acts.
		return o.named(ctx, f)
	}
	halts, err := o.Engine.Controls.Halts(ctx)
	if err != nil {
		return seq.Of[layout.Task](nil, err)
	}
	unfinished := !among(f.States, layout.Done) && !among(f.States, layout.Cancelled)
	listed := inspect.Tasks(ctx, o.Engine, inspect.Query{States: f.States, Kinds: f.storedKinds(), Unfinished: unfinished})
	selected := seq.Filter(seq.Map(listed, halts.Mark), o.matcher(f))
	// A task that changes moves to another place in the listing, where it may come up again.
	return spill.Distinct(ctx, selected, func(t layout.Task) string { return t.Ref.String() })
}

// storedKinds returns the kinds that the selected tasks have in the store.
func (f Filter) storedKinds() []layout.Kind {
	if slices.Contains(f.Kinds, WorkflowKind) {
		return append(slices.Clone(f.Kinds), layout.Scheduled)
	}
	return f.Kinds
}

func among[T comparable](list []T, v T) bool { return len(list) == 0 || slices.Contains(list, v) }

// within reports whether a time is from since and before until. A zero bound is open.
func within(at, since, until time.Time) bool {
	return !at.Before(since) && (until.IsZero() || at.Before(until))
}

func (o *Operator) matcher(f Filter) func(layout.Task) bool {
	var functions []string
	fn, ok := o.App.Find(f.Function)
	if ok {
		functions = append([]string{fn.Name}, fn.Formerly...)
	}
	same := func(want, got string) bool { return want == "" || strings.EqualFold(want, got) }
	reason := strings.ToLower(f.Reason)
	mentions := func(text string) bool { return strings.Contains(strings.ToLower(text), reason) }
	return func(t layout.Task) bool {
		return (among(f.Kinds, t.Kind) || t.Workflow.On && among(f.Kinds, WorkflowKind)) && among(f.States, t.State) &&
			(same(f.Function, t.Function) || slices.Contains(functions, t.Function)) &&
			same(f.Type, t.Type) && same(f.Outcome, string(t.Outcome)) &&
			within(timeOf(t), f.Since, f.Until) && within(t.Created, f.CreatedSince, f.CreatedUntil) &&
			(f.AsOf.IsZero() || !t.Updated.After(f.AsOf)) &&
			(reason == "" || mentions(reasonOf(t)) || mentions(CauseOf(reasonOf(t)))) &&
			(f.Group == "" || f.Group == groupOf(RowOf(t)).Key())
	}
}
