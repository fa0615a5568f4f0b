package workflow

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// A commit is a step in one of two ways.
//
// If it is in the job's partition and nothing runs beside it, it is fenced: its batch has
// the job's row and the journal's backlog too. Its receipt is its entry, and once the job's
// row has changed it cannot land, so it is never in doubt.
//
// Any other is begun like a Step. Its receipt says whether it happened.

// buildFunc is a commit's closure.
type buildFunc func(*commit.Tx) ([]byte, error)

// Commit is commit.Commit, except that in a workflow it is a step.
func Commit(ctx context.Context, p store.Partition, n Named, build func(*commit.Tx) ([]byte, error)) (invocation.Tail, error) {
	b := branchOf(ctx)
	if b == nil {
		result, tail, err := commit.Commit(ctx, p, n.Name, build)
		if err != nil {
			return tail, err
		}
		return tail, decode(result, n.Into)
	}
	var tail invocation.Tail
	err := b.take(ctx, layout.CommitStep, n, func(s *step) error {
		err := s.admit(ctx)
		if err != nil {
			return err
		}
		a := &attempt{step: s, partition: p}
		err = a.make(outsideBranch(ctx), build)
		tail = a.tail
		return err
	})
	return tail, err
}

// attempt is one try at a commit.
type attempt struct {
	step      *step
	partition store.Partition

	// probe means that the attempt only finds out whether an earlier try landed.
	probe  bool
	result []byte
	err    error
	tail   invocation.Tail
	// decided means that the commit changed nothing, and err is the closure's own.
	decided bool
	// keep stores that outcome's receipt. It is nil if the outcome needs none.
	keep func(context.Context) error
}

func (a *attempt) make(ctx context.Context, build buildFunc) error {
	s := a.step
	cargo, fits := s.run.journal.cargo()
	if fits && s.branch.alone && !s.wasUnsure && a.partition == s.run.inv.Job().Ref.Partition {
		err := a.makeFenced(ctx, build, cargo)
		if !db.IsLimit(err) {
			return err
		}
		s.run.noteFailure(s.key, nil, 0) // The user's rows need the whole batch.
	}
	return a.makeBegun(ctx, build)
}

func (a *attempt) makeFenced(ctx context.Context, build buildFunc, cargo batch) error {
	s := a.step
	a.send(ctx, func(tx *commit.Tx) ([]byte, error) {
		s.run.journal.saw(tx.Fence(cargo.rows))
		if s.branch.stopping() {
			tx.Fail(errStopped)
			return nil, nil
		}
		return build(tx)
	})
	if a.tail.Changed() {
		s.run.journal.delivered(cargo)
		s.setOutcome(a.result, nil)
		s.run.journal.note(s.key, s.entry)
		return nil
	}
	if errors.Is(a.err, errStopped) && work.VerdictOf(a.err).Poison {
		return errStopped
	}
	a.keep = nil // No try of it can land late.
	return a.conclude(ctx)
}

func (a *attempt) makeBegun(ctx context.Context, build buildFunc) error {
	s := a.step
	where := layout.Hash(a.partition.String())
	if s.entry.Step.Unsure && s.entry.Step.Partition != where {
		return s.branch.pass.hold(work.CodeAstray.Mark(fmt.Errorf(
			"commit %q may have been made in another partition than %s: its partition must be the same on every run", s.entry.Step.Name, a.partition)))
	}
	s.entry.Step.Partition = where
	err := s.begin(ctx)
	if err != nil {
		return err
	}
	a.probe = s.branch.stopping()
	if a.probe {
		build = func(*commit.Tx) ([]byte, error) { return nil, errStopped }
	}
	a.send(ctx, build)
	if a.probe && a.decided && a.err != nil {
		return a.bar(ctx)
	}
	return a.conclude(ctx)
}

func (a *attempt) send(ctx context.Context, build buildFunc) {
	a.result, a.tail, a.err = commit.Step(ctx, a.partition, a.step.name, a.describe(), a.decide, build)
}

// describe returns what the commit's receipt is to say of its step.
func (a *attempt) describe() layout.Step {
	if a.probe {
		return layout.Step{}
	}
	step := a.step.entry.Step
	step.Open = false
	step.Unsure = false
	step.Version = a.step.version
	return step
}

// decide is told that the commit has changed nothing.
func (a *attempt) decide(keep func(context.Context) error) {
	a.decided = true
	a.keep = keep
}

// bar ends a commit that a cancellation has overtaken. Its refusal's receipt keeps out a try that is still on its way.
func (a *attempt) bar(ctx context.Context) error {
	err := a.keepReceipt(ctx)
	if err != nil {
		return err
	}
	a.step.entry.Step.Unsure = false
	a.step.save()
	return errStopped
}

// conclude gives the step the commit's outcome, if it has one.
func (a *attempt) conclude(ctx context.Context) error {
	s := a.step
	verdict := work.VerdictOf(a.err)
	switch {
	case a.err == nil:
		return a.record(ctx)
	case !a.decided && verdict.Poison:
		return s.branch.pass.hold(a.err)
	case !a.decided, !verdict.Until.IsZero(), ctx.Err() != nil && !verdict.Poison:
		return s.fail(a.err) // A refusal that came of running out of time is no outcome.
	}
	s.undecided = true
	s.setOutcome(nil, a.err)
	s.branch.refusals = append(s.branch.refusals, a.record)
	return nil
}

// record makes the commit's outcome final.
func (a *attempt) record(ctx context.Context) error {
	err := a.keepReceipt(ctx)
	if err != nil {
		return err
	}
	a.step.finish(a.result, a.err)
	return nil
}

func (a *attempt) keepReceipt(ctx context.Context) error {
	if a.keep == nil {
		return nil
	}
	err := a.keep(context.WithoutCancel(ctx))
	if err != nil {
		return a.step.fail(err)
	}
	return nil
}
