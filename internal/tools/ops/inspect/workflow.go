package inspect

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
)

// Step is one step of a workflow, for people.
type Step struct {
	Name   string    `json:"name"`
	Kind   string    `json:"kind"`
	State  string    `json:"state"` // begun, done, refused, failed, waiting, abandoned, noted or undone
	At     time.Time `json:"at"`    // when it came to that state
	Detail string    `json:"detail,omitempty"`
}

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
		steps[i] = describeStep(entry, t)
	}
	return steps, nil
}

func describeStep(entry layout.Receipt, t layout.Task) Step {
	step := entry.Step
	s := Step{Name: step.Name, Kind: string(step.Kind), State: "done", At: entry.At}
	switch {
	case step.Kind == layout.UndoStep && step.GaveUp:
		s.State = "abandoned"
	case step.GaveUp || step.Kind == layout.UndoStep && len(entry.Refusal) > 0:
		s.State = "failed"
		s.Detail = entry.Refusal[0].Text
	case len(entry.Refusal) > 0:
		s.State, s.Detail = "refused", entry.Refusal[0].Text
	case step.Kind == layout.UndoStep && step.Open:
		s.State = "noted"
	case step.Kind == layout.UndoStep:
		s.State = "undone"
	case !step.Open:
		if result := string(entry.Result); result != "{}" {
			s.Detail = layout.Clip(result)
		}
	case step.Finished() && (t.Watched() || step.Until.Before(t.Updated.Add(time.Millisecond))):
		s.At = step.Until
	case !t.Watched() || t.Workflow.Undoing:
		s.State = "abandoned"
	case step.Child != "":
		s.State = "waiting"
		s.Detail = "for the child " + step.Child
	case step.Kind.HasEffect():
		s.State = "begun"
		if step.Tries > 0 {
			s.Detail = fmt.Sprintf("failed tries: %d", step.Tries)
		}
	case step.Signal != "":
		s.State, s.Detail = "waiting", fmt.Sprintf("for the signal %q until %s", step.Signal, step.Until.Format(time.RFC3339))
	default:
		s.State, s.Detail = "waiting", "until "+step.Until.Format(time.RFC3339)
	}
	return s
}
