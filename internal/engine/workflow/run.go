package workflow

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// run is one invocation of a workflow.
type run struct {
	workflows *Workflows
	inv       *invocation.Invocation
	// scope is the outermost scope.
	scope   *invocation.Scope
	code    work.Workflow
	journal *journal
	probe   Probe // It is nil outside the test kit.
	began   time.Time
	ending  ending

	// matched is set once a call of the handler has met the whole journal.
	// It is written only between calls.
	matched bool
	// wentOn means that a call of the handler has met the journal, and been let go on.
	wentOn atomic.Bool

	mu sync.Mutex
	// failures holds the errors of the steps that have failed in this run, by key.
	failures map[string]error
	// tries is the fewest tries that any of those has had.
	tries int
}

func newRun(workflows *Workflows, scope *invocation.Scope, code work.Workflow, journal *journal, probe Probe) *run {
	return &run{
		workflows: workflows, inv: scope.Invocation(), scope: scope, code: code, journal: journal, probe: probe, began: time.Now(),
		failures: map[string]error{},
	}
}

// drive calls the handler, and does what its outcome asks for.
//
// The items of an Each replay side by side, so one may come to a new step while
// another is still behind. It halts there, and the handler is called once more.
func (r *run) drive(ctx context.Context) error {
	for {
		p := newPass(r)
		outcome := p.call(ctx)
		err := r.match(p, outcome)
		if err != nil {
			return err
		}
		switch {
		case r.journal.rehearsal:
			return nil
		case p.mustRepeat():
			r.matched = !p.mustResume()
			continue
		}
		return r.conclude(ctx, p, outcome)
	}
}

// match returns why a call of the handler does not fit the journal, or nil.
func (r *run) match(p *pass, outcome error) error {
	held := p.heldFor()
	if held != nil && !r.forcedToUndo() {
		return held
	}
	missed := p.replay.missed()
	switch {
	case r.matched || len(missed) == 0:
	case work.OutcomeOf(outcome) == work.Failed && !r.forcedToUndo():
		return outcome // Another try may get further.
	case r.inv.Forced():
		r.waive(missed)
		p.repeat()
	default:
		return mismatch(r.journal.entry(missed[0]).Step, len(missed))
	}
	r.matched = true
	return nil
}

// forcedToUndo reports whether a person wants what can be undone to be, however the handler ends.
func (r *run) forcedToUndo() bool { return r.inv.Forced() && r.journal.state().Stopping() }

// waive lets the workflow go on without steps that the handler no longer comes to.
func (r *run) waive(keys []string) {
	for _, key := range keys {
		entry := r.journal.entry(key)
		entry.Step.Waived = true
		r.journal.put(key, entry)
	}
	r.scope.Logger().Warn("a forced retry has let the workflow go on without some of its steps", zap.Stringer("job", r.inv.Job().Ref), zap.Int("steps", len(keys)))
}

// conclude follows a call of the handler that has met the journal.
func (r *run) conclude(ctx context.Context, p *pass, outcome error) error {
	state := r.journal.state()
	verdict := work.OutcomeOf(outcome)
	halted := p.top.halted() != nil
	next, restarts := errors.AsType[*restart](outcome)
	switch {
	case state.Undoing:
		return r.unwind(ctx, p, state.Failure)
	case halted && verdict == work.Refused && state.Cancelled, halted && verdict == work.Failed && r.forcedToUndo():
		return r.unwind(ctx, p, "") // A cancellation has stopped every branch.
	case halted:
		return outcome
	case restarts:
		return r.restart(ctx, next)
	case outcome == nil:
		return r.succeed()
	case verdict == work.Refused:
		return r.fail(ctx, p, outcome)
	case state.Cancelled:
		return r.unwind(ctx, p, "") // The handler has not reached its end, and is not tried again.
	case verdict == work.Failed && len(p.top.refusals) > 0 && r.journal.attempts() >= r.maxAttempts():
		return r.giveUpOnRefusals(ctx, p, outcome)
	}
	return outcome
}

// giveUpOnRefusals makes the refusals that the handler keeps returning final. The next call gets them as such.
func (r *run) giveUpOnRefusals(ctx context.Context, p *pass, outcome error) error {
	if r.journal.state().NoReturn {
		return r.holdPastNoReturn(p, outcome) // They stay open, since nothing is to be undone.
	}
	err := p.top.settle(ctx)
	if err != nil {
		return err
	}
	return r.drive(ctx)
}

// fail follows a final error that the handler has returned.
func (r *run) fail(ctx context.Context, p *pass, cause error) error {
	state := r.journal.state()
	if state.NoReturn {
		return r.holdPastNoReturn(p, cause)
	}
	if !state.Cancelled && len(r.journal.openUndos()) == 0 && r.needsPerson(p.top.gaveUp) {
		reason := r.warnOfDoubt(cause)
		r.reopen(p.top.gaveUp)
		return reason
	}
	r.scope.Logger().Warn("the workflow has failed, and will be undone", zap.Stringer("job", r.inv.Job().Ref), zap.Error(cause))
	return r.unwind(ctx, p, layout.Clip(cause.Error()))
}

// needsPerson reports whether steps that ran out of attempts call for a person. A parent
// can act on its child's failure, but not on a step of the child's that may have happened.
func (r *run) needsPerson(gaveUp []string) bool {
	return slices.ContainsFunc(gaveUp, func(key string) bool {
		return r.inv.Job().Parent == "" || r.journal.entry(key).Step.Unsure
	})
}

// reopen gives steps that have failed for good all their attempts again, for when a person retries the job.
func (r *run) reopen(keys []string) {
	for _, key := range keys {
		entry := r.journal.entry(key)
		entry.Step.Open = true
		entry.Step.GaveUp = false
		entry.Step.Tries = 0
		entry.Refusal = nil
		r.journal.put(key, entry)
	}
}

func (r *run) maxAttempts() int { return r.workflows.tasks.MaxAttempts(r.inv.Job()) }

// shortOfTime reports whether the next step had better begin a run of its own, with a whole deadline.
func (r *run) shortOfTime() bool {
	return r.journal.advanced() && time.Since(r.began) > r.inv.Function().Timeout()/2
}

// noteFailure records that a step has failed. If it counts its own tries, they are given too.
func (r *run) noteFailure(key string, err error, tries int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures[key] = err
	if tries > 0 && (r.tries == 0 || tries < r.tries) {
		r.tries = tries
	}
}

// failureOf returns the error with which a step has failed in this run, if it has.
func (r *run) failureOf(key string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failures[key]
}

func (r *run) hasFailures() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.failures) > 0
}
