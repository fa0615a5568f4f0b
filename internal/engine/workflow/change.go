package workflow

import (
	"context"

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

// Added reports whether the workflow is to take a change at the place that it has come to.
// That is false if it had passed the place before the change was there. Only true
// needs recording: a workflow that has passed the place always will have.
func Added(ctx context.Context, change string) bool {
	b := branchOf(ctx)
	if b == nil {
		return true
	}
	s := b.lookUp(layout.Hash("added", change))
	if s.entry.Step.Kind != "" {
		return true
	}
	if b.hasPassed() || b.pass.run.journal.state().Unsure {
		return false
	}
	if b.halted() == nil {
		s.entry = s.run.journal.newEntry(b.describe(layout.GateStep, change))
		s.finish(nil, nil)
	}
	return true
}
