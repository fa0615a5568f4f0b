package onceward

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/census"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/workflow"
)

// WorkflowState is where a workflow is in its life.
type WorkflowState string

// The states of a workflow. In the last three it has ended.
const (
	WorkflowRunning   = WorkflowState(layout.PhaseRunning)   // it is taking steps, or is due to
	WorkflowWaiting   = WorkflowState(layout.PhaseWaiting)   // for a time, a signal or a child
	WorkflowRetrying  = WorkflowState(layout.PhaseRetrying)  // a step has failed, and will be tried again
	WorkflowUndoing   = WorkflowState(layout.PhaseUndoing)   // it has failed or been cancelled, and is being undone
	WorkflowPaused    = WorkflowState(layout.PhasePaused)    // it takes no step until its function is resumed
	WorkflowHeld      = WorkflowState(layout.PhaseHeld)      // it waits for a person
	WorkflowSucceeded = WorkflowState(layout.PhaseSucceeded) // it has a result
	WorkflowFailed    = WorkflowState(layout.PhaseFailed)
	WorkflowCancelled = WorkflowState(layout.PhaseCancelled)
)

// WorkflowFilter selects the workflows that meet all of its fields that are set.
type WorkflowFilter struct {
	States []WorkflowState // in any of these
	Since  time.Time       // started then or later
	Until  time.Time       // started before then
	Limit  int             // only the latest so many
}

// WorkflowInfo describes one workflow. [Workflow.Result] takes its partition and key.
type WorkflowInfo struct {
	Partition Partition
	Key       string // a run of a debounced or recurring key has one of its own
	State     WorkflowState
	Started   time.Time // or last restarted
	Updated   time.Time // when it last changed, or ended
	Reason    string    // what it waits for, or what went wrong
}

// List returns the workflows of this type in a table, the latest started first. One that
// has ended is kept as long as a receipt. The list is not a snapshot.
//
// If the filter names only states in which a workflow has not ended, List reads each unfinished
// workflow of the type. Otherwise it passes over the whole table, as [Table.Scan] does.
func (w Workflow[T, R]) List(ctx context.Context, table Table, filter WorkflowFilter) ([]WorkflowInfo, error) {
	q := census.Query{Tables: []string{string(table)}, Type: string(w), Since: filter.Since, Until: filter.Until, Limit: filter.Limit}
	for _, state := range filter.States {
		q.Phases = append(q.Phases, layout.Phase(state))
	}
	var list []WorkflowInfo
	what := func() string { return fmt.Sprintf("the workflows of type %q in %s", w, table) }
	err := workflow.Read(ctx, table.across(what), &list, func() error {
		jobs, err := invocation.ListWorkflows(ctx, q)
		for _, job := range jobs {
			list = append(list, WorkflowInfo{
				Partition: table.Partition(layout.UnescapeKey(job.Ref.Partition.Key)), Key: layout.UnescapeKey(job.Ref.ID),
				State: WorkflowState(job.Phase()), Started: job.Created, Updated: job.Updated, Reason: job.CurrentReason(),
			})
		}
		return err
	})
	return list, err
}
