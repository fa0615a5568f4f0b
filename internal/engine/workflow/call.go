package workflow

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/internal/engine/effect"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
)

// Effect is the closure of a Step or a Once. It is given the key for the provider.
type Effect func(ctx context.Context, key string) (effect.Result, error)

// Call takes a step outside the store. It is tried until it succeeds, is rejected
// or runs out of attempts, always with the same key.
func Call(ctx context.Context, n Named, do Effect) error {
	b := branchOf(ctx)
	if b == nil {
		return notInWorkflow(fmt.Sprintf("Step %q", n.Name))
	}
	return b.take(ctx, layout.CallStep, n, func(s *step) error {
		err := s.admit(ctx)
		if err != nil {
			return err
		}
		err = s.begin(ctx)
		if err != nil {
			return err
		}
		return s.call(ctx, do)
	})
}

func (s *step) call(ctx context.Context, do Effect) error {
	var result effect.Result
	closure := s.branch.closure(s.name)
	err := s.enter(ctx, closure, func(ctx context.Context, key string) (err error) {
		result, err = do(ctx, key)
		return err
	})
	switch {
	case closure.halted() != nil && !errors.Is(err, work.ErrSnoozed):
		return s.fail(err) // It panicked, or a step of its own has no outcome yet.
	case err != nil && !work.VerdictOf(err).Poison:
		s.entry.Step.Key = s.providerKey()
		return s.tried(err)
	case len(result.JSON) > layout.MaxWorkflowResultBytes:
		result.Lost = tooLarge(result.JSON)
	}
	if result.Lost != nil {
		return s.branch.pass.hold(fmt.Errorf("the result of step %q cannot be stored: %w", s.entry.Step.Name, result.Lost))
	}
	unsettled := closure.settle(ctx)
	if unsettled != nil {
		return s.fail(unsettled)
	}
	s.finish(result.JSON, err)
	s.branch.doubt = false
	return nil
}

func tooLarge(result []byte) error {
	return fmt.Errorf("it is %d bytes, over the limit of %d (1 MB): put it in a blob, and return the blob's name", len(result), layout.MaxWorkflowResultBytes)
}

// enter runs the closure of a Step or an Undo as a branch, so that it can take steps of its own.
func (s *step) enter(ctx context.Context, closure *branch, do func(ctx context.Context, key string) error) error {
	inv := s.run.inv
	ctx, end := inv.Start(ctx, work.Span{Kind: work.SpanStep, Name: s.name})
	err := closure.call(ctx, func(ctx context.Context) error { return do(ctx, s.providerKey()) })
	if err == nil {
		inv.NoteApplied()
	}
	end(err)
	return err
}

// providerKey is the idempotency key of a Step or an Undo.
func (s *step) providerKey() string { return layout.Hash(s.run.inv.Identity(), "step", s.key) }

// Once is effect.Once, except that in a workflow it is a step. It returns why the result
// could not be stored, if this invocation has it all the same.
func Once(ctx context.Context, n Named, shape codec.ResultShape, do Effect) (lost, err error) {
	b := branchOf(ctx)
	if b == nil {
		result, err := effect.Once(ctx, n.Name, shape, do)
		if err != nil || result.Lost != nil {
			return result.Lost, err
		}
		return nil, decode(result.JSON, n.Into)
	}
	return nil, b.take(ctx, layout.OnceStep, n, func(s *step) error {
		ctx := outsideBranch(ctx)
		if resultIsElsewhere(s.entry) {
			return s.fetchResult(ctx, shape)
		}
		err := s.admit(ctx)
		if err != nil {
			return err
		}
		err = s.begin(ctx)
		if err != nil {
			return err
		}
		return s.once(ctx, shape, do)
	})
}

func (s *step) once(ctx context.Context, shape codec.ResultShape, do Effect) error {
	var own error // This is what the closure returned.
	result, err := effect.Once(ctx, s.name, shape, func(ctx context.Context, key string) (effect.Result, error) {
		var result effect.Result
		result, own = do(ctx, key)
		return result, own
	})
	poison := work.VerdictOf(err).Poison
	switch {
	case poison && own == nil:
		return s.branch.pass.hold(err)
	case !poison && work.VerdictOf(own).NothingHappened:
		s.wasUnsure = false // The effect would not have been let in if an earlier try were in doubt.
		return s.tried(own)
	case !poison && err != nil:
		return s.fail(err)
	case result.Lost != nil:
		return s.fail(result.Lost) // The next run is told how a person can give it one.
	}
	s.finish(result.JSON, err)
	s.branch.doubt = false
	return nil
}

// fetchResult reads the result of a Once that has finished from the effect's own row.
func (s *step) fetchResult(ctx context.Context, shape codec.ResultShape) error {
	result, err := effect.Once(ctx, s.name, shape, func(context.Context, string) (effect.Result, error) {
		return effect.Result{}, work.Reject(work.NotHappened(errors.New("its result is no longer stored")))
	})
	if work.VerdictOf(err).Poison {
		return s.branch.pass.hold(err)
	}
	if err != nil {
		return s.fail(err)
	}
	s.entry.Result = result.JSON
	s.run.journal.note(s.key, s.entry)
	return nil
}

// decode reads a result outside a workflow, where it is at most as old as a receipt.
func decode(stored []byte, into any) error {
	if into == nil || len(stored) == 0 {
		return nil
	}
	err := codec.UnmarshalResult(stored, into)
	if err != nil {
		return fmt.Errorf("read the stored result: %w", err)
	}
	return nil
}
