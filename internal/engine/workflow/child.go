package workflow

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
)

// childRecheck is how often a parent looks at a child unasked. A child that ends wakes its parent at once.
const childRecheck = 7 * 24 * time.Hour

// Child is a workflow that another starts as one of its steps.
type Child struct {
	Type string
	// Data points to the child's payload.
	Data any
	// Invalid is what the payload's Validate method says.
	Invalid error
}

// CallChild takes a step that starts a child in the job's partition, and ends as the child does.
// A cancellation is passed on to the child, and waits for it to be undone.
func CallChild(ctx context.Context, n Named, child Child) error {
	b := branchOf(ctx)
	if b == nil {
		return notInWorkflow(fmt.Sprintf("Call %q", n.Name))
	}
	return b.take(ctx, layout.ChildStep, n, func(s *step) error {
		ctx := outsideBranch(ctx)
		err := s.admit(ctx)
		if err != nil {
			return err
		}
		if s.entry.Step.Child == "" && child.Invalid != nil && !s.wasUnsure {
			s.finish(nil, s.wrap(child.Invalid))
			return nil
		}
		if s.entry.Step.Child == "" {
			err = s.startChild(ctx, child)
			if err != nil {
				return err
			}
			if !b.stopping() && !s.wasUnsure {
				return s.waitForChild()
			}
		}
		return s.awaitChild(ctx)
	})
}

func (s *step) startChild(ctx context.Context, child Child) error {
	inv := s.run.inv
	fn := s.run.workflows.functions.ByJobType[child.Type]
	if fn == nil || !fn.Workflow {
		return s.fail(fmt.Errorf("no function runs the workflow %q: register one with runtime.OnWorkflow", child.Type))
	}
	err := s.begin(ctx)
	if err != nil {
		return err
	}
	id := layout.Hash(inv.Identity(), "child", s.key)
	err = s.commitForChild(ctx, "start", func(tx *commit.Tx) error {
		tx.StartChild(child.Type, id, child.Data)
		if s.branch.stopping() {
			return cancelChild(tx, id) // The child is cancelled before it can take a step.
		}
		return nil
	})
	if err != nil {
		return err
	}
	s.entry.Step.Child = id
	s.entry.Step.Unsure = false
	s.save()
	return nil
}

func (s *step) commitForChild(ctx context.Context, act string, write func(*commit.Tx) error) error {
	name := fmt.Sprintf("%s (%s the child)", s.name, act)
	_, _, err := commit.Commit(ctx, s.run.inv.Job().Ref.Partition, name, func(tx *commit.Tx) ([]byte, error) { return nil, write(tx) })
	if work.VerdictOf(err).Poison {
		return s.branch.pass.hold(err)
	}
	if err != nil {
		return s.fail(err)
	}
	return nil
}

// cancelChild leaves alone a child that has ended, or is past its point of no return.
func cancelChild(tx *commit.Tx, id string) error {
	err := tx.CancelJob(id)
	if errors.Is(err, layout.ErrNotPending) {
		return nil
	}
	return err
}

func (s *step) awaitChild(ctx context.Context) error {
	child, err := s.loadChild(ctx)
	if err != nil {
		return err
	}
	if s.branch.stopping() && !child.HasOutcome() && !child.Workflow.Stopping() && !child.Workflow.NoReturn {
		err = s.commitForChild(ctx, "cancel", func(tx *commit.Tx) error { return cancelChild(tx, child.Ref.ID) })
		if err != nil {
			return err
		}
		child, err = s.loadChild(ctx)
		if err != nil {
			return err
		}
	}
	result, err := storedResult(ctx, s.run.workflows.db, child)
	switch {
	case errors.Is(err, ErrRunning):
		return s.waitForChild()
	case errors.Is(err, ErrCancelled) && s.branch.stopping():
		s.entry.Step.Child = "" // Nothing of it is left.
		s.save()
		return errStopped
	case errors.Is(err, ErrCancelled), errors.Is(err, ErrFailed):
		s.finish(nil, s.wrap(err))
		return nil
	case err != nil:
		return s.fail(err)
	}
	s.keepResult(result)
	return nil
}

// keepResult finishes the step with a value that another run has encoded.
func (s *step) keepResult(result codec.Stored) {
	s.setOutcome(result.JSON, nil)
	s.entry.Step.Version = result.Version
	s.save()
}

func (s *step) loadChild(ctx context.Context) (layout.Task, error) {
	inv := s.run.inv
	child, err := s.run.workflows.tasks.Get(ctx, layout.TaskRef{Partition: inv.Job().Ref.Partition, ID: s.entry.Step.Child})
	if err != nil {
		return child, s.fail(err)
	}
	return child, nil
}

func (s *step) waitForChild() error {
	cause := fmt.Errorf("%w for the child %s in step %q", errWaiting, s.entry.Step.Child, s.entry.Step.Name)
	return work.WaitFor(time.Now().Add(childRecheck), cause)
}
