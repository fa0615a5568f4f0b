package task

import (
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// maxHistory keeps a task's history inside one column.
const maxHistory = 12

// Record adds to a task's history how one of its runs has ended. It stores nothing.
func (ts *Tasks) Record(t *layout.Task, call work.Call, outcome work.Outcome, cause error) {
	a := layout.Attempt{At: time.Now().UTC(), Outcome: work.Outcome(layout.Clip(string(outcome))), Invocation: layout.Clip(call.ID), Build: ts.build()}
	if cause != nil {
		a.Error = layout.Clip(cause.Error())
		a.Code = work.CodeOf(cause)
		a.Partitions = work.TriedIn(cause)
	}
	addToHistory(t, a)
}

// recordDecision adds a person's act to the history, and keeps the reason for which it was needed.
func recordDecision(t *layout.Task, decision work.Outcome) {
	reason := t.Reason
	addToHistory(t, layout.Attempt{At: time.Now().UTC(), Outcome: decision, Code: t.Code})
	t.Reason = reason
}

// addToHistory adds an attempt to a task's history, and makes it its last outcome.
func addToHistory(t *layout.Task, a layout.Attempt) {
	history := t.History
	last := len(history) - 1
	waits := a.Outcome == work.Snoozed || a.Outcome == work.AwaitsAPerson
	if waits && last >= 0 && history[last].Outcome == a.Outcome {
		history = history[:last] // A long wait must not push out the failures.
	}
	t.History = append(slices.Clone(history[max(len(history)-maxHistory+1, 0):]), a)
	t.Outcome = a.Outcome
	t.Reason = a.Error
	t.Code = a.Code
	t.TriedIn(a.Partitions...)
}
