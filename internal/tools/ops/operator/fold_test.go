package operator_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

func TestFoldingCountsEveryStepAndKeepsTheOneThatFailed(t *testing.T) {
	var steps []inspect.Step
	for i := range 500 { // no two names are alike
		steps = append(steps, inspect.Step{Kind: "Step", Name: strings.Repeat("x", i+1), State: "done"})
	}
	failed := inspect.Step{Kind: "Step", Name: "last", State: "failed"}
	steps = append(steps, failed)
	folded := operator.Fold(steps)
	counted := 0
	for _, f := range folded {
		counted += max(f.More, 1)
	}
	if counted != len(steps) || len(folded) > 50 || !slices.Contains(folded, operator.Folded{Step: failed}) {
		t.Errorf("%d lines count %d steps: %v", len(folded), counted, folded)
	}
}
