package commit

import (
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// stop asks a workflow to undo its steps. One that is running finds out from its row.
func (tx *Tx) stop(job layout.Task) error {
	if job.Workflow.Stopping() {
		return nil
	}
	if job.Workflow.Cancelled = true; job.State != layout.Claimed {
		return tx.wake(job)
	}
	tx.stageJob(job)
	return nil
}

// wake makes a workflow due now, and withdraws the wake-up that it had, which may be years ahead.
func (tx *Tx) wake(job layout.Task) error {
	if old := tx.commit.Tasks.WatchdogOf(job); job.State.NeedsPerson() {
		tx.outbox.Unlist = append(tx.outbox.Unlist, old)
	} else {
		tx.outbox.Retired = append(tx.outbox.Retired, old)
	}
	return tx.stagePending(job, time.Now().Truncate(time.Microsecond))
}

// newWorkflow returns the state of a workflow that takes the place of whatever has its id.
func (tx *Tx) newWorkflow(id string) (layout.Workflow, error) {
	mailbox, err := tx.newMailbox(id)
	return layout.Workflow{On: true, Mailbox: mailbox}, err
}

// Refuse records in a receipt that its step ended in an error.
func Refuse(r *layout.Receipt, err error) {
	r.Refusal, r.Rejected = causesOf(nil, err), work.VerdictOf(err).Poison
}

// RefusalIn returns the error that a receipt records, or nil.
func RefusalIn(r layout.Receipt) error {
	switch {
	case r.Rejected:
		return work.Reject(recalled(r.Refusal))
	case len(r.Refusal) > 0:
		return recalled(r.Refusal)
	}
	return nil
}
