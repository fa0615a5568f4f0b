package operator

import (
	"context"
	"fmt"
	"iter"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/census"
	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/ops/spill"
)

// Workflow is a workflow as its listing shows it. Scripts rely on its JSON.
type Workflow struct {
	ID      string       `json:"id"`
	Type    string       `json:"type"`
	State   layout.Phase `json:"state"`
	Started time.Time    `json:"started"`
	Updated time.Time    `json:"updated"`
	Reason  string       `json:"reason"` // what it waits for, or what went wrong
}

// Workflows yields the workflows that the query selects, the latest started first. If that names no table, it looks in all.
// It has found them all before it yields the first, and meanwhile tells progress how many.
func (o *Operator) Workflows(ctx context.Context, q census.Query, progress func(found int)) iter.Seq2[Workflow, error] {
	return seq.From(func(yield func(Workflow) bool) error {
		sorted, err := spill.New[Workflow](ctx)
		if err != nil {
			return err
		}
		defer sorted.Close()
		err = o.findWorkflows(ctx, q, sorted, progress)
		if err != nil {
			return err
		}
		yielded := 0
		for w, err := range sorted.ByKey(ctx) {
			yielded++
			if err != nil || !yield(w) || yielded == q.Limit {
				return err
			}
		}
		return nil
	})
}

func (o *Operator) findWorkflows(ctx context.Context, q census.Query, into *spill.Map[Workflow], progress func(found int)) (err error) {
	if len(q.Tables) == 0 && q.WantsEnded() {
		q.Tables, err = inspect.Tables(ctx, o.Engine)
		if err != nil {
			return err
		}
	}
	found := 0
	for t, err := range o.Engine.Census.Unsorted(ctx, q) {
		if err != nil {
			return err
		}
		w := Workflow{ID: t.Ref.String(), Type: t.Type, State: t.Phase(), Started: t.Created.UTC(), Updated: t.Updated.UTC(), Reason: t.CurrentReason()}
		added, err := into.Add(census.Rank(t), w)
		if err != nil {
			return err
		}
		if added {
			found++
			progress(found)
		}
	}
	return nil
}

// sender stands in for a function when a person sends a signal.
var sender = &work.Function{Function: manifest.Function{Name: "Operator"}}

// Signal sends a signal to the workflow or the series that has the id. Unlike an app, a
// person is there to be told, so it refuses one that no workflow is left to take.
func (o *Operator) Signal(ctx context.Context, id string, m layout.Message) (layout.TaskRef, error) {
	err := commit.CheckMessage(m)
	if err != nil {
		return layout.TaskRef{}, err
	}
	job, err := o.One(ctx, Filter{IDs: []string{id}, Kinds: []layout.Kind{layout.Scheduled}})
	if err != nil {
		return layout.TaskRef{}, err
	}
	to := job.Recipient()
	to.Key = layout.UnescapeKey(job.Ref.ID) // a run that is named gets the signal, whether or not it is its series' current one
	err = o.Engine.Invoke(ctx, work.NewCall(zap.NewNop()), sender, invocation.Request{}, func(ctx context.Context) error {
		return commit.DeliverSignal(ctx, layout.Signal{Recipient: to, Message: m})
	})
	if err != nil {
		return job.Ref, fmt.Errorf("send %.100q to %s: %w", m.Name, job.Ref, err)
	}
	return job.Ref, nil
}
