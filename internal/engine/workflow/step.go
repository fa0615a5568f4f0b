package workflow

import (
	"context"
	"fmt"
	"reflect"
	"time"

	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
)

// Named is a step's name, and where its result goes.
type Named struct {
	Name string
	// Into points to a variable of the result's type, or is nil if there is no result.
	Into any

	// give, if set, hands over the outcome in place of Into, for a step whose result has one of several types.
	give func(*step) error
}

// step is one step of a branch.
type step struct {
	branch *branch
	run    *run
	key    string
	name   string
	// version is the version of the result's type.
	version string
	entry   layout.Receipt

	// wasUnsure means that the step may have happened before this try.
	wasUnsure bool
	// undecided means that the step's refusal is not final yet.
	undecided bool
}

// take gives the handler a step's outcome. If the journal has none, do must give the entry one or return an error.
func (b *branch) take(ctx context.Context, kind layout.StepKind, n Named, do func(*step) error) error {
	err := b.proceed(ctx, fmt.Sprintf("the %s %q", kind, n.Name), func() error {
		s, err := b.meet(kind, n.Name)
		if err != nil {
			return err
		}
		b.passStep(s.key)
		s.version = codec.VersionOf(n.Into)
		if s.entry.Step.Open || resultIsElsewhere(s.entry) {
			err = s.checkType(n.Into)
			if err == nil {
				err = do(s)
			}
			if err == nil {
				err = s.probeTaken(ctx)
			}
		}
		if err != nil {
			return b.halt(err)
		}
		b.failed = len(s.entry.Refusal) > 0
		if s.entry.Step.GaveUp || b.failed && b.inner && kind == layout.CallStep {
			b.gaveUp = append(b.gaveUp, s.key)
		}
		if n.give != nil {
			return n.give(s)
		}
		return s.give(n.Into)
	})
	b.probeStopped(ctx, n.Name, err)
	return err
}

// meet returns the branch's step of that name. A name must mean one step.
func (b *branch) meet(kind layout.StepKind, name string) (*step, error) {
	s := b.lookUp(name)
	was := s.entry.Step.Kind
	switch {
	case name == "":
		return nil, b.pass.hold(fmt.Errorf("every %s needs a name", kind))
	case !b.pass.replay.meet(s.key):
		return nil, b.pass.hold(work.CodeStepReused.Mark(fmt.Errorf("two steps have the name %q: give each its own, and in a loop add the turn's number", b.path+name)))
	case was == "":
		s.entry = s.run.journal.newEntry(b.describe(kind, name))
	case was != kind:
		return nil, b.pass.hold(work.CodeAstray.Mark(fmt.Errorf("step %q was %s when it ran, and is now %s: give the new step a name of its own", b.path+name, was, kind)))
	}
	s.wasUnsure = s.entry.Step.Unsure || b.doubt && kind.HasEffect()
	return s, nil
}

// lookUp returns the branch's step of that name as the journal has it, which may be not at all.
func (b *branch) lookUp(name string) *step {
	key := b.scope.ReceiptKey(name)
	return &step{branch: b, run: b.pass.run, key: key, name: name, entry: b.pass.run.journal.entry(key)}
}

// checkType refuses a step whose result would be damaged by storage, before it has had an effect.
func (s *step) checkType(into any) error {
	if into == nil || s.wasUnsure || s.isRecorded() || s.branch.stopping() {
		return nil
	}
	err := codec.Storable(into)
	if err != nil {
		return s.branch.pass.hold(fmt.Errorf("the result of step %q would not survive storage: %w", s.entry.Step.Name, err))
	}
	return nil
}

func (s *step) isRecorded() bool { return !s.entry.At.IsZero() }

// give hands the handler what the entry holds, in the same way on the first run as on a resume.
func (s *step) give(into any) error {
	if into != nil {
		reflect.ValueOf(into).Elem().SetZero()
	}
	if len(s.entry.Refusal) > 0 {
		return s.storedError()
	}
	if into == nil {
		return nil
	}
	version := versionOf(s.entry.Step, s.run.journal.state(), s.version)
	err := codec.ReadStored(codec.Stored{JSON: s.entry.Result, Version: version}, s.run.inv.Function().Upcasts, into)
	if err != nil {
		return s.branch.misfit(s.entry.Step.Name, err)
	}
	return nil
}

