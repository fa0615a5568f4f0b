package commit

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// Schedule stages a job in the commit's partition, and returns its id.
func (tx *Tx) Schedule(jobType string, at time.Time, data any) string {
	id, err := tx.schedule(jobType, at, data)
	if err != nil {
		tx.Fail(fmt.Errorf("schedule %q: %w", jobType, err))
	}
	return id
}

func (tx *Tx) schedule(jobType string, at time.Time, data any) (string, error) {
	id, err := tx.freeJobID()
	if err != nil {
		return "", err
	}
	job, err := tx.newJob(jobType, id, data)
	if err != nil {
		return "", err
	}
	return id, tx.stagePending(job, at)
}

func (tx *Tx) ref(id string) layout.TaskRef {
	return layout.TaskRef{Partition: tx.commit.partition, ID: layout.EscapeKey(id)}
}

// newJob returns a job that takes the place of any with its id. It stages the payload's chunks.
func (tx *Tx) newJob(jobType string, id string, data any) (job layout.Task, _ error) {
	fn := tx.commit.committer.functions.ByJobType[jobType]
	if fn == nil {
		return job, errors.New("no function handles that job type: register one with runtime.OnJob")
	}
	payload, err := EncodePayload(data)
	if err != nil {
		return job, err
	}
	job = layout.Task{
		Ref: tx.ref(id), Kind: layout.Scheduled, Function: fn.Name, Type: jobType,
		Trace: tx.commit.inv.Onward(tx.ctx), Created: time.Now(),
		ClaimPart: layout.ClaimPart{SingleShot: fn.Is(declaration.SingleShot)},
		JobPart:   layout.JobPart{DataVersion: codec.VersionOf(data)},
	}
	job.Body = layout.BodyOf(tx.stage(job.Ref.Key()).Stored())
	// This run may have staged the job before.
	tx.chunks = slices.DeleteFunc(tx.chunks, func(op store.Op) bool { return layout.IsChunkOf(op.Key, job.Ref.Key()) })
	job.ReplacePayload(payload)
	tx.chunks = append(tx.chunks, job.Chunks...)
	if fn.Workflow {
		job.Workflow, err = tx.newWorkflow(id)
	}
	return job, err
}

// EncodePayload returns a job's data as it is stored.
func EncodePayload(data any) ([]byte, error) {
	payload, err := codec.Marshal(data)
	if len(payload) > maxEventBytes {
		return nil, fmt.Errorf("the payload is %d bytes, over the limit of %d (1 MB)", len(payload), maxEventBytes)
	}
	return payload, err
}

// freeJobID passes over ids in use: a job can outlive the receipt of the commit
// that scheduled it, whose key may then come again.
func (tx *Tx) freeJobID() (string, error) {
	for {
		id := tx.newID("job", tx.scheduled)
		tx.scheduled++
		if tx.commit.strategy.guesses() {
			return id, nil
		}
		job, err := tx.loadJob(id)
		if err != nil || !job.Exists() { // An earlier try's fence is no job.
			return id, err
		}
	}
}

// stagePending makes a job due under a new generation, which retires its old wake-up.
func (tx *Tx) stagePending(job layout.Task, at time.Time) error {
	if at.IsZero() || at.UTC().Year() < 1601 || at.UTC().Year() > 9998 {
		return fmt.Errorf("the due time %s is outside the limit of the years 1601 to 9998", at.Format(time.RFC3339))
	}
	job.State = layout.Pending
	job.Due = roundUp(at)
	job.Generation = rand.Text()
	tx.stageJob(job)
	tx.outbox.Watch(tx.commit.committer.tasks.WatchdogOf(job))
	return nil
}

// roundUp rounds to what storage keeps, so that a job is never early.
func roundUp(at time.Time) time.Time { return at.Add(time.Microsecond - 1).Truncate(time.Microsecond) }

func (tx *Tx) stageJob(job layout.Task) {
	if !job.Watched() {
		tx.bagSignals(&job)
	}
	tx.link(job)
	job.Updated = time.Now()
	tx.stage(job.Ref.Key()).Replace(job.Columns())
}

