// Package workflow runs a job of many steps, some of which wait.
//
// The handler runs from the top each time. A step that has finished is in the job's
// journal, under its name, and returns what it returned before. The journal is a
// range of receipts in the job's partition, so one read loads it (journal.go).
//
// A step that must wait, or that has failed and will be tried again, halts its branch:
// the handler, or one item of an Each. Every later step of that branch returns the
// same error, and the run ends with it, whatever the handler returns (branch.go).
// The job is then pending, like any other, and nothing is held in memory.
//
// A workflow that is cancelled, or fails for good, takes no new step. Its handler runs
// through the finished ones to collect their Undo closures, and those run (undo.go).
package workflow

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
)

// What became of a workflow that has no result.
var (
	ErrRunning   = errors.New("the workflow has not ended yet")
	ErrFailed    = errors.New("the workflow failed")
	ErrCancelled = errors.New("the workflow was cancelled")
)

// Handler is the user's function. It returns its result as JSON.
type Handler func(context.Context) ([]byte, error)

// run is one invocation of a workflow.
type run struct {
	*invocation.Scope // the outermost
	*journal

	began time.Time
	doubt bool // an earlier run may have taken a step that is not in the journal

	mu     sync.Mutex // for the fields below, and those of every branch
	taken  map[string]bool
	undos  map[string]undo
	skips  int   // how many more steps may be passed over in search of an Undo
	broken error // the code does not fit the journal, or misuses it
	unsure error // of a step that failed in this run, and may have happened

	// How the run ended.
	listening, sawCancel, undone bool
	reachedWait                  bool // every branch has come to a wait, and so to the end of what may have happened
	outcome                      work.Outcome
	result                       []byte
	restart                      *restart
}

// Run runs a workflow's handler as far as it can go, for the job that ctx has claimed.
func Run(ctx context.Context, handler Handler) error {
	s, err := invocation.Of(ctx)
	if err != nil {
		return err
	}
	r := &run{
		Scope: s, journal: newJournal(s), began: time.Now(), undos: map[string]undo{},
		doubt: task.Crashed(*s.Job) || s.Job.Workflow.Unsure, sawCancel: s.Job.Workflow.Cancelled,
	}
	s.Workflow = r
	if err = r.load(ctx); err == nil {
		err = r.drive(ctx, handler)
	}
	if flushErr := r.flush(ctx, rowsPerWrite); flushErr != nil { // the rest go with the run's outcome
		err = fmt.Errorf("store the workflow's steps: %w", flushErr)
	}
	r.outcome = work.OutcomeOf(err)
	return err
}

// drive runs the handler, and does what its error asks for.
func (r *run) drive(ctx context.Context, handler Handler) error {
	result, err := r.pass(ctx, handler)
	state := r.state()
	if r.sawCancel = state.Cancelled; r.broken != nil {
		return r.broken
	}
	if state.Cancelled && r.unsure != nil {
		err = r.unsure
	}
	r.reachedWait = work.OutcomeOf(err) == work.Snoozed && !errors.Is(err, errYielded) && !errors.Is(err, work.ErrSnoozed)
	failed := work.OutcomeOf(err) == work.Failed
	exhausted := failed && r.Attempts() >= r.Tasks.MaxAttempts(r.Job)
	next, restarts := errors.AsType[*restart](err)
	switch {
	case state.Undoing:
	case state.Cancelled:
		if !exhausted && (r.unsure != nil || failed && r.doubt) {
			return err // what is to be undone is not known yet
		}
		if state.GaveUp = r.unsure != nil; state.GaveUp {
			state.Failure = layout.Clip(err.Error())
		}
	case restarts:
		return r.prepareRestart(ctx, next)
	case err == nil:
		r.result = result
		return nil
	case work.VerdictOf(err).Poison, exhausted && len(r.openUndos()) > 0:
		state.Failure, state.GaveUp = layout.Clip(err.Error()), exhausted
		r.Log().Warn("the workflow has failed, and will be undone", zap.Stringer("job", r.Job.Ref), zap.Error(err))
	default:
		return err
	}
	return r.unwind(ctx, handler, state)
}

