package onceward

import (
	"context"

	"github.com/onceward/onceward/internal/engine/invocation"
)

// Reprocessing returns the label under which "onceward reprocess" is running the
// handler's event again, or "" for an ordinary delivery.
//
// In such a run the handler's commits are applied once more. [StableID] gives what it
// gave the first time, and a [Once] that has happened returns its stored result.
func Reprocessing(ctx context.Context) (label string) { return invocation.CallOf(ctx).Reprocess }
