package roster

import (
	"context"
	"reflect"
	"regexp"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
)

// A step's receipt is kept under its name, so a renamed step would not find it. No manifest
// lists these names, so the roster learns them as they are used. A step may have replaced
// another of its function's until one build is known to take both. Until then the invocation
// looks for the other's receipt too, and from then on the check costs nothing.

const (
	// maxSteps is how many names the roster keeps for a function. One that has more makes them from its data.
	maxSteps     = 24
	maxNameBytes = 200
	// recheckEvery is how often a process that keeps taking a step sees whether the roster says so.
	recheckEvery = time.Hour
	// seenWithin is how long after its Seen a step may still have been taken.
	seenWithin = pace.Day + 2*recheckEvery
)

// counter matches a word that has a digit, such as the number of a round or an item's id.
var counter = regexp.MustCompile(`[[:alnum:]]*\d[[:alnum:]]*(-[[:xdigit:]]+)*`)

// pattern returns what the names of one step have in common, if it counts its turns.
func pattern(name string) string { return counter.ReplaceAllString(name, "#") }

// same returns a test for being the step that a name stands for.
func same(a stepName) func(stepName) bool {
	return func(b stepName) bool {
		return a.Once == b.Once && (a.Name == b.Name || pattern(a.Name) == pattern(b.Name))
	}
}

// apart reports whether two steps are of one kind, and no build is known to have taken both.
func apart(a, b stepName) bool {
	return a.Once == b.Once && a.Name != b.Name && !slices.Contains(a.Beside, b.Name)
}

// find returns the index of a step in a list, or -1.
func find(steps []stepName, step stepName) int {
	i := slices.IndexFunc(steps, func(s stepName) bool { return s.Once == step.Once && s.Name == step.Name })
	if i >= 0 {
		return i // Most names are found here, which spares matching the patterns.
	}
	return slices.IndexFunc(steps, same(step))
}

// takenSteps is the steps that this process has taken, by their function's lineage.
type takenSteps struct {
	mu sync.Mutex
	of map[string][]stepName
}

// note adds a step, and reports whether it is time to see if the roster has it.
func (t *takenSteps) note(lineage string, step stepName) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	steps := t.of[lineage]
	i := find(steps, step)
	switch {
	case i >= 0 && step.Seen.Sub(steps[i].Seen) < recheckEvery, i < 0 && len(steps) > maxSteps:
		return false
	case i >= 0:
		steps[i].Seen = step.Seen
	case t.of == nil:
		t.of = map[string][]stepName{lineage: {step}}
	default:
		t.of[lineage] = append(steps, step)
	}
	return true
}

func (t *takenSteps) by(lineage string) []stepName {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clone(t.of[lineage])
}

// FormerStep is a step that another may have replaced.
type FormerStep struct {
	Name    string
	TakenBy time.Time // No build is known to have taken it after this.
}

// TakeStep notes that an admitted function takes a step. It returns the steps that this
// one may have replaced, of which there are none unless the function's code has changed.
func (r *Roster) TakeStep(fn *work.Function, name string, once bool) (replaced []FormerStep) {
	m := r.memberOf(fn)
	if m == nil || m.ManySteps || len(name) > maxNameBytes {
		return nil
	}
	step := stepName{Name: name, Once: once, Seen: time.Now()}
	recheck := r.taken.note(fn.Lineage(), step)
	if recheck {
		r.background.Go(func() { r.recordSteps(fn) })
	}
	i := find(m.Steps, step)
	if i >= 0 {
		step = m.Steps[i]
	}
	for _, other := range m.Steps {
		if apart(step, other) && !r.takes(fn.Lineage(), other) {
			replaced = append(replaced, FormerStep{Name: other.Name, TakenBy: other.Seen.Add(seenWithin)})
		}
	}
	return replaced
}

// memberOf returns a function's entry as this process last saw it, or nil.
func (r *Roster) memberOf(fn *work.Function) *member {
	members := r.latest.Load().Members
	for i := range members {
		if lineage(members[i].Function) == fn.Lineage() {
			return &members[i]
		}
	}
	return nil
}

// takes reports whether the running build is known to take a step.
func (r *Roster) takes(lineage string, step stepName) bool {
	return find(r.taken.by(lineage), step) >= 0 || step.Build == r.build()
}

// recordSteps writes the roster, if it lacks something that this process has learnt of a function.
func (r *Roster) recordSteps(fn *work.Function) {
	for range 2 { // The first may join a check that began too early.
		m := r.memberOf(fn)
		if m == nil || reflect.DeepEqual(r.withSteps(*m), *m) {
			return
		}
		_ = r.Refresh(context.Background()) // The step is noted again within recheckEvery.
	}
}

// withSteps returns a member with the steps that this process has taken, and without those that have no receipts left.
func (r *Roster) withSteps(m member) member {
	own := lineage(m.Function)
	taken := r.taken.by(own)
	if m.ManySteps || len(taken) == 0 {
		return m
	}
	steps := slices.Clone(m.Steps)
	for _, step := range taken {
		i := find(steps, step)
		if i < 0 {
			step.Build = r.build()
			steps = append(steps, step)
			continue
		}
		if step.Seen.Sub(steps[i].Seen) > pace.Day {
			steps[i].Seen = step.Seen
		}
		// Only then does the build matter, and to name it may mean hashing the binary.
		if slices.ContainsFunc(steps, func(other stepName) bool { return apart(steps[i], other) }) {
			steps[i].Build = r.build()
		}
	}
	steps = slices.DeleteFunc(steps, func(s stepName) bool { return time.Since(s.Seen) > r.clock.Retention+seenWithin })
	if len(steps) > maxSteps {
		m.Steps = nil
		m.ManySteps = true
		return m
	}
	m.Steps = nil
	for _, step := range steps {
		var beside []string
		for _, other := range steps {
			known := slices.Contains(step.Beside, other.Name)
			if known || apart(step, other) && r.takes(own, step) && r.takes(own, other) {
				beside = append(beside, other.Name)
			}
		}
		step.Beside = beside
		m.Steps = append(m.Steps, step)
	}
	return m
}