// pass calls the handler once.
func (r *run) pass(ctx context.Context, handler Handler) ([]byte, error) {
	r.taken = map[string]bool{}
	top := &branch{run: r, doubt: r.doubt && !r.state().Undoing}
	result, err := top.call(ctx, handler)
	if err == nil && len(result) > layout.MaxResultBytes {
		err = top.park(fmt.Errorf("its result is %d bytes, over the limit of %d", len(result), layout.MaxResultBytes))
	}
	return result, err
}

// Unstorable has the workflow quarantined if err, which says why its result cannot be encoded, is not nil.
func Unstorable(ctx context.Context, err error) error {
	if b := branchOf(ctx); err != nil && b.halt(nil) == nil {
		return b.park(fmt.Errorf("its result cannot be stored: %w", err))
	}
	return err
}

// Keep implements invocation.Workflow.
func (r *run) Keep(t *layout.Task) {
	w := &t.Workflow
	w.Unsure = r.unsure != nil || r.doubt && !r.reachedWait
	r.lastWrite(t)
	w.Listening = r.listening && r.outcome == work.Snoozed
	w.Undone = w.Undone || r.undone
	switch {
	case w.Cancelled:
	case r.restart != nil && r.outcome == work.Snoozed:
		*w = layout.Workflow{On: true, Mailbox: w.Mailbox}
		journal := t.Chunks
		t.ReplacePayload(r.restart.payload)
		t.DataVersion = r.restart.version
		t.Instance, t.Created, t.Chunks = layout.Hash(t.Identity()...), time.Now(), slices.Concat(journal, t.Chunks)
	case r.outcome == work.Applied:
		t.Result = r.result
	}
}

// Then implements invocation.Workflow. It sees to what came for the job while it ran.
func (r *run) Then(t *layout.Task) {
	switch w := t.Workflow; {
	case w.Cancelled && !r.sawCancel && !w.Undoing, w.Listening && w.Signals != r.Job.Workflow.Signals:
		t.State, t.Due = layout.Pending, time.Now()
	case t.State == layout.Done && w.Undone:
		outcome := work.Failed
		if w.Cancelled {
			t.State, outcome = layout.Cancelled, work.Outcome(layout.Cancelled)
		}
		last := &t.History[len(t.History)-1]
		last.Outcome, last.Error, t.Outcome, t.Reason = outcome, w.Failure, outcome, w.Failure
	}
}

// Result returns what a workflow's handler returned, or why there is no such thing.
func Result(t layout.Task) ([]byte, error) {
	switch w := t.Workflow; {
	case t.Watched() && !w.Undone:
		return nil, ErrRunning
	case w.Cancelled || t.State == layout.Cancelled && !w.Undoing:
		return nil, ErrCancelled
	case w.Undoing:
		return nil, fmt.Errorf("%w: %s", ErrFailed, w.Failure)
	}
	return t.Result, nil
}

// restart is the error with which a handler asks to begin again with an empty journal.
type restart struct {
	payload []byte
	version string // of the payload, which the old one's may not be
}

func (*restart) Error() string { return "the workflow starts afresh" }

// Restart returns the error with which a handler asks to begin again, with a new payload.
func Restart(payload []byte, version string) error {
	return work.WaitFor(time.Now(), &restart{payload, version})
}

// prepareRestart renews the signals that wait, because a job keeps no row that was
// due to expire before the job began.
func (r *run) prepareRestart(ctx context.Context, next *restart) error {
	for row, err := range r.DB.Range(ctx, r.Job.Ref.Partition, layout.WithPrefix(r.Job.InboxPrefix(), 0)) {
		signal, kept, err := r.readSignal(row, err)
		if err != nil {
			return err
		}
		if signal.At = time.Now(); kept {
			r.queue(row.Key, signal)
		}
	}
	r.restart = next
	return work.WaitFor(time.Now(), next)
}
