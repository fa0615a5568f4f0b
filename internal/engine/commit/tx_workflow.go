package commit

import (
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/store"
)

// stop asks a workflow to undo its steps. One that is running finds out from its row.
func (tx *Tx) stop(job layout.Task) error {
	if job.Workflow.Stopping() {
		return nil
	}
	if job.Workflow.NoReturn {
		return job.PastNoReturn()
	}
	job.AskToStop()
	if job.State != layout.Claimed {
		return tx.wake(job)
	}
	tx.stageJob(job)
	return nil
}

// wake makes a workflow due now, and withdraws the wake-up that it had, which may be years ahead.
func (tx *Tx) wake(job layout.Task) error {
	tx.withdrawWakeup(job)
	return tx.stagePending(job, time.Now().Truncate(time.Microsecond))
}

// newWorkflow returns the state of a workflow that takes the place of whatever has its id.
func (tx *Tx) newWorkflow(id string) (layout.Workflow, error) {
	mailbox, err := tx.newMailbox(id)
	return layout.Workflow{On: true, Mailbox: mailbox}, err
}

// Fence makes the commit depend on the claim of the workflow that is making it, and has its batch
// store some rows of that workflow's journal too. It returns the job as the commit finds it.
func (tx *Tx) Fence(journal []store.Op) layout.Task {
	claim := tx.commit.inv.Job()
	known := tx.commit.committer.tasks.Held(*claim)
	row := tx.stage(claim.Ref.Key())
	if tx.commit.strategy.guesses() {
		row.Assume(known.Row())
	}
	job, err := tx.loadJob(layout.UnescapeKey(claim.Ref.ID))
	if err == nil && !job.HeldBy(claim.Owner) {
		err = task.ErrClaimLost
	}
	if err != nil {
		tx.Fail(err)
		return known
	}
	row.Pin()
	tx.chunks = append(tx.chunks, journal...)
	return job
}

// StartChild is Start for a workflow that the one making the commit will wait for.
func (tx *Tx) StartChild(workflowType, id string, data any) {
	started := tx.Start(workflowType, id, data, Keyed{At: time.Now()})
	if !started {
		return
	}
	child, err := tx.loadJob(id)
	if err != nil {
		tx.Fail(err)
		return
	}
	child.Parent = tx.commit.inv.Job().Ref.String()
	tx.stage(child.Ref.Key()).Replace(child.Columns())
}

// maxResultBytes is the most that the commit's closure may return.
func (c *commit) maxResultBytes() int {
	if c.inv.Function().Workflow {
		return layout.MaxWorkflowResultBytes
	}
	return layout.MaxResultBytes
}
