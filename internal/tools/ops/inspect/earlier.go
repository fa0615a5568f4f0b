package inspect

import (
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
)

// sleptEarlier reports whether a workflow went on from a Sleep whose end an earlier release did not record.
func sleptEarlier(step layout.Step, t layout.Task) bool {
	earlier := t.Workflow.Due.IsZero() || step.Order < t.Workflow.Earlier
	return earlier && step.Until.Before(t.Updated.Add(time.Millisecond))
}
