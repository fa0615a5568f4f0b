package commit

import (
	"github.com/onceward/onceward/internal/engine/layout"
)

// A key that debounces or recurs names a series. Its own row is a plan, and each
// run is a job beside it. This file is how a commit gets from the key to the run.

// lastRun reads the job that a plan last started. For any other task, that does not exist.
func (tx *Tx) lastRun(plan layout.Task) (layout.Task, error) {
	if plan.Plan.Last == "" {
		return layout.Task{}, nil
	}
	return tx.loadTask(plan.LastRun())
}

// unfinishedUnder returns the run that a key's task has under way, or else that task.
func (tx *Tx) unfinishedUnder(holder layout.Task) (layout.Task, error) {
	run, err := tx.lastRun(holder)
	if run.Exists() && run.Watched() && run.Type == holder.Type {
		return run, nil
	}
	return holder, err
}

// cancelSeries ends a series, and cancels its current run as CancelJob would. A job
// that is too far on for that is left to finish, so that it cannot keep the series alive.
func (tx *Tx) cancelSeries(plan layout.Task) error {
	run, err := tx.lastRun(plan)
	if err != nil {
		return err
	}
	// A run that ends its own series does not mean to be undone.
	isCaller := tx.commit.inv.Job() != nil && tx.commit.inv.Job().Ref == run.Ref
	if plan.State == layout.Done { // This is a debounce with no burst waiting, so there is only the run to cancel.
		if !run.Exists() || isCaller {
			return plan.NotPending()
		}
		return tx.cancel(run)
	}
	err = tx.cancel(plan)
	if err != nil || !run.Exists() || !run.Watched() || isCaller {
		return err
	}
	if !run.Workflow.On && run.MayHaveActed() {
		return nil
	}
	return tx.cancel(run)
}
