package onceward

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/workflow"
	"github.com/onceward/onceward/internal/storage/codec"
)

// ErrNotPending reports that a job cannot be cancelled or rescheduled, because
// it is running or has ended. Nor can a job be cancelled once it may have had an effect.
var ErrNotPending = layout.ErrNotPending

// JobType is a job's type name, tied to the Go type of its payload. A payload
// may have Validate and DataVersion methods, as for an [EventType].
type JobType[T any] string

// Schedule stages a job, any distance ahead, and returns its id. The job lives in
// the commit's partition, and exists if and only if the commit succeeds. It never
// starts before at.
func (t JobType[T]) Schedule(tx *Tx, at time.Time, data T) (id string) {
	err := codec.Validate(&data)
	if err != nil {
		tx.run.Fail(fmt.Errorf("schedule %q: %w", t, err))
		return ""
	}
	return tx.run.Schedule(string(t), at, &data)
}

// Job is a scheduled job that its handler has claimed.
type Job[T any] struct {
	ID        string    // its key, if [JobType.Start] gave it one
	Partition Partition // where it was scheduled
	Due       time.Time // for a workflow, when it was first due, however often it has waited
	Tick      time.Time // the time in its zone that a job of a [Recurrence] stands for, on every attempt
	Attempt   int       // counts from 1; a Snooze uses none
	Data      T
}

// Finish ends the job in the same batch as its effect, and records a short
// outcome such as "posted". The commit must be in the job's Partition. If the
// claim has passed to another worker, the commit writes nothing.
//
// Call it in the handler's last commit. If the process dies after Finish the job stays
// done, so the linter refuses a later step. An error that the handler returns afterwards
// reopens the job, and is treated as any other. A job that does not call Finish ends
// when its handler returns nil.
func (j Job[T]) Finish(tx *Tx, outcome string) { tx.run.FinishJob(j.ID, outcome) }

// JobState is where a job is in its life.
type JobState string

// The states of a job.
const (
	JobPending     = JobState(layout.Pending)     // waiting for its time, or for a retry
	JobClaimed     = JobState(layout.Claimed)     // running
	JobDone        = JobState(layout.Done)        // ended by its handler
	JobCancelled   = JobState(layout.Cancelled)   // ended by CancelJob, or by an operator
	JobStranded    = JobState(layout.Stranded)    // single-shot, and nobody knows whether it happened
	JobQuarantined = JobState(layout.Quarantined) // rejected, or out of attempts
)

// JobInfo describes a scheduled job. An ended job is kept as long as a receipt.
type JobInfo struct {
	ID       string
	Type     string
	State    JobState
	Due      time.Time
	Attempts int
	Outcome  string // of its last run; what Finish was given, once it is done
	Reason   string // why it is not done
}

// Job describes a job of the partition, or returns [ErrNotFound].
func (p Partition) Job(ctx context.Context, id string) (JobInfo, error) {
	var info JobInfo
	from := p.describe("the job", id)
	from.Impersonal = func() bool { return info.Type == layout.ErasureType } // or to wait for an erasure would hold it up
	err := workflow.Read(ctx, from, &info, func() (err error) {
		info, err = jobInfo(invocation.LookUpJob(ctx, p.stored(), id))
		return err
	})
	return info, err
}

// Job describes a job of the commit's partition, or returns [ErrNotFound].
func (tx *Tx) Job(id string) (JobInfo, error) { return jobInfo(tx.run.Job(id)) }

// CancelJob stages the end of a pending or quarantined job. Once the commit has
// succeeded the job has had no effect, and will not run. Cancelling it again is no
// change. It returns [ErrNotFound] or [ErrNotPending].
//
// A job that has run can be cancelled only if each run ended in [Snooze] or
// [NotHappened], without a [Once] or a commit that changed something.
//
// A [Workflow] can be cancelled until it has ended, or has passed its [PointOfNoReturn]. It
// finishes the step that is under way, takes no other, and then runs its [Undo] closures.
// If that step was its last, it has succeeded all the same: [Workflow.Result] tells which.
// One that has yet to run is run as far as its first step, for any Undo above that.
func (tx *Tx) CancelJob(id string) error { return tx.run.CancelJob(id) }

// RescheduleJob stages a new time for a pending job. It returns [ErrNotFound] or [ErrNotPending].
func (tx *Tx) RescheduleJob(id string, at time.Time) error { return tx.run.RescheduleJob(id, at) }

func jobInfo(j layout.Task, err error) (JobInfo, error) {
	if err != nil {
		return JobInfo{}, err
	}
	return JobInfo{
		ID: layout.UnescapeKey(j.Ref.ID), Type: j.Type, State: JobState(j.State), Due: j.Due,
		Attempts: j.Attempts, Outcome: string(j.Outcome), Reason: j.Reason,
	}, nil
}
