package invocation

import (
	"context"

	"github.com/onceward/onceward/internal/engine/layout"
)

// Workflow is a run of a workflow, as the rest of the engine needs it.
type Workflow interface {
	// Describe returns what the receipt under a key is to say of its step.
	Describe(receiptKey string) layout.Step
	// Decide is told that the commit with that receipt has changed nothing. If it is a step, Decide reports
	// true, and the workflow calls keep once the outcome is to be final. If it is so already, keep is nil.
	Decide(receiptKey string, keep func(context.Context) error) bool
	// Attempts returns how often the step that the workflow has come to has been tried.
	Attempts() int
	// Keep and Then are those of the run's task.Ending.
	Keep(*layout.Task)
	Then(*layout.Task)
}

// ReceiptKey returns the key of the receipt of the scope's step of that name.
func (s *Scope) ReceiptKey(identity, name string) string {
	return s.Invocation.Job.ReceiptPrefix() + layout.Hash(identity, "commit", s.Item, name)
}
