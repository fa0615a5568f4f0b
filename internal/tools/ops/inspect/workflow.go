package inspect

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
)

// Step is one step of a workflow, for people.
type Step struct {
	Name   string    `json:"name"`
	Kind   string    `json:"kind"`
	State  string    `json:"state"`
	At     time.Time `json:"at"` // of its outcome, or else of its last try
	Detail string    `json:"detail,omitempty"`
	Child  string    `json:"child,omitempty"` // the id of the workflow that a Call has started
}

// The states of a step.
const (
	StepBegun     = "begun"
	StepWaiting   = "waiting"
	StepRetrying  = "retrying"
	StepHeld      = "held"
	StepDone      = "done"
	StepRefused   = "refused"
	StepFailed    = "failed"
	StepTimedOut  = "timed out"
	StepInDoubt   = "in doubt" // it will not be tried again unasked, and may have happened
	StepAbandoned = "abandoned"

	// Only an Undo has these.
	UndoStandingBy = "standing by"
	UndoDue        = "due"
	UndoNotNeeded  = "not needed"
)

// Steps returns a workflow's steps in the order in which it came to them. Any other task has none.
func Steps(ctx context.Context, e *engine.Engine, t layout.Task) ([]Step, error) {
	if !t.Workflow.On {
		return nil, nil
	}
	entries, err := layout.LoadJournal(ctx, e.DB, t)
	if err != nil {
		return nil, err
	}
	journal := slices.Collect(maps.Values(entries))
	slices.SortFunc(journal, func(a, b layout.Receipt) int { return a.Step.Order - b.Step.Order })
	steps := make([]Step, len(journal))
	for i, entry := range journal {
		steps[i] = DescribeStep(entry, t)
	}
	return steps, nil
}

// DescribeStep says where one entry of a workflow's journal stands. An entry that is
// still open does not say that by itself, since a cancel changes only the workflow's own row.
func DescribeStep(entry layout.Receipt, t layout.Task) Step {
	step := entry.Step
	s := Step{Name: step.Name, Kind: string(step.Kind), At: entry.At}
	if step.Child != "" {
		s.Child = layout.TaskRef{Partition: t.Ref.Partition, ID: step.Child}.String()
	}
	goesOn := t.Watched() && !t.Workflow.Stopping()
	switch {
	case step.Kind == layout.UndoStep:
		s.State = undoState(entry, t)
		s.Detail = trouble(entry)
	case !step.Open:
		s.State = endState(entry)
		s.Detail = cmp.Or(trouble(entry), result(entry))
	case step.Finished() && (goesOn || sleptEarlier(step, t)):
		s.State = StepDone
		s.At = step.Until
	default:
		s.State = openState(step, t)
		s.Detail = trouble(entry)
	}
	if s.State == StepWaiting {
		s.Detail = awaited(step, t)
	}
	if s.State == StepInDoubt && step.Key != "" {
		s.Detail = strings.TrimSpace(fmt.Sprintf("(provider key %s) %s", step.Key, s.Detail))
	}
	return s
}

func undoState(entry layout.Receipt, t layout.Task) string {
	step := entry.Step
	switch {
	case step.GaveUp:
		return StepAbandoned
	case len(entry.Refusal) > 0:
		return StepFailed
	case !step.Open:
		return StepDone
	case t.State == layout.Done && !t.Workflow.Stopping():
		return UndoNotNeeded
	case !t.Watched():
		return StepAbandoned
	case step.Tries > 0:
		return StepRetrying
	case t.Workflow.Stopping():
		return UndoDue
	}
	return UndoStandingBy
}

func endState(entry layout.Receipt) string {
	step := entry.Step
	switch {
	case step.GaveUp && step.Unsure:
		return StepInDoubt
	case len(entry.Refusal) == 0, step.Kind == layout.ReadStep: // that a row is absent is an answer too
		return StepDone
	case step.GaveUp, step.Kind == layout.ChildStep:
		return StepFailed
	case step.Kind == layout.AwaitStep:
		return StepTimedOut
	}
	return StepRefused
}

// openState is the state of a step that has no outcome. A cancel ends it at once, unless it may have happened or has a child.
func openState(step layout.Step, t layout.Task) string {
	over := !t.Watched() || t.Workflow.Undoing || step.Waived
	switch {
	case over && step.Unsure, t.State.NeedsPerson() && step.Unsure && step.Kind == layout.CallStep:
		return StepInDoubt
	case over, t.Workflow.Cancelled && !step.Unsure && step.Child == "":
		return StepAbandoned
	case t.State.NeedsPerson(), step.Kind == layout.OnceStep && t.Phase() == layout.PhaseHeld:
		return StepHeld
	case step.Child != "", !step.Kind.HasEffect():
		return StepWaiting
	case step.Tries > 0 && t.State != layout.Claimed:
		return StepRetrying
	}
	return StepBegun
}

// trouble says what has gone wrong with a step, if anything has.
func trouble(entry layout.Receipt) string {
	switch {
	case len(entry.Refusal) > 0:
		return entry.Refusal[0].Text
	case entry.Step.Open && entry.Step.Tries > 0:
		return fmt.Sprintf("failed tries: %d", entry.Step.Tries)
	}
	return ""
}

func result(entry layout.Receipt) string {
	text := layout.Clip(string(entry.Result))
	switch {
	case entry.Step.Kind == layout.GateStep && text == "true":
		return "true: the change applies to this workflow"
	case entry.Step.Kind == layout.GateStep:
		return "false: the workflow had passed this place"
	case entry.Step.Chosen != "":
		return fmt.Sprintf("took the signal %q: %s", entry.Step.Chosen, text)
	case text == "{}":
		return ""
	}
	return text
}

func awaited(step layout.Step, t layout.Task) string {
	until := "until " + step.Until.UTC().Format(time.RFC3339)
	switch {
	case step.Child != "" && t.Workflow.Cancelled:
		return "for the child " + step.Child + " to end"
	case step.Child != "":
		return "for the child " + step.Child
	case step.Signal != "":
		return fmt.Sprintf("for the signal %q %s", step.Signal, until)
	}
	return until
}