// Job reads a job of the commit's partition, as this run has left it.
// For a debounce with no burst waiting, that is the job which it last started.
func (tx *Tx) Job(id string) (layout.Task, error) {
	job, err := tx.holder(id)
	if err != nil || job.State != layout.Done {
		return job, err
	}
	last, err := tx.lastRun(job)
	return job.CurrentRun(last), err
}

// holder reads the job or the plan that has an id.
func (tx *Tx) holder(id string) (layout.Task, error) {
	job, err := tx.loadJob(id)
	if err == nil && !job.IsJob() {
		return layout.Task{}, job.Ref.NotFound()
	}
	return job, err
}

// loadJob reads whatever task has an id. One that is absent is one whose Exists is false.
func (tx *Tx) loadJob(id string) (layout.Task, error) { return tx.loadTask(tx.ref(id)) }

func (tx *Tx) loadTask(ref layout.TaskRef) (layout.Task, error) {
	row, err := tx.fetch(ref.Key())
	if err != nil {
		return layout.Task{}, err
	}
	columns, exists := row.View()
	if !exists {
		return layout.Task{Ref: ref}, nil
	}
	return layout.TaskFrom(ref.Partition, store.Row{Key: ref.Key(), Columns: columns})
}

// CancelJob stages the cancellation of a job that has had no effect. The job's row is
// version-checked, so either this or a claim wins, never both.
func (tx *Tx) CancelJob(id string) error {
	job, err := tx.holder(id)
	switch {
	case err != nil:
		return err
	case job.IsPlan():
		return tx.cancelSeries(job)
	}
	return tx.cancel(job)
}

func (tx *Tx) cancel(job layout.Task) error {
	switch {
	case job.MustUndo():
		return tx.stop(job)
	case job.Workflow.On && job.State == layout.Cancelled:
		return nil
	case job.MayHaveActed():
		return fmt.Errorf("%w after a run that may have had effects", job.NotPending())
	case job.State == layout.Cancelled:
		return nil
	}
	listed := job.State.NeedsPerson()
	err := job.Cancel()
	if err != nil {
		return err
	}
	tx.stageEnded(job, listed)
	return nil
}

func (tx *Tx) stageEnded(job layout.Task, listed bool) {
	tx.stageJob(job)
	if listed {
		tx.outbox.Unlist(tx.commit.committer.tasks.WatchdogOf(job))
	}
}

// RescheduleJob stages a new due time for a pending job.
func (tx *Tx) RescheduleJob(id string, at time.Time) error {
	job, err := tx.Job(id)
	if err != nil {
		return err
	}
	if job.State != layout.Pending {
		return job.NotPending()
	}
	if job.Due.Equal(at) {
		return nil
	}
	return tx.stagePending(job, at)
}

// FinishJob stages the end of the invocation's own job, fenced by its claim.
func (tx *Tx) FinishJob(id, outcome string) {
	err := tx.finishJob(id, outcome)
	if err != nil {
		tx.Fail(fmt.Errorf("finish job %s: %w", id, err))
	}
}

func (tx *Tx) finishJob(id, outcome string) error {
	claim := tx.commit.inv.Job()
	if claim == nil || claim.Ref.ID != layout.EscapeKey(id) {
		return errors.New("only the invocation that is running a job can finish it")
	}
	if claim.Workflow.On {
		return work.Reject(errors.New("a workflow ends when its handler returns: remove the call of Finish"))
	}
	if claim.Ref.Partition != tx.commit.partition {
		return fmt.Errorf("the commit is in %s, and must be in the job's own partition, %s", tx.commit.partition, claim.Ref.Partition)
	}
	if tx.commit.strategy.guesses() {
		tx.stage(claim.Ref.Key()).Assume(store.Row{Version: claim.Version, Columns: claim.Columns()})
	}
	job, err := tx.Job(id)
	if err != nil {
		return err
	}
	if !job.HeldBy(claim.Owner) {
		return task.ErrClaimLost
	}
	listed := job.State.NeedsPerson()
	// The row keeps its owner, who reopens the job if the rest of the handler fails.
	job.State = layout.Done
	job.Finished = work.Outcome(layout.Clip(cmp.Or(outcome, string(work.Applied))))
	tx.commit.committer.tasks.Record(&job, invocation.CallOf(tx.ctx), work.Outcome(outcome), nil)
	tx.stageEnded(job, listed)
	tx.finishes = true
	return nil
}
