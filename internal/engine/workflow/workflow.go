// Package workflow runs a job of many steps, some of which wait.
//
// The handler runs from the top each time. A step that has finished is in the job's
// journal, and gives the handler what it gave before. Four rules make that safe.
//
// The first run sees what every resume will see. A step's result or error is encoded,
// and the handler gets what is decoded from that (step.go, errors.go). A read between
// steps is recorded too (read.go).
//
// A resume must meet its record. Nothing new happens until the handler has come to every
// step in the journal. If it does not, the workflow is held, with nothing undone
// (replay.go). Code says what a deployment has changed with the calls in change.go.
//
// Only the business undoes: a final error that the handler returns, or a cancellation
// that has stopped a step (run.go, undo.go). A panic or a mismatch never does.
//
// Doubt belongs to a step. Before a step can have an effect, the journal says that it
// has begun. The same write stores the outcome of the step before, so a step costs one
// request (journal.go). A commit in the job's own partition is itself that write (commit.go).
//
// A step that must wait, or that will be tried again, halts its branch: the handler, or
// one item of an Each. Every later step of that branch returns the same error, and the
// run ends with it, whatever the handler returns (branch.go). The job is then pending,
// like any other (ending.go).
package workflow

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
)

// Workflows is what an app's workflows share. A handler that reads a workflow's result finds it in its context.
type Workflows struct {
	db        *db.DB
	wakeups   *wakeup.Wakeups
	tasks     *task.Tasks
	functions work.Functions

	journals recentJournals
}

// New returns an app's workflows. It does no I/O.
func New(database *db.DB, wakeups *wakeup.Wakeups, tasks *task.Tasks, functions work.Functions) *Workflows {
	return &Workflows{db: database, wakeups: wakeups, tasks: tasks, functions: functions}
}

// Runnable is one run of a workflow, from before its job is claimed until the write that ends the run.
type Runnable struct {
	workflows *Workflows
	code      work.Workflow
	rehearsal bool
	run       *run // It is nil unless the handler has been started.
}

// Prepare returns a run of a workflow that has yet to begin.
func (ws *Workflows) Prepare(code work.Workflow) *Runnable {
	return &Runnable{workflows: ws, code: code}
}

// Rehearsal returns a handler that only replays the journal. It takes no step and writes
// nothing, and returns the error with which a real run would be held or fail before it could.
func (ws *Workflows) Rehearsal(code work.Workflow) func(context.Context) error {
	rehearsal := &Runnable{workflows: ws, code: code, rehearsal: true}
	return rehearsal.Run
}

// Run runs the workflow as far as it can go, for the job that ctx has claimed.
func (w *Runnable) Run(ctx context.Context) error {
	scope, err := invocation.Of(ctx)
	if err != nil {
		return err
	}
	r := newRun(w.workflows, scope, w.code, newJournal(w.workflows, scope, w.rehearsal), probeIn(ctx))
	w.run = r
	ctx = r.inv.Counting(ctx, r.journal.attempts)
	err = r.load(ctx)
	if err == nil {
		err = r.drive(ctx)
	}
	return r.end(ctx, err)
}

// Keep adds what the run has done to its job's row. It is the Keep of the run's task.Ending.
func (w *Runnable) Keep(job *layout.Task) {
	if w.run != nil {
		w.run.keep(job)
	}
}

// Then sees to what came for the job while it ran. It is the Then of the run's task.Ending.
func (w *Runnable) Then(job *layout.Task) {
	if w.run != nil {
		w.run.then(job)
	}
}

// load reads the journal, and refuses a workflow that must not begin.
func (r *run) load(ctx context.Context) error {
	err := r.adoptJob(ctx)
	if err != nil {
		return err
	}
	err = r.journal.load(ctx)
	if err != nil {
		return err
	}
	err = r.adoptJournal(ctx)
	if err != nil {
		return err
	}
	err = r.undoIfForced(ctx)
	if err != nil {
		return err
	}
	if r.journal.size() > 0 || r.journal.state().Stopping() {
		return nil
	}
	if r.code.Invalid != nil {
		return work.Reject(r.code.Invalid)
	}
	err = codec.Storable(r.code.Result)
	if err != nil {
		return work.Reject(fmt.Errorf("its result would not survive storage: %w", err))
	}
	return nil
}

// adoptJob makes a workflow of a job that was scheduled while its type was an ordinary job's.
func (r *run) adoptJob(ctx context.Context) error {
	job := r.inv.Job()
	if job.Workflow.On {
		return nil
	}
	if len(job.History) > 0 && !r.inv.Forced() {
		return work.Reject(errors.New("the job ran before its type became a workflow, so its commits would be made again: retry it with --force if that is safe"))
	}
	job.Workflow.On = true
	return r.journal.amend(ctx, func(t *layout.Task) {
		t.Workflow.On = true
		t.Workflow.Due = job.Due
	})
}
