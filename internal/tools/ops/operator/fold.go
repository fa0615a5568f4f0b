package operator

import (
	"strings"

	"github.com/onceward/onceward/internal/tools/ops/inspect"
)

const (
	// fewSteps is as many as are shown without folding.
	fewSteps = 50
	// shownAlike is how many are shown of the steps that differ only in their item or their number.
	shownAlike = 3
	// shownInState bounds the rest, so that finished steps never crowd out one that failed or waits.
	shownInState = 30
)

// Folded is one step, or a count of those that are left out in its place.
type Folded struct {
	inspect.Step
	More int // if above zero, Step has only what that many have in common
}

// Fold shortens a long list of steps, such as that of a fan-out or a loop, to a few of each sort.
func Fold(steps []inspect.Step) []Folded {
	var (
		folded  []Folded
		alike   = map[inspect.Step]int{} // how many of each sort are shown
		inState = map[string]int{}
		counts  = map[inspect.Step]int{} // where in folded each sort's count is
	)
	for _, step := range steps {
		ownName := step.Name[strings.LastIndex(step.Name, "/")+1:]
		sort := inspect.Step{Kind: step.Kind, Name: withoutIDs(ownName), State: step.State}
		if len(steps) <= fewSteps || alike[sort] < shownAlike && inState[step.State] < shownInState {
			folded = append(folded, Folded{Step: step})
			alike[sort]++
			inState[step.State]++
			continue
		}
		if alike[sort] == 0 {
			sort = inspect.Step{State: step.State}
		}
		at, counted := counts[sort]
		if !counted {
			at = len(folded)
			counts[sort] = at
			folded = append(folded, Folded{Step: sort})
		}
		folded[at].More++
	}
	return folded
}
