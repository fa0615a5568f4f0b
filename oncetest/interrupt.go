package oncetest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

// This file judges the runs in which a workflow is resumed or cancelled after one of its steps.

// What Explore says of each mistake in a workflow: the cause, and then the fix.
const (
	resumeDiffers = "A resume runs the handler from the top, and does not call the closures of finished steps. So a variable that a closure " +
		"sets is then zero, and a clock or a random source gives another value. Get each such value from a step's result."
	effectOutside = "The handler reaches the outside world between its steps (%s), so every resume does that again. Put it in a Step or a Once."
	deferredStep  = "A workflow that has been cancelled takes no more steps, not even deferred ones. Take the step at the end " +
		"of the handler, and note the same work with Undo as soon as it is owed."
	wrongUndo = "A cancel runs each Undo that the handler has come to. Call Undo straight after each step that must be taken " +
		"back, and PointOfNoReturn before a step that cannot be."
	heldUnnoticed = "the workflow %s is held, with no fault: %s\nIf the scenario means it to be, check that with w.Quarantined."
)

// startOfTime is where the clock of a synctest bubble starts.
var startOfTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// interruptAfter tries a resume and a cancel after one step of a workflow.
func (x *explorer) interruptAfter(t *testing.T, number int, s stride) {
	try := func(f fault, happened string, judge func(*testing.T, stride) (transcript, verdict)) {
		t.Run(fmt.Sprintf("workflow-step%d-%s", number, f), func(t *testing.T) {
			run, v := judge(t, s)
			if v.problem == "" {
				return
			}
			x.locked(func() {
				x.findings = append(x.findings, finding{
					test: t.Name(), step: s.steps, culprit: x.culprit(s.id.function), advice: v.advice,
					story: []string{fmt.Sprintf("%s after its step %q", happened, s.id.what), v.problem},
				})
			})
			t.Log(trace(run, f))
		})
	}
	try(resume, "resumed", x.tryResume)
	try(cancel, "cancelled", x.tryCancel)
}

// interrupting returns the plan for an interruption. Its pause spans the
// midnight of a new year, so that the hour and the date change too.
func interrupting(s stride, i interruption) plan {
	i.after = s.id
	due := startOfTime.Add(s.at)
	newYear := time.Date(due.Year()+1, time.January, 1, 0, 0, 0, 0, time.UTC)
	return plan{interruption: i, shift: newYear.Sub(due) - time.Millisecond}
}

func (x *explorer) tryResume(t *testing.T, s stride) (transcript, verdict) {
	t.Helper()
	p := interrupting(s, interruption{skipsSleeps: true})
	return x.compareWithResume(t, p, x.playInterrupted(t, p))
}

func (x *explorer) playInterrupted(t *testing.T, p plan) transcript {
	t.Helper()
	run := x.play(t, p)
	if run.workflows.interrupted.ID == "" {
		t.Skipf("this run did not come to the step %q of %s", p.interruption.after.what, p.interruption.after.function)
	}
	return run
}

// compareWithResume plays a plan once more, with a resume after its pause. Nothing
// else runs in between, and it takes no time, so even the clock's values must be the same.
func (x *explorer) compareWithResume(t *testing.T, p plan, paused transcript) (transcript, verdict) {
	t.Helper()
	withResume := p
	withResume.interruption.resumes = true
	run := x.playInterrupted(t, withResume)
	v := verdict{advice: resumeDiffers}
	if run.clues.outsideSteps != "" {
		v.advice = fmt.Sprintf(effectOutside, run.clues.outsideSteps)
	}
	v.problem = cmp.Or(newlyHeld(run.outcome.heldWorkflows, paused.outcome.heldWorkflows), run.stuck)
	if v.problem != "" || !run.keepsTimeWith(paused) {
		return run, v
	}
	// What differs may be random, or depend on an order. More runs with no resume show that.
	const mostReferences = 6
	ends := []outcome{paused.outcome}
	for {
		s := newStandard(x.ignored, paused.outcome, ends...)
		s.allowForOrder(ends)
		v.problem = cmp.Or(s.judge(run), s.brokenLink(ends, run.outcome))
		if v.problem == "" || len(ends) == mostReferences {
			return run, v
		}
		p.reverseSteps = len(ends) > 1 && !p.reverseSteps
		ends = append(ends, x.play(t, p).outcome)
	}
}

