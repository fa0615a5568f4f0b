package invocation

import (
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
)

// This file is what an invocation leaves for whoever ran it.

// Late returns nil if the handler has ended, or never began. If it was
// abandoned at its deadline, the channel gives its error once it does end.
func (inv *Invocation) Late() <-chan error {
	if inv == nil {
		return nil
	}
	return inv.late
}

// Ending returns what a task's row is to be told, once the handler has ended in cause.
// A nil invocation is that of work which took none.
func (inv *Invocation) Ending(cause error) task.Ending {
	if inv == nil {
		return task.Ending{Outcome: work.OutcomeOf(cause), Err: cause}
	}
	return task.Ending{
		Outcome:  inv.outcome(cause),
		Err:      cause,
		Acted:    inv.steps.acted.Load(),
		Finished: inv.steps.finished.Load(),
		Erased:   inv.job == nil && cause == nil && inv.steps.erased.Load(),
	}
}

// outcome returns how the invocation ended, given its handler's error.
func (inv *Invocation) outcome(err error) work.Outcome {
	if err == nil && inv.steps.repeated.Load() && !inv.steps.applied.Load() {
		return work.Duplicate
	}
	return work.OutcomeOf(err)
}
