package workflow

// A step is in doubt if it may have happened, but has no outcome and will not be tried again unasked.
// Whenever a workflow is left to a person with such a step, the reason says so before anything else.

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// stepsInDoubt names the first few, or returns "" if there are none.
func (r *run) stepsInDoubt() string {
	const most = 10
	var names []string
	for _, key := range r.journal.keysOf(func(step layout.Step) bool { return step.Unsure && (!step.Inner || step.GaveUp) }) {
		names = append(names, strconv.Quote(r.journal.entry(key).Step.Name))
	}
	slices.Reverse(names)
	return strings.Join(names[:min(len(names), most)], ", ")
}

// warnOfDoubt adds the steps in doubt to the reason why a workflow is held with nothing undone.
func (r *run) warnOfDoubt(reason error) error {
	steps := r.stepsInDoubt()
	if steps == "" {
		return reason
	}
	return fmt.Errorf("%s may have happened, so ask the provider before you cancel or force anything (jobs show has the key; "+
		"jobs retry is safe, since it sends that key again): %w", steps, reason)
}

// reportDoubt has a workflow that has been undone quarantined, once, if a step of it may have happened all the same.
func (r *run) reportDoubt() error {
	state := r.journal.state()
	steps := r.stepsInDoubt()
	if state.Undone || steps == "" && !state.GaveUp {
		return nil
	}
	return work.Reject(fmt.Errorf("its finished steps have been undone, but one that ran out of attempts may have happened: check %s, and then end the job with jobs cancel: %s",
		cmp.Or(steps, "that step"), state.Failure))
}
