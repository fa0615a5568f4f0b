package oncetest

import (
	"fmt"
	goruntime "runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/runtime"
)

// clockShift is how much later the second clean run starts. It changes a time at every resolution up to the hour.
const clockShift = time.Hour + time.Minute + time.Second + time.Millisecond + time.Microsecond

// ExploreOption adjusts [Explore].
type ExploreOption struct{ apply func(*explorer) }

// Ignore leaves things out of the comparison, such as a column that counts a job's
// attempts. A name is a table, a container, an event type, an effect's name or a
// request like "POST api.example.com", alone or followed by a dot and a field.
func Ignore(names ...string) ExploreOption {
	return ExploreOption{func(x *explorer) { x.ignored = append(x.ignored, names...) }}
}

// AnyOrder makes the scenario's own checks count when [Explore] swaps two events or
// messages that follow each other. Use it when their order should not matter.
func AnyOrder() ExploreOption { return ExploreOption{func(x *explorer) { x.anyOrder = true }} }

// Parallel lets [Explore] play several runs at once, one on each core. The scenario, newApp and
// the handlers must then share nothing that changes, such as a package's variable or a server.
func Parallel() ExploreOption {
	return ExploreOption{func(x *explorer) { x.atOnce = goruntime.GOMAXPROCS(0) }}
}

// Explore checks that the app's handlers keep their declarations throughout a scenario.
//
// It first plays the scenario cleanly, as [Run] does. Then it plays it again for
// each fault at each I/O step. The step fails, or its reply is lost. The process
// dies before it or after it. A duplicate runs on another instance meanwhile. A
// commit meets a conflict, so that its closure runs again. An event for a Converges
// function comes again at the very end.
//
// The world recovers as production would, by redelivery, the client's retry, the sweep
// and the lapse of claims. Rows, blobs, jobs, events and outside effects must then
// be those of the clean run, except that:
//
//   - what comes from a clock or a random source may differ;
//   - what a tail step does may be lost;
//   - outside effects may repeat under Leased and Converges, and events under Converges;
//   - a stranded effect that is listed may hold back what follows it.
//
// Explore also runs each invocation in the middle of the one before it, and swaps
// events that follow each other. Two orders may rightly end differently, so it reports
// only a lost update, an event that is lost by coming early, and a race that fails
// checks which pass in both orders. [AnyOrder] asks for more.
//
// After each step of a workflow, Explore forces a resume, which must change nothing, and
// a cancel, after which each [World.Invariant] must hold. A workflow that is held fails
// the test, unless the scenario looks at [World.Quarantined].
//
// Each fault is a subtest. A failure tells the shortest story and how to run it alone.
func Explore(t *testing.T, newApp func() *runtime.App, scenario Scenario, options ...ExploreOption) {
	t.Helper()
	failure := explore(t, newApp, scenario, options...).failure()
	if failure != "" {
		t.Error(failure)
	}
}

type explorer struct {
	version  *version
	scenario Scenario
	ignored  []string
	anyOrder bool
	atOnce   int // how many runs

	clean    transcript
	standard standard // for what a run leaves behind
	answers  standard // for what its HTTP functions answer

	references memo[plan, []standard]
	earlier    hindsight
	deaths     memo[moment, verdict] // that have passed

	refusal  string     // why no fault was tried
	mu       sync.Mutex // guards the fields below
	findings []finding
	stranded int // runs that passed with work left for a person
}

// verdict is what a run with a fault came to. It has passed if there is no problem.
type verdict struct {
	problem, advice string
	stranded        bool
}

// trial is one fault at one step of the clean run.
type trial struct {
	fault fault
	step  *step
	ahead *call // that a race or a reordering brings forward
}

func explore(t *testing.T, newApp func() *runtime.App, scenario Scenario, options ...ExploreOption) *explorer {
	t.Helper()
	defer holdBallast()()
	x := &explorer{version: &version{newApp: newApp}, scenario: scenario, atOnce: 1}
	for _, option := range options {
		option.apply(x)
	}
	x.refusal = x.playCleanly(t)
	if x.refusal != "" {
		return x
	}
	tried := 0
	var runs errgroup.Group
	runs.SetLimit(x.atOnce)
	for _, c := range x.clean.calls {
		trials := x.trialsIn(c)
		tried += len(trials)
		// One call's trials stay in order, because most can stop early on what the earlier ones have found.
		runs.Go(func() error {
			for _, tr := range trials {
				t.Run(fmt.Sprintf("step%d-%s", tr.step.number, tr.fault), func(t *testing.T) { x.try(t, tr) })
			}
			return nil
		})
	}
	for i, s := range x.clean.workflows.inOrder() {
		tried += 2
		runs.Go(func() error {
			x.interruptAfter(t, i+1, s)
			return nil
		})
	}
	_ = runs.Wait() // none returns an error
	slices.SortStableFunc(x.findings, func(a, b finding) int { return a.step - b.step })
	if tried == 0 {
		x.refusal = "there is nothing to explore: the scenario reaches no function that promises anything"
	}
	t.Logf("%d steps, %d faults; %d left work listed for a person", len(x.clean.steps), tried, x.stranded)
	return x
}

