package layout

import (
	"maps"
	"slices"

	"github.com/onceward/onceward/internal/engine/work"
)

// Kind is what a task stands for. A row with no kind only bars a write that was
// in flight, and counts as absent.
type Kind string

// The kinds.
const (
	// Scheduled is a job: a commit scheduled it, and its payload is the user's.
	Scheduled Kind = "scheduled"
	// Replay is a stored event: a dead letter, or one that was rejected, snoozed or parked.
	Replay Kind = "replay"
	// Unsent is an event that sat in the outbox too long to be sent unasked.
	Unsent Kind = "unsent"
	// Effect is the claim of a Once, or of a Leased or SingleShot delivery.
	Effect Kind = "effect"

	// Mailbag holds signals on their way: to another partition, to a workflow that has yet to start, or to a person.
	Mailbag Kind = "signals"
	// LooseSignal is one signal that no workflow took.
	LooseSignal Kind = "signal"

	// Erasure is the erasing of a partition, which a commit asked for.
	Erasure Kind = "erasure"
)

// Traits is how one kind of task differs from the others. The rest of the engine,
// and the operator's tools, ask about traits. Only code that serves one kind names it.
type Traits struct {
	// Name is what a person calls a task of the kind.
	Name string
	// Summary says what one task of the kind is, for a trace.
	Summary func(*Task) string

	// Lane holds the task's wake-up and its entry on the attention list.
	Lane Lane

	// Handler finds the function that the task belongs to. It is nil if the task needs none.
	Handler func(work.Functions, *Task) *work.Function

	// UsersOwn means that the task lives in a user's partition, and the user chose when it is first due.
	UsersOwn bool
	// HoldsEvent means that the task's payload is an event, which can grow too old to run unasked.
	HoldsEvent bool
	// Passive means that no wake-up runs the task: the delivery that wants it comes back and claims it.
	Passive bool
	// Staged means that a commit staged the task, so a trace shows it as work that the commit caused.
	Staged bool
	// Strands means that the task may be left in doubt, for a person to say whether it happened.
	Strands bool
}

// Kinds lists every kind with its traits. A kind that is not Passive also needs
// an entry in package dispatch's runners.
var Kinds = map[Kind]Traits{
	Scheduled: {Name: "job", Summary: jobSummary, Lane: JobLane, Handler: byJobType, UsersOwn: true, Staged: true, Strands: true},
	Replay:    {Name: "stored event", Summary: replaySummary, Lane: ReplayLane, Handler: byName, HoldsEvent: true},
	Unsent:    {Name: "unsent event", Summary: says("held back after too long in the outbox"), Lane: ReplayLane, HoldsEvent: true},
	Effect:    {Name: "effect", Summary: effectSummary, Lane: JobLane, Handler: byName, Passive: true, Strands: true},

	Mailbag:     {Name: "bag of signals", Summary: says("signals on their way"), Lane: JobLane, UsersOwn: true, Staged: true},
	LooseSignal: {Name: "signal", Summary: says("signal that no workflow took"), Lane: JobLane, UsersOwn: true, Staged: true},

	Erasure: {Name: "erasure", Summary: says("erasure of a partition"), Lane: JobLane, UsersOwn: true, Staged: true},
}

// KindsWith returns the kinds whose traits match, in the order of their names.
func KindsWith(match func(Traits) bool) []Kind {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(Kinds)), func(k Kind) bool { return !match(Kinds[k]) })
}

func says(text string) func(*Task) string { return func(*Task) string { return text } }

func jobSummary(t *Task) string {
	switch {
	case t.IsPlan():
		return t.Plan.String()
	case t.Workflow.On:
		return "workflow started" // A trace shows this beside the time of the start, whatever the state is now.
	}
	return "job"
}

func replaySummary(t *Task) string {
	if len(t.Diagnostics) > 0 {
		return "dead letter, stored for replay"
	}
	return "stored for replay"
}

func effectSummary(t *Task) string {
	if t.Name == "" {
		return "claim on the event"
	}
	return `Once "` + t.Name + `"`
}

func byName(in work.Functions, t *Task) *work.Function    { return in.ByName[t.Function] }
func byJobType(in work.Functions, t *Task) *work.Function { return in.ByJobType[t.Type] }

// Traits returns the kind's traits. They are zero for a kind that a later version defined.
func (k Kind) Traits() Traits { return Kinds[k] }

// IsJob reports whether the task is one that a commit scheduled or started.
func (t *Task) IsJob() bool { return t.Kind == Scheduled }

// Traits returns the traits of the task's kind.
func (t *Task) Traits() Traits { return t.Kind.Traits() }

// HandlerIn returns the function that the task belongs to. If it needs one that
// the app lacks, missing is true.
func (t *Task) HandlerIn(functions work.Functions) (fn *work.Function, missing bool) {
	find := t.Traits().Handler
	if find != nil {
		fn = find(functions, t)
		return fn, fn == nil
	}
	return nil, false
}
