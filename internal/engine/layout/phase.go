package layout

import (
	"cmp"

	"github.com/onceward/onceward/internal/engine/work"
)

// Phase is where a workflow is in its life. It follows from the task's row and its Halt, and is not stored.
// The task's own state says too little: one that sleeps is pending, and one that has failed is done.
type Phase string

// The phases.
const (
	PhaseRunning   Phase = "running"
	PhaseWaiting   Phase = "waiting"
	PhaseRetrying  Phase = "retrying"
	PhaseUndoing   Phase = "undoing"
	PhasePaused    Phase = "paused"
	PhaseHeld      Phase = "held"
	PhaseSucceeded Phase = "succeeded"
	PhaseFailed    Phase = "failed"
	PhaseCancelled Phase = "cancelled"
)

// The phases, by whether the workflow has ended.
var (
	UnfinishedPhases = []Phase{PhaseRunning, PhaseWaiting, PhaseRetrying, PhaseUndoing, PhasePaused, PhaseHeld}
	EndedPhases      = []Phase{PhaseSucceeded, PhaseFailed, PhaseCancelled}
)

// Halt is why a function runs none of its tasks.
type Halt struct {
	Paused bool
	// Held gives the reason, if the function is held because it looks renamed.
	Held string
}

// Phase returns the phase of a workflow. Any other task has none.
func (t *Task) Phase() Phase {
	own := t.ownPhase()
	switch {
	case own == "", own == PhaseHeld:
		return own
	case t.Halt.Held != "":
		return PhaseHeld
	case t.Halt.Paused:
		return PhasePaused
	}
	return own
}

// ownPhase is the phase that the workflow's row alone gives.
func (t *Task) ownPhase() Phase {
	switch {
	case !t.Workflow.On:
		return ""
	case !t.Watched():
		return t.endedPhase()
	case t.State.NeedsPerson(), t.Outcome == work.AwaitsAPerson && t.Waiting() && !t.IsDue():
		return PhaseHeld
	case t.Workflow.Stopping():
		return PhaseUndoing
	case t.State == Claimed, t.IsDue():
		return PhaseRunning
	case t.Outcome == work.Failed:
		return PhaseRetrying
	}
	return PhaseWaiting
}

func (t *Task) endedPhase() Phase {
	switch {
	case t.Workflow.Cancelled, t.State == Cancelled && !t.Workflow.Undoing:
		return PhaseCancelled
	case t.Workflow.Undoing:
		return PhaseFailed
	}
	return PhaseSucceeded
}

// CurrentReason is the task's Reason, unless that is of a wait which a workflow has since left, or its function is held.
func (t *Task) CurrentReason() string {
	phase := t.ownPhase()
	switch {
	case t.Halt.Held != "":
		return t.Halt.Held
	case t.Outcome == work.Failed && (phase == PhaseRunning || t.Workflow.Undoing):
		return t.Reason
	case phase == PhaseRunning:
		return ""
	case phase == PhaseUndoing:
		return cmp.Or(t.Workflow.Failure, "it has been cancelled")
	}
	return t.Reason
}
