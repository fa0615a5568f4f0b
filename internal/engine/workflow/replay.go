package workflow

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// replay follows one call of the handler through the journal.
type replay struct {
	mu sync.Mutex
	// met holds the keys of the steps that the handler has come to.
	met map[string]bool
	// owed holds the order of each step that the handler must still come to.
	owed map[string]int
	// unmet holds the branch of each step that shows how far the workflow has got.
	unmet map[string]string
	// ahead counts how many of those each branch has, with its items'.
	ahead map[string]int

	// reads holds, by name, the key and the order of each recorded read.
	reads map[string]map[string]int
	// withheld means that nothing new may happen in this call.
	withheld bool
}

func newReplay(entries map[string]layout.Receipt, state layout.Workflow) *replay {
	r := &replay{
		met: map[string]bool{}, owed: map[string]int{}, unmet: map[string]string{}, ahead: map[string]int{},
		reads: map[string]map[string]int{},
	}
	lastEarlier := lastEarlierStep(entries, state)
	for key, entry := range entries {
		step := entry.Step
		if step.Kind == layout.ReadStep && !step.Waived {
			r.addRead(key, step)
		}
		if !marksThePath(step) {
			continue
		}
		r.unmet[key] = step.In
		r.count(step.In, 1)
		if !isEarlier(step, state) || key == lastEarlier {
			r.owed[key] = step.Order
		}
	}
	return r
}

func (r *replay) addRead(key string, step layout.Step) {
	if r.reads[step.Name] == nil {
		r.reads[step.Name] = map[string]int{}
	}
	r.reads[step.Name][key] = step.Order
}

// oweReads has the handler come to every recorded read of a name. It has made such a read afresh at a
// place that it had passed, so one that it misses has moved, and no longer gives what the steps acted on.
func (r *replay) oweReads(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, order := range r.reads[name] {
		if !r.met[key] {
			r.owed[key] = order
		}
	}
	delete(r.reads, name)
}

// withhold keeps the call from going on to anything new, even once it has met the journal.
func (r *replay) withhold() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.withheld = true
}

// marksThePath reports whether a resume that misses the step has gone astray.
func marksThePath(step layout.Step) bool {
	switch {
	case step.Inner, step.Waived:
		return false
	case step.Kind == layout.GateStep, step.Kind == layout.ReadStep:
		return false // Code may drop them once they have served.
	case step.Kind == layout.UndoStep:
		return true // Even one that has run counts, since under a new name it would run again.
	case step.Open && step.Kind.HasEffect():
		return mayHaveHappened(step)
	}
	return true
}

// mayHaveHappened reports whether a step with no outcome must be seen through.
func mayHaveHappened(step layout.Step) bool { return step.Unsure || step.Child != "" }

// count changes the count of a branch, and of each that it is in.
func (r *replay) count(branch string, change int) {
	r.ahead[""] += change
	for i := range len(branch) {
		if branch[i] == '/' {
			r.ahead[branch[:i+1]] += change
		}
	}
}

// meet notes that the handler has come to a step. It reports false if it has before.
func (r *replay) meet(key string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.met[key] {
		return false
	}
	r.met[key] = true
	delete(r.owed, key)
	branch, counted := r.unmet[key]
	if counted {
		r.count(branch, -1)
	}
	return true
}

// stepsAhead returns how many steps of a branch and its items the handler has yet to come to.
func (r *replay) stepsAhead(branch string) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ahead[branch]
}

func (r *replay) complete() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return len(r.owed) == 0 && !r.withheld
}

// missed returns the keys of the steps that the handler has not come to, the first first.
func (r *replay) missed() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedFunc(maps.Keys(r.owed), func(a, b string) int { return r.owed[a] - r.owed[b] })
}

// mismatch returns the error that holds a workflow whose handler has missed steps.
func mismatch(first layout.Step, missed int) error {
	others := ""
	if missed > 1 {
		others = fmt.Sprintf(", or to %d more", missed-1)
	}
	return work.Reject(work.CodeAstray.Mark(fmt.Errorf(
		"the handler no longer comes to the %s %q%s, so the workflow is held with nothing undone: "+
			"go back to the earlier build, or say what has changed with onceward.Renamed or onceward.Added",
		first.Kind, first.Name, others)))
}