// misfit holds a workflow whose code cannot read what a step stored.
func (b *branch) misfit(step string, cause error) error {
	return b.pass.hold(work.CodeAstray.Mark(fmt.Errorf("step %q no longer fits what it stored: %w", step, cause)))
}

// admit returns why a step with no outcome cannot be taken now, or nil.
// A cancellation stops it, unless it may have happened: then it is seen through, so that its Undo is not missed.
func (s *step) admit(ctx context.Context) error {
	b := s.branch
	mustFinish := s.wasUnsure || mayHaveHappened(s.entry.Step)
	switch {
	case b.stopping() && (!mustFinish || s.run.journal.state().Undoing):
		return errStopped
	case !b.pass.mayGoOn():
		return yield()
	case s.run.failureOf(s.key) != nil:
		return s.run.failureOf(s.key)
	case s.entry.Step.Kind.HasEffect() && !b.inner && s.run.shortOfTime():
		return yield()
	}
	return context.Cause(ctx)
}

// begin stores that the step may be about to happen. From then on no crash, cancellation or deployment can lose track of it.
func (s *step) begin(ctx context.Context) error {
	err := s.storeBegun(ctx)
	if err == nil && s.branch.stopping() && !s.wasUnsure {
		err = errStopped
	}
	if err != nil {
		s.didNotHappen()
		s.save()
	}
	return err
}

// storeBegun gives the first try at one of the handler's own steps no row yet. There is only
// one such step at a time, so the job's row can hold it, which is written in any case.
func (s *step) storeBegun(ctx context.Context) error {
	journal := s.run.journal
	if s.entry.Step.Unsure {
		return journal.flush(ctx)
	}
	s.entry.Step.Unsure = true
	if s.isRecorded() || !s.branch.alone || s.branch.inner {
		s.save()
		return journal.flush(ctx)
	}
	s.entry.At = time.Now()
	journal.note(s.key, s.entry)
	begun := layout.Begun{Key: s.key, At: s.entry.At, Step: s.entry.Step}
	return journal.amend(ctx, func(t *layout.Task) { t.Workflow.Begun = begun })
}

// didNotHappen notes that this try had no effect. An earlier one still may have.
func (s *step) didNotHappen() { s.entry.Step.Unsure = s.wasUnsure }

// finish gives the entry its outcome, which is stored before anything can follow from it.
func (s *step) finish(result []byte, refusal error) {
	s.setOutcome(result, refusal)
	s.save()
}

func (s *step) setOutcome(result []byte, refusal error) {
	s.entry.Result = result
	s.entry.Step.Version = s.version
	s.entry.Step.Open = false
	s.entry.Step.Unsure = s.entry.Step.Unsure && s.entry.Step.GaveUp
	commit.Refuse(&s.entry, refusal)
}

func (s *step) save() { s.run.journal.put(s.key, s.entry) }

// fail returns the error of a step that will be tried again, and is never final.
func (s *step) fail(cause error) error {
	err := s.wrap(cause)
	s.run.noteFailure(s.key, err, 0)
	return err
}

func (s *step) wrap(cause error) error { return fmt.Errorf("step %q: %w", s.entry.Step.Name, cause) }

// tried follows a try at a Step or a Once that returned an ordinary error. After the
// last try that error becomes the step's outcome, and tried returns nil.
func (s *step) tried(cause error) error {
	if work.VerdictOf(cause).NothingHappened {
		s.didNotHappen()
	}
	if work.OutcomeOf(cause) != work.Failed {
		s.save()
		return s.fail(cause) // It asks to wait, which uses no attempt.
	}
	s.entry.Step.Tries++
	if s.entry.Step.Tries >= s.run.maxAttempts() {
		s.giveUp(cause)
		return nil
	}
	s.save()
	err := s.wrap(cause)
	s.run.noteFailure(s.key, err, s.entry.Step.Tries)
	return err
}
