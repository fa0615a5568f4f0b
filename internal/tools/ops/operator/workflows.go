package operator

import (
	"context"
	"fmt"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/census"
	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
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

// Workflows lists the workflows that the query selects. If that names no table, it looks in all.
func (o *Operator) Workflows(ctx context.Context, q census.Query) ([]Workflow, error) {
	var err error
	if len(q.Tables) == 0 && q.WantsEnded() {
		q.Tables, err = inspect.Tables(ctx, o.Engine)
		if err != nil {
			return nil, err
		}
	}
	jobs, err := o.Engine.Census.Workflows(ctx, q)
	list := make([]Workflow, len(jobs))
	for i, t := range jobs {
		list[i] = Workflow{ID: t.Ref.String(), Type: t.Type, State: t.Phase(), Started: t.Created.UTC(), Updated: t.Updated.UTC(), Reason: t.CurrentReason()}
	}
	return list, err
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
		_, _, err := commit.Commit(ctx, to.Home(), "signal", func(tx *commit.Tx) ([]byte, error) {
			return nil, tx.Deliver(layout.Signal{Recipient: to, Message: m})
		})
		return err
	})
	if err != nil {
		return job.Ref, fmt.Errorf("send %.100q to %s: %w", m.Name, job.Ref, err)
	}
	return job.Ref, nil
}
