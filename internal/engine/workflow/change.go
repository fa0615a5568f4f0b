package workflow

import (
	"context"
	"strconv"

	"github.com/onceward/onceward/internal/engine/layout"
)

// This file is how code tells a running workflow what a deployment has changed.

// Renamed returns a step's former name if the workflow has come to the step under that name, and otherwise its new one.
func Renamed(ctx context.Context, from, to string) string {
	b := branchOf(ctx)
	if b == nil {
		return to
	}
	// An earlier journal may lack a step that has happened, which was then under its former name.
	if b.lookUp(from).entry.Step.Kind != "" || b.pass.run.journal.state().Unsure {
		return from
	}
	return to
}

// Added reports whether the workflow is to take a change. That is false if it had passed the
// place where it first asks before the change was there. The answer is recorded, and
// holds for the rest of the branch and for the items and closures within it.
func Added(ctx context.Context, change string) bool {
	b := branchOf(ctx)
	if b == nil {
		return true
	}
	name := layout.Hash("added", change)
	for asker := b; asker != nil; asker = asker.outer {
		answer := asker.lookUp(name).entry
		if answer.Step.Kind != "" {
			return string(answer.Result) == strconv.FormatBool(true)
		}
	}
	added := !b.hasPassed() && !b.mayHavePassedEarlier()
	if b.halted() == nil {
		s := b.lookUp(name)
		s.entry = s.run.journal.newEntry(b.describe(layout.GateStep, change))
		s.finish(strconv.AppendBool(nil, added), nil)
	}
	return added
}
