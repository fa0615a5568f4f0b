package oncetest

import (
	"cmp"
	"context"
	"slices"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
)

// Held is an event, a job or an effect that needs a person, as "onceward jobs list" shows it.
type Held struct {
	Function string
	Type     string // of the event or job
	EventID  string
	Name     string // of the Once, if it is one
	Reason   string
	Attempts int

	job layout.Task
}

// Quarantined returns what has been rejected or has run out of attempts, the oldest first.
func (w *World) Quarantined() []Held {
	w.askedForHeld = true
	return w.held(layout.Quarantined)
}

// Stranded returns the single-shot effects whose outcome nobody knows, the oldest first.
func (w *World) Stranded() []Held { return w.held(layout.Stranded) }

func (w *World) held(state layout.State) (all []Held) {
	for job, err := range inspect.Tasks(context.Background(), w.office, inspect.Query{States: []layout.State{state}}) {
		w.must(err)
		all = append(all, Held{
			Function: job.Function, Type: job.Type, EventID: job.EventID, Name: job.Name,
			Reason: job.Reason, Attempts: job.Attempts, job: job,
		})
	}
	slices.SortFunc(all, func(a, b Held) int {
		return cmp.Or(a.job.Created.Compare(b.job.Created), cmp.Compare(len(a.EventID), len(b.EventID)),
			cmp.Compare(a.EventID, b.EventID), cmp.Compare(a.job.Ref.ID, b.job.Ref.ID))
	})
	return all
}

// ResolveHappened says that a stranded effect did happen, and what its Once is to
// return. The work that waited goes on from there.
func (w *World) ResolveHappened(stranded Held, result any) {
	w.t.Helper()
	encoded, err := codec.Marshal(result)
	w.must(err)
	w.operate(func(ctx context.Context) error {
		return errorOf(w.office.Tasks.Resolve(ctx, stranded.job, true, encoded))
	})
}

// ResolveNotHappened says that a stranded effect did not happen, so it is run again.
func (w *World) ResolveNotHappened(stranded Held) {
	w.t.Helper()
	w.operate(func(ctx context.Context) error {
		return errorOf(w.office.Tasks.Resolve(ctx, stranded.job, false, nil))
	})
}

// Retry runs something quarantined again, as a person would once its cause is fixed.
func (w *World) Retry(quarantined Held) {
	w.t.Helper()
	w.operate(func(ctx context.Context) error {
		return errorOf(w.office.Tasks.Retry(ctx, quarantined.job, task.RetryOptions{Unsafe: true}))
	})
}