// playCleanly sets the standards. It returns what is wrong even without a fault, or "".
func (x *explorer) playCleanly(t *testing.T) string {
	t.Helper()
	x.clean = play(t, x.version, x.scenario, plan{checked: true, settles: true, keepsWrites: true, describes: true}, hindsight{})
	later := x.play(t, plan{shift: clockShift, describes: true})
	x.earlier = hindsight{x.clean.answers, sharedIDs(x.clean.description, later.description), new(memo[state, verdict])}
	x.standard = newStandard(x.ignored, x.clean.outcome, later.outcome)
	x.answers = newStandard(x.ignored, outcome{facts: x.clean.answerFacts()}, outcome{facts: later.answerFacts()})
	mistake := x.clean.clues.mistake(later.clues, x.ignored)
	if mistake != "" {
		return mistake
	}
	held := slices.Concat(x.clean.outcome.heldWorkflows, later.outcome.heldWorkflows)
	if len(held) > 0 && !x.clean.askedForHeld {
		return fmt.Sprintf(heldUnnoticed, held[0].Function, firstLine(held[0].Reason))
	}
	problem := x.standard.judge(later)
	if problem == "" {
		return ""
	}
	advice := "Keep its state inside it, and reckon its times from time.Now."
	if len(x.clean.workflows.strides) > 0 {
		advice += " A workflow's path must not depend on the time of day or on chance."
	}
	return "the scenario ends differently when it is played again an hour later, with no fault: " + problem + "\n" + advice
}

func (x *explorer) locked(do func()) {
	x.mu.Lock()
	defer x.mu.Unlock()
	do()
}

// culprit names a function and what it has promised.
func (x *explorer) culprit(function string) string {
	if x.clean.outcome.isWorkflow[function] {
		return function + ", a workflow"
	}
	return fmt.Sprintf("%s, declared %s", function, x.clean.outcome.declared[function])
}

func (x *explorer) play(t *testing.T, p plan) transcript {
	t.Helper()
	p.settles = true
	return play(t, x.version, x.scenario, p, hindsight{answers: x.clean.answers})
}

func (x *explorer) trialsIn(c *call) (trials []trial) {
	for _, s := range x.clean.stepsOf(c) {
		faults := faultsAt(s, x.clean.outcome.declared[s.function])
		for _, f := range faults {
			trials = append(trials, trial{fault: f, step: s})
		}
		if len(faults) > 0 {
			trials = append(trials, x.racesAt(s)...)
		}
	}
	return trials
}

func (x *explorer) try(t *testing.T, tr trial) {
	var run transcript
	var v verdict
	switch tr.fault {
	case race:
		run, v = x.tryRace(t, tr)
	case reorder:
		run, v = x.tryReorder(t, tr)
	default:
		run, v = x.tryFault(t, tr)
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if v.stranded {
		x.stranded++
	}
	if v.problem == "" {
		return
	}
	s := tr.step
	x.findings = append(x.findings, finding{
		test: t.Name(), step: s.number, culprit: x.culprit(s.function), advice: v.advice,
		story: slices.Concat([]string{tr.fault.at(fmt.Sprintf("step %d, %s", s.number, s.what))}, run.story, []string{v.problem}),
	})
	t.Log(trace(run, tr.fault))
}

// reference returns the standards that a plan sets, one for each order in which it can
// take the work that is ready together. Many faults share a plan, so they are kept.
func (x *explorer) reference(t *testing.T, p plan) []standard {
	t.Helper()
	standards, known := x.references.get(p)
	if known {
		return standards
	}
	byDelivery := p
	byStep := p
	byDelivery.reverseDeliveries = true
	byStep.reverseSteps = true
	byStep.shift = clockShift
	ends := []outcome{x.play(t, p).outcome, x.play(t, byDelivery).outcome, x.play(t, byStep).outcome}
	for _, end := range ends {
		s := newStandard(x.ignored, end, ends...)
		s.allowForOrder(ends)
		standards = append(standards, s)
	}
	x.references.put(p, standards)
	return standards
}
