package invocation

import (
	"context"

	"github.com/onceward/onceward/internal/engine/census"
	"github.com/onceward/onceward/internal/engine/layout"
)

// ListWorkflows reads the workflows that a query selects.
func ListWorkflows(ctx context.Context, q census.Query) ([]layout.Task, error) {
	s, err := reading(ctx)
	if err != nil {
		return nil, err
	}
	return s.Invocation.runner.census.Workflows(ctx, q)
}
