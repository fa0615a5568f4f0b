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
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
)

// Code is a workflow as the user wrote it, bound to its job's payload.
type Code struct {
	// Handler calls the user's function, and leaves what that returns in Result.
	Handler func(ctx context.Context, due time.Time) error
	// Result points to a variable of the workflow's result type.
	Result any
	// Invalid is what the payload's Validate method has just said. It counts only before the first step.
	Invalid error
}

// Workflows is what an app's workflows share. Run finds it in the handler's context.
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

// Run runs a workflow as far as it can go, for the job that ctx has claimed.
func Run(ctx context.Context, code Code) error {
	scope, workflows, err := invocation.Using[Workflows](ctx)
	if err != nil {
		return err
	}
	r := newRun(workflows, scope, code, newJournal(workflows, scope.Invocation(), isRehearsal(ctx)), probeIn(ctx))
	r.inv.AtEnd(r.keep, r.then)
	ctx = r.inv.Counting(ctx, r.journal.attempts)
	err = r.load(ctx)
	if err == nil {
		err = r.drive(ctx)
	}
	return r.end(ctx, err)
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
