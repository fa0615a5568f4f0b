package workflow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
)

// undo is the closure of an Undo, and the branch that noted it.
type undo struct {
	do      func(ctx context.Context, key string) error
	notedIn *branch
	// turn is how many undos the handler had noted before this one.
	turn int
}

// Undo notes what is to be done if the workflow is cancelled or fails for good. It
// returns an error only outside a workflow.
func Undo(ctx context.Context, name string, do func(ctx context.Context, key string) error) error {
	what := fmt.Sprintf("Undo %q", name)
	b := branchOf(ctx)
	if b == nil {
		return notInWorkflow(what)
	}
	// If this fails the branch has halted, and its next step says so.
	_ = b.proceed(ctx, "the "+what, func() error {
		if b.inner {
			return b.pass.hold(fmt.Errorf("the %s is inside a closure that will not run again: move it after that step", what))
		}
		s, err := b.meet(layout.UndoStep, name)
		if err != nil {
			return err
		}
		if !s.isRecorded() {
			s.entry.Step.AfterFailure = b.failed
			if b.hasPassed() { // A deployment has added it, and it must run in its place.
				s.entry.Step.Order = b.furthest()
			}
			s.save()
		}
		b.reached = max(b.reached, s.entry.Step.Order)
		b.pass.mu.Lock()
		defer b.pass.mu.Unlock()
		b.pass.undos[s.key] = undo{do, b, len(b.pass.undos)}
		return nil
	})
	return nil
}

// unwind records that the workflow goes no further, and runs its Undo closures, the latest
// first. One that fails for good does not stop the others, and is reported after them.
func (r *run) unwind(ctx context.Context, p *pass, failure string) error {
	err := r.beginUndoing(ctx, p, failure)
	if err != nil {
		return err
	}
	steps, err := r.undoSteps(p)
	if err != nil {
		return err
	}
	var failures []string
	for _, s := range steps {
		err = s.undo(ctx, p.undos[s.key])
		if err != nil {
			return err
		}
		if s.entry.Step.Open {
			failures = append(failures, s.entry.Refusal[0].Text)
		}
	}
	if len(failures) > 0 {
		return work.Reject(fmt.Errorf("the other steps have been undone, but %s: try again with jobs retry, or give up with jobs retry --force", strings.Join(failures, "; ")))
	}
	r.ending.undone = true
	return r.reportDoubt()
}

func (r *run) beginUndoing(ctx context.Context, p *pass, failure string) error {
	if r.journal.state().Undoing {
		return nil
	}
	for _, settle := range p.top.refusals { // A commit that is still on its way must not land after this.
		err := settle(ctx)
		if err != nil {
			return err
		}
	}
	return r.journal.amend(ctx, func(t *layout.Task) {
		t.Attempts = 1
		t.Workflow.Undoing = true
		t.Workflow.Failure = failure
	})
}

// undoSteps returns the Undo steps that are due, as a person's retry leaves them.
func (r *run) undoSteps(p *pass) ([]*step, error) {
	retried := r.inv.Job().Outcome == task.Retried
	var steps []*step
	for _, key := range r.journal.openUndos() {
		entry := r.journal.entry(key)
		s := &step{branch: p.top, run: r, key: key, name: entry.Step.Name, entry: entry}
		_, reached := p.undos[key]
		switch {
		case !reached && !entry.Step.Waived && !r.inv.Forced():
			return nil, mismatch(entry.Step, 1)
		case !reached:
			s.giveUpUndo()
			continue
		case retried && len(entry.Refusal) > 0:
			s.retryUndo()
		}
		steps = append(steps, s)
	}
	slices.SortFunc(steps, func(a, b *step) int {
		return cmp.Or(b.entry.Step.Order-a.entry.Step.Order, p.undos[b.key].turn-p.undos[a.key].turn)
	})
	return steps, nil
}

// retryUndo gives an Undo that has failed for good all its attempts again. If the retry was forced, it gets one more, and no more after that.
func (s *step) retryUndo() {
	s.entry.Refusal = nil
	s.entry.Step.Tries = 0
	s.entry.Step.Waived = s.run.inv.Forced()
	s.save()
}

func (s *step) giveUpUndo() {
	s.entry.Step.Waived = true
	s.entry.Step.GaveUp = true
	s.entry.Step.Open = false
	s.save()
	s.run.scope.Logger().Warn("a forced retry has given up an Undo", zap.Stringer("job", s.run.inv.Job().Ref), zap.String("undo", s.name))
}

// undo runs an Undo. If that has failed for good, the entry stays open and holds its error.
func (s *step) undo(ctx context.Context, u undo) error {
	switch {
	case len(s.entry.Refusal) > 0:
		return nil
	case s.entry.Step.AfterFailure:
		s.entry.Step.AfterFailure = false
		s.undoFailed(errors.New("it follows a step that failed, so it may have nothing to take back"))
		return nil
	case s.run.shortOfTime():
		return yield()
	}
	err := s.run.journal.flush(ctx)
	if err != nil {
		return err
	}
	closure := s.branch.closure(s.name)
	if !isEarlier(s.entry.Step, s.run.journal.state()) {
		closure.scope = s.branch.scope.ItemScope(s.key, "("+s.name+")") // Its stored name may have been clipped, and so be another's too.
	}
	closure.items = u.notedIn.items
	closure.doubt = false
	err = s.enter(ctx, closure, u.do)
	if err == nil {
		err = closure.settle(ctx)
	}
	err = s.undoEnded(err)
	if len(s.entry.Refusal) > 0 {
		s.run.reopen(closure.gaveUp) // Without this, a person's retry would only be given their errors again.
	}
	return err
}

func (s *step) undoEnded(err error) error {
	held := s.branch.pass.heldFor()
	switch work.OutcomeOf(err) {
	case work.Applied:
		s.entry.Step.Waived = false
		s.finish(nil, nil)
		return nil
	case work.Refused:
		if held != nil {
			return held
		}
	case work.Failed:
		s.entry.Step.Tries++
		if s.entry.Step.Tries < s.run.maxAttempts() && !s.entry.Step.Waived {
			s.save()
			s.run.noteFailure(s.key, err, s.entry.Step.Tries)
			return fmt.Errorf("undo %q: %w", s.name, err)
		}
	default:
		return fmt.Errorf("undo %q: %w", s.name, err) // It asks to wait.
	}
	s.undoFailed(err)
	return nil
}

func (s *step) undoFailed(cause error) {
	commit.Refuse(&s.entry, fmt.Errorf("the Undo %q has not run: %w", s.name, cause))
	if s.entry.Step.Waived {
		s.giveUpUndo()
		return
	}
	s.save()
}
