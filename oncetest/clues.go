package oncetest

import (
	"cmp"
	"context"
	"fmt"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// What Explore says of each mistake that it can name: the cause, and then the fix.
const (
	capturedState = "The closure of commit %q can run more than once, and only one run counts. It must not add to a variable " +
		"declared outside it, or act on the outside world. Declare the variable inside it, and return it through CommitResult."
	capturedAnswer = "The answer comes from a variable that the closure of commit %q sets, and that run of the closure " +
		"may have been discarded. Return the value through CommitResult, which gives every try the result that was stored."
	movedPartition = "Commit %q was applied in %s and again in %s, because its partition comes from something that changed between " +
		"deliveries, such as an outside read or a clock. Take the partition from the event or from StableID, or make the read in a Once."
	lostUpdate = "The handler acted on a step outside any commit (%s), and another invocation changed that data before " +
		"commit %q. Read it inside the closure, through tx, which runs again when it changes."
	interleaved = "Another invocation can run between any two steps of a handler. Make the read and the write that " +
		"depends on it in one commit."
	dependsOnOrder = "The handler depends on the order of events, and they can arrive in any order. Store the event's " +
		"time or version in the row, and ignore an older event. If the order is certain, call w.Settle between the two."
	rejectedEarly = "The handler depends on the order of events, and they can arrive in any order. Return a plain error " +
		"for an event that comes too early, so that it is delivered again, and keep Reject for one that can never succeed."
	reusedStep = "%s uses one name for two steps, as in the turns of a loop: %v"
	reusedKey  = "%s sent two different requests to %s with one Idempotency-Key, so the second is taken for a repeat: %s.\n" +
		"One StableID name gives one id in every turn of a loop, and after every Snooze. Put the turn in the name, or use Each."
	replayedCommit = "%s made commit %q before a Snooze and again after it. The second was taken for a duplicate, and " +
		"changed nothing. If it should apply each time, put the turn, such as a page number, in its name."
)

// clues are what a run has shown of the mistakes that Explore can name. World.mu guards them.
type clues struct {
	reusedStep   string                     // the first failure that came of a name used twice
	repeats      []repeat                   // requests that one invocation sent under one key
	partitions   map[string]store.Partition // by receipt
	moved        string                     // describes a commit that was applied in two partitions
	snoozed      map[string]bool            // by identity
	outsideSteps string                     // an effect that a workflow had between its steps
	suspects     []string                   // what is often right, and is told only if a check fails
}

// repeat is a request that had the Idempotency-Key of an earlier one.
type repeat struct {
	function      string
	first, second fact
}

func (w *World) noteFailure(function string, err error) {
	if work.CodeOf(err) == work.CodeStepReused {
		w.locked(func() { w.clues.reusedStep = cmp.Or(w.clues.reusedStep, fmt.Sprintf(reusedStep, function, err)) })
	}
}

func (w *World) noteMeasurement(ctx context.Context, m work.Measurement) {
	if !w.plan.checked {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	c := &w.clues
	identity := handlingOf(ctx).identity
	commit := placeOf(ctx).commit
	switch {
	case m.Metric == work.MetricOutcome && m.Label == string(work.Snoozed):
		c.snoozed[identity] = true
	case m.Metric == work.MetricDuplicate && commit != "" && c.snoozed[identity]:
		c.suspects = append(c.suspects, fmt.Sprintf(replayedCommit, m.Function, commit))
	}
}

func (c *clues) noteRepeat(function string, first, second effect) {
	if first.kind == request && first.by == second.by && first.subject == second.subject {
		c.repeats = append(c.repeats, repeat{function, first.fact(), second.fact()})
	}
}

func (c *clues) noteCommit(name, receipt string, p store.Partition) {
	first, ok := c.partitions[receipt]
	if ok && first != p {
		c.moved = fmt.Sprintf(movedPartition, name, first, p)
	}
	c.partitions[receipt] = p
}

// mistake returns what a clean run has shown to be wrong, or "". The clues of a
// run at another time of day tell which parts of a request come from the clock.
func (c clues) mistake(later clues, ignored []string) string {
	if c.reusedStep != "" {
		return c.reusedStep
	}
	for i, r := range c.repeats[:min(len(c.repeats), len(later.repeats))] {
		again := later.repeats[i]
		s := newStandard(ignored, outcome{facts: []fact{r.first, r.second}}, outcome{facts: []fact{again.first, again.second}})
		r.first.promise = promise{}
		r.second.promise = promise{}
		difference := s.differs([]fact{r.second}, []fact{r.first})
		if difference != "" {
			return fmt.Sprintf(reusedKey, r.function, r.first.group.name, difference)
		}
	}
	return ""
}

// adviceFor names the cause of a broken promise, if the run shows it.
func adviceFor(f fault, run, clean transcript) string {
	switch {
	case f == rerun:
		return fmt.Sprintf(capturedState, run.struck.commit)
	case clean.clues.outsideSteps != "":
		return fmt.Sprintf(effectOutside, clean.clues.outsideSteps)
	case clean.clues.moved == "": // some handlers make one commit in several partitions by design
		return run.clues.moved
	}
	return ""
}

// explainFailure logs what may have made one of the scenario's own checks fail.
func (w *World) explainFailure() {
	if !w.plan.checked || !w.t.Failed() {
		return
	}
	held := w.held(layout.Quarantined)
	if len(held) > 0 && !w.askedForHeld {
		w.t.Logf("oncetest: a possible cause: work of %s is quarantined: %s", held[0].Function, held[0].Reason)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	told := map[string]bool{"": true}
	for _, suspect := range append(w.clues.suspects, w.clues.reusedStep) {
		if !told[suspect] {
			told[suspect] = true
			w.t.Log("oncetest: a possible cause: " + suspect)
		}
	}
}
