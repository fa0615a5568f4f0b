package onceward

import (
	"context"

	"github.com/onceward/onceward/internal/engine/workflow"
)

// Added guards a change to a [Workflow]'s steps. It is false for a workflow that had passed
// this place before the change was deployed, and true for every other. The answer is
// recorded, so ask again under the same name wherever the same change needs it. If it is
// first asked inside [Each], every item has an answer of its own.
//
//	if onceward.Added(ctx, "fraud check") { ... }  // a step that is new
//	if !onceward.Added(ctx, "no fax") { ... }      // a step that has gone
//
// The guard can go once no workflow is left for which it is false.
func Added(ctx context.Context, change string) bool { return workflow.Added(ctx, change) }

// Renamed gives a step of a [Workflow] a new name. Pass what it returns as the step's name.
// That is from for a workflow that has taken the step under that name, and to for every other.
func Renamed(ctx context.Context, from, to string) string { return workflow.Renamed(ctx, from, to) }
