package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
)

// ending is what a run has to tell its job's row.
type ending struct {
	outcome work.Outcome
	// waits means that every branch has ended or come to a wait.
	waits bool
	// listening means that one of those waits is for a signal.
	listening atomic.Bool
	undone    bool
	// failure is why the workflow is held past its point of no return.
	failure string
	result  codec.Stored
	restart *restart
}

// succeed follows a handler that has reached its end. No cancellation changes that.
func (r *run) succeed() error {
	result, err := codec.MarshalResult(r.code.Result)
	if err == nil && len(result) > layout.MaxWorkflowResultBytes {
		err = tooLarge(result)
	}
	if err != nil {
		return work.Reject(fmt.Errorf("its result cannot be stored: %w", err))
	}
	r.ending.result = codec.Stored{JSON: result, Version: codec.VersionOf(r.code.Result)}
	if len(result) > layout.MaxResultBytes {
		job := r.inv.Job()
		row := layout.Receipt{At: time.Now(), Job: cmp.Or(job.Parent, job.Ref.String()), Result: result}
		r.journal.queue(layout.JournalRows(job.ResultKey(), row))
	}
	return nil
}

// end stores what will not fit the write that ends the run, and returns the run's error.
func (r *run) end(ctx context.Context, err error) error {
	if r.journal.rehearsal {
		return err
	}
	if !r.matched && !r.wentOn.Load() {
		r.journal.discard() // If those steps were kept, the code that fits the journal would no longer do so.
	}
	unstored := r.journal.shrink(ctx)
	if unstored != nil {
		err = unstored
		r.ending.undone = false
	}
	r.ending.outcome = work.OutcomeOf(err)
	r.ending.waits = r.ending.outcome == work.Snoozed && !errors.Is(err, errYielded)
	if r.ending.outcome == work.Snoozed && r.ending.restart == nil && r.matched && !r.hasFailures() {
		r.workflows.journals.keep(r.inv.Job().Owner, r.journal.snapshot())
	}
	return err
}

// keep adds what the run has done to its job's row, in the write that ends the run.
func (r *run) keep(t *layout.Task) {
	r.journal.attachRest(t)
	t.AllowOld = false // A person forces one run.
	if r.ending.outcome == work.Failed && r.tries > 0 {
		t.Attempts = r.tries
	}
	w := &t.Workflow
	w.LastRun = r.inv.Job().Owner
	w.Listening = r.ending.listening.Load() && r.ending.outcome == work.Snoozed
	w.Undone = w.Undone || r.ending.undone
	if !w.Undoing {
		w.Failure = r.ending.failure
	}
	w.Unsure = w.Unsure && !r.ending.waits
	switch {
	case r.ending.outcome == work.Snoozed && r.ending.restart != nil:
		r.ending.restart.apply(t)
	case r.ending.outcome == work.Applied && !w.Undone:
		w.Cancelled = false // It came too late to stop a step.
		w.ResultVersion = r.ending.result.Version
		w.LargeResult = len(r.ending.result.JSON) > layout.MaxResultBytes
		if !w.LargeResult {
			t.Result = r.ending.result.JSON
		}
	}
}

// then has the last word on the job's state. It sees to what came for the job while it ran.
func (r *run) then(t *layout.Task) {
	w := t.Workflow
	claimed := r.inv.Job().Workflow
	cancelled := w.Cancelled && !claimed.Cancelled && !w.Undoing
	signalled := w.Listening && w.Signals != claimed.Signals
	childEnded := w.Nudged && r.ending.outcome == work.Snoozed
	switch {
	case t.State == layout.Done && w.Undone:
		endUndone(t)
	case cancelled || signalled || childEnded:
		t.State = layout.Pending
		t.Due = time.Now()
	}
}

// endUndone says in a workflow's row why it was undone.
func endUndone(t *layout.Task) {
	t.Outcome = work.Failed
	if t.Workflow.Cancelled {
		t.State = layout.Cancelled
		t.Outcome = work.Outcome(layout.Cancelled)
	}
	t.Reason = t.Workflow.Failure
	last := &t.History[len(t.History)-1]
	last.Outcome = t.Outcome
	last.Error = t.Reason
}
