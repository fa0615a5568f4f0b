package inspect

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/seq"
)

// Step is one step of a workflow, for people.
type Step struct {
	Name   string    `json:"name"`
	Kind   string    `json:"kind"`
	State  string    `json:"state"` // done, refused, waiting, abandoned, noted or undone
	At     time.Time `json:"at"`    // when it came to that state
	Detail string    `json:"detail,omitempty"`
}

// Steps returns a workflow's steps in the order in which it came to them. Any other task has none.
// The step that is running or failing is not among them: the task's reason names that one.
func Steps(ctx context.Context, e *engine.Engine, t layout.Task) ([]Step, error) {
	if !t.Workflow.On {
		return nil, nil
	}
	journal, err := seq.Collect(layout.Records[layout.Receipt](e.DB.Range(ctx, t.Ref.Partition, layout.WithPrefix(t.ReceiptPrefix(), 0))))
	if err != nil {
		return nil, fmt.Errorf("read the steps of %s: %w", t.Ref, err)
	}
	journal = slices.DeleteFunc(journal, func(entry layout.Receipt) bool { return entry.Step.Kind == "" })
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
	case step.Signal != "":
		s.State, s.Detail = "waiting", fmt.Sprintf("for the signal %q until %s", step.Signal, step.Until.Format(time.RFC3339))
	default:
		s.State, s.Detail = "waiting", "until "+step.Until.Format(time.RFC3339)
	}
	return s
}
