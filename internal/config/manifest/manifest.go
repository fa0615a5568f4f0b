// Package manifest is an app's description of itself. The app writes it, and the
// build, the local host and the infrastructure template all read that one copy.
package manifest

import (
	"slices"
	"strings"
	"time"
)

// DescribeFlag is the argument that makes an app write its Manifest to standard
// output as JSON and exit, without touching storage.
const DescribeFlag = "--onceward-describe"

// RehearseFlag is the argument that makes an app say which running workflows it would hold, and exit. See package rehearsal.
const RehearseFlag = "--onceward-rehearse"

// The built-in functions, which every app has.
const (
	SweepFunction       = "OncewardSweep"       // timer: handles due wake-ups
	ReplayFunction      = "OncewardReplay"      // runs stored events when they are due
	DeadLettersFunction = "OncewardDeadLetters" // turns dead-letter blobs into jobs
)

// SlowReplayFunction runs the stored events of functions that are [Function.Slow], in an app that has any. Event Grid
// holds back a subscription whose deliveries time out, and that must not delay the replays of every other function.
const SlowReplayFunction = "OncewardSlowReplay"

// Slow reports whether the function may run for longer than Event Grid waits, which is 30 seconds.
func (f Function) Slow() bool { return f.TimeoutSeconds > 25 }

const (
	// DeadLetterContainer is where Event Grid writes dead letters. Each
	// subscription is named by SubscriptionName.
	DeadLetterContainer = "onceward-deadletters"
	// ArchiveContainer is where a dead-letter file goes once it has been read.
	ArchiveContainer = "onceward-archive"
	// JobDueType is the type of the events that hand a due task to an instance.
	JobDueType = "onceward.job.due"
	// SweepInterval is how often the host runs SweepFunction, and SweepSchedule tells it so.
	SweepInterval = time.Minute
	// SweepSchedule is SweepInterval as the host's timer takes it.
	SweepSchedule = "0 * * * * *"
	// LocalSweepInterval is how often the sweep runs where nobody bills for it: under dev, and in a worker.
	LocalSweepInterval = 10 * time.Second
)

// Trigger names what starts a function. Package trigger defines them.
type Trigger string

// The triggers that other packages tell apart.
const (
	Event Trigger = "event"
	Job   Trigger = "job"
	HTTP  Trigger = "http"
	Timer Trigger = "timer"
	Queue Trigger = "queue"
)

// Manifest lists an app's functions, the built-in ones last.
type Manifest struct {
	Functions     []Function `json:"functions"`
	RetentionDays int        `json:"retentionDays"` // how long receipts are kept
}

// Function describes one function.
type Function struct {
	Name           string   `json:"function"`
	Trigger        Trigger  `json:"trigger"`
	Declaration    string   `json:"declaration"`
	Reason         string   `json:"reason"`
	TimeoutSeconds float64  `json:"timeoutSeconds"`
	Formerly       []string `json:"formerly,omitempty"`   // oldest first
	MaxAttempts    int      `json:"maxAttempts,omitzero"` // of a job or a replay; zero for the default
	AnyAge         bool     `json:"anyAge,omitzero"`      // an event's own time never holds it back
	Limit          Limit    `json:"limit,omitzero"`
	BuiltIn        bool     `json:"builtIn,omitzero"`

	BackoffSeconds []float64 `json:"backoffSeconds,omitempty"` // the wait after each failure of a job or a replay; empty for the default

	Filter    Filter `json:"filter,omitzero"`    // Event and Job
	BatchSize int    `json:"batchSize,omitzero"` // above zero, the binding's cardinality is "many"
	JobType   string `json:"jobType,omitempty"`  // Job
	Workflow  bool   `json:"workflow,omitzero"`  // Job

	Backfill Backfill `json:"backfill,omitzero"` // Job

	Method    string `json:"method,omitempty"`   // HTTP
	Path      string `json:"path,omitempty"`     // HTTP: a net/http pattern under /api/
	Anonymous bool   `json:"anonymous,omitzero"` // HTTP: needs no function key

	Schedule string `json:"schedule,omitempty"` // Timer: NCRONTAB
	Zone     string `json:"zone,omitempty"`     // Timer: the time zone of its schedule, if that is not UTC

	Queue string  `json:"queue,omitempty"` // Queue: its name, in the account of Source.Connection or else of AzureWebJobsStorage
	Takes Content `json:"takes,omitempty"` // Queue

	Source Source `json:"source,omitzero"` // any trigger that reads another service
}