// keepsTimeWith reports whether the steps that two runs share were taken at the same times. They
// are not after a back-off of random length, or if a resume has waited for a slow item of an Each.
func (run transcript) keepsTimeWith(other transcript) bool {
	times := map[stepID]time.Duration{}
	for _, s := range other.workflows.strides {
		times[s.id] = s.at
	}
	return !slices.ContainsFunc(run.workflows.strides, func(s stride) bool {
		at, shared := times[s.id]
		return shared && at != s.at
	})
}

// newlyHeld describes a workflow that is held, if more are than in another run.
func newlyHeld(held, before []Held) string {
	if len(held) <= len(before) {
		return ""
	}
	isNew := func(h Held) bool {
		return !slices.ContainsFunc(before, func(old Held) bool { return old.Reason == h.Reason })
	}
	h := held[max(slices.IndexFunc(held, isNew), 0)]
	return fmt.Sprintf("%s is held: %s", h.Function, firstLine(h.Reason))
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// tryCancel does not compare with the clean run, since a cancel rightly changes how a workflow ends.
func (x *explorer) tryCancel(t *testing.T, s stride) (transcript, verdict) {
	t.Helper()
	p := interrupting(s, interruption{cancels: true})
	p.lasts = x.clean.spans[len(x.clean.spans)-1].to
	run := x.playInterrupted(t, p)
	if !run.workflows.cancelled {
		return run, verdict{}
	}
	deferred := x.deferredStep(t, p, run)
	if deferred != "" {
		return run, verdict{problem: fmt.Sprintf("its step %q is in a defer, and was not taken", deferred), advice: deferredStep}
	}
	resumed, v := x.compareWithResume(t, p, run)
	if v.problem != "" {
		v.problem = "resumed; " + v.problem
		return resumed, v
	}
	// The scenario may have broken what an Undo needs.
	broken := slices.ContainsFunc(run.calls[run.workflows.calls-1:], func(c *call) bool { return c.broken })
	problem := cmp.Or(run.stuck, newlyHeld(run.outcome.heldOnceCancelled(), x.clean.outcome.heldOnceCancelled()))
	switch {
	case problem != "" && !broken:
		return run, verdict{problem: problem}
	case run.brokenInvariant != nil && run.outcome.unfinished <= x.clean.outcome.unfinished && problem == "":
		return run, verdict{problem: fmt.Sprintf("%s; the invariant fails: %v", run.outcome.endings[run.workflows.interrupted], run.brokenInvariant), advice: wrongUndo}
	}
	return run, verdict{}
}

// heldOnceCancelled leaves out the other workflows, which a scenario that has stopped early may have left without their signals.
func (o outcome) heldOnceCancelled() []Held {
	return slices.DeleteFunc(slices.Clone(o.heldWorkflows), func(h Held) bool { return !h.job.Workflow.Cancelled })
}

// deferredStep returns a step in a defer that a cancel has skipped, or "".
func (x *explorer) deferredStep(t *testing.T, p plan, run transcript) string {
	t.Helper()
	if len(slices.Compact(slices.Clone(run.workflows.stopped))) < 2 {
		return "" // the handler returned at the first step that was stopped
	}
	p.interruption.findsDefers = true
	return x.play(t, p).workflows.deferred
}

// link is two columns that hold the same value.
type link struct{ from, to column }

func (c column) String() string {
	return strings.TrimPrefix(fmt.Sprintf("%s of the %q %s", c.name, c.group.name, c.group.kind), " of ")
}

// brokenLink describes a random value that is in two places in each of the clean outcomes, but not in got.
func (s standard) brokenLink(clean []outcome, got outcome) string {
	kept := s.linksIn(got)
	var others [][]link
	for _, o := range clean {
		others = append(others, s.linksIn(o))
	}
	for _, l := range others[0] {
		lacks := func(links []link) bool { return !slices.Contains(links, l) }
		if lacks(kept) && !slices.ContainsFunc(others, lacks) {
			return fmt.Sprintf("%s and %s differ, want one random value in both", l.from, l.to)
		}
	}
	return ""
}

// linksIn returns the links between an outcome's values that vary.
func (s standard) linksIn(o outcome) (links []link) {
	const shortest = 6 // values that are shorter may be equal by chance
	holders := map[string][]column{}
	for _, f := range o.facts {
		for _, fd := range f.fields {
			c := column{f.group, fd.name}
			value := strings.Trim(fd.value, `"`)
			varies := s.volatile[c] && !s.constant[cell{c, fd.value}]
			if !varies || len(value) < shortest || s.ignores(f.group, fd.name) || slices.Contains(holders[value], c) {
				continue
			}
			for _, earlier := range holders[value] {
				links = append(links, link{earlier, c}, link{c, earlier})
			}
			holders[value] = append(holders[value], c)
		}
	}
	return links
}