// Content is what a handler takes a message to be.
type Content string

// The kinds of content.
const (
	JSON  Content = ""
	Text  Content = "text"
	Bytes Content = "bytes"
)

// MaxConcurrency is the highest Limit.Concurrency. Each start reads a row for every handler that is running.
const MaxConcurrency = 1000

// Limit is how much of a function may run, across instances, as a whole or for each key. Zero is no limit.
type Limit struct {
	Concurrency int     `json:"concurrency,omitzero"`
	Rate        int     `json:"rate,omitzero"` // starts in any span of RateSeconds
	RateSeconds float64 `json:"rateSeconds,omitzero"`
}

// IsSet reports whether there is a limit.
func (l Limit) IsSet() bool { return l != Limit{} }

// Source is where a function's messages come from. Its trigger says what the path means.
type Source struct {
	Connection string `json:"connection"` // the name of an app setting
	Path       string `json:"path"`
	Sessions   bool   `json:"sessions,omitzero"`
	OneCommit  bool   `json:"oneCommit,omitzero"` // the handler promises that its commit is its last step

	FromBeginning bool `json:"fromBeginning,omitzero"` // a new reader starts at the oldest item
}

// Filter is an Event Grid subscription's filter.
type Filter struct {
	Types         []string `json:"types"`
	SubjectPrefix string   `json:"subjectPrefix,omitempty"`
	SubjectSuffix string   `json:"subjectSuffix,omitempty"`
}

// MatchesType reports whether the filter lists the type. Like Event Grid, it ignores case.
func (f Filter) MatchesType(eventType string) bool {
	return slices.ContainsFunc(f.Types, func(t string) bool { return strings.EqualFold(t, eventType) })
}

// MatchesSubject reports whether the subject has the prefix and the suffix, ignoring case.
func (f Filter) MatchesSubject(subject string) bool {
	if f.SubjectPrefix == "" && f.SubjectSuffix == "" {
		return true
	}
	subject = strings.ToLower(subject)
	return strings.HasPrefix(subject, strings.ToLower(f.SubjectPrefix)) &&
		strings.HasSuffix(subject, strings.ToLower(f.SubjectSuffix))
}

// Matches reports whether Event Grid would deliver such an event.
func (f Filter) Matches(eventType, subject string) bool {
	return f.MatchesType(eventType) && f.MatchesSubject(subject)
}

// Overlaps reports whether some event would match both filters.
func (f Filter) Overlaps(other Filter) bool {
	either := func(has func(string, string) bool, a, b string) bool {
		a = strings.ToLower(a)
		b = strings.ToLower(b)
		return has(a, b) || has(b, a)
	}
	return slices.ContainsFunc(other.Types, f.MatchesType) &&
		either(strings.HasPrefix, f.SubjectPrefix, other.SubjectPrefix) && either(strings.HasSuffix, f.SubjectSuffix, other.SubjectSuffix)
}

// SubscriptionName is the name of a function's Event Grid subscription, which
// may not hold an underscore. A dead letter's path carries it in upper case.
func SubscriptionName(function string) string { return strings.ReplaceAll(function, "_", "-") }

// Find returns the function that has or once had the name, or whose
// subscription does. It ignores case.
func (m Manifest) Find(name string) (Function, bool) {
	same := func(n string) bool { return strings.EqualFold(SubscriptionName(n), SubscriptionName(name)) }
	for _, f := range m.Functions {
		if same(f.Name) || slices.ContainsFunc(f.Formerly, same) {
			return f, true
		}
	}
	return Function{}, false
}
