package layout

import (
	"cmp"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/config/schedule"
)

// Plan marks the row of a debounced or recurring job. Such a row is never claimed.
// When it is due it starts an ordinary job with a copy of its payload, so it can be
// changed or cancelled whatever that job is doing.
type Plan struct {
	// Latest is the time beyond which no change puts a debounce off.
	Latest time.Time `json:"latest,omitzero"`

	// Schedule is the schedule of a recurrence, in NCRONTAB.
	Schedule string `json:"schedule,omitempty"`
	// Zone is the schedule's time zone. It is empty for UTC.
	Zone   string `json:"zone,omitempty"`
	Missed Missed `json:"missed,omitempty"`

	// Workflows means that the plan's jobs are workflows, which the plan itself is not.
	Workflows bool `json:"workflows,omitempty"`
	// Last is the id of the job that the plan last started.
	Last string `json:"last,omitempty"`
	// Keeper is the full reference of that job, since the plan must not expire before the job ends.
	Keeper string `json:"keeper,omitempty"`

	Backlog
}

// Backlog is what a plan knows of the work that is due and has not been started.
// The task's Due is the first of it, and stays in the past until its job starts.
type Backlog struct {
	// Look is when to see again whether the last job has ended.
	Look time.Time `json:"look,omitzero"`
	// Behind is the time since which more than one tick has been due.
	Behind time.Time `json:"behind,omitzero"`
	// Rezoned is when the zone last changed, which can put a tick in the past.
	Rezoned time.Time `json:"rezoned,omitzero"`
	// Outages holds the outages that the plan's due time has not passed yet.
	Outages []Outage `json:"outages,omitempty"`
}

// Outage is a time in which a plan was not looked at, because the app was down or its function paused.
type Outage struct {
	From time.Time `json:"from"`
	To   time.Time `json:"to"`
}

// NextLook returns when a pending task is to be looked at. Only for a plan can that be after it is due.
func (t *Task) NextLook() time.Time {
	if t.Plan.Look.After(t.Due) {
		return t.Plan.Look
	}
	return t.Due
}

// LastRun locates the job that a plan last started. Its id is empty if there is none.
func (t *Task) LastRun() TaskRef { return TaskRef{Partition: t.Ref.Partition, ID: t.Plan.Last} }

// CurrentRun returns the job that stands for a plan's key, given the one that the plan last
// started. It is the plan itself if the run that a caller would ask about has not begun.
func (t *Task) CurrentRun(last Task) Task {
	if !last.Exists() || last.Type != t.Type {
		return *t
	}
	burstIsNewer := t.Plan.Schedule == "" && t.State != Done
	if burstIsNewer && !last.Watched() {
		return *t
	}
	return last
}

// Missed says which ticks run once their time has passed.
type Missed string

// The rules for missed ticks.
const (
	RunLatest Missed = ""
	RunAll    Missed = "all"
	RunNone   Missed = "none"
)

// IsPlan reports whether the task starts other jobs, in place of running.
func (t *Task) IsPlan() bool { return t.Plan.Schedule != "" || !t.Plan.Latest.IsZero() }

// String says how a plan starts its jobs, for a person. It is empty for the zero value.
func (p Plan) String() string {
	switch {
	case p.Schedule != "":
		return fmt.Sprintf("recurs at %q in %s; of missed ticks it runs %s", p.Schedule, cmp.Or(p.Zone, "UTC"), cmp.Or(p.Missed, "the latest"))
	case !p.Latest.IsZero():
		return "debounced, until " + p.Latest.UTC().Format(time.RFC3339) + " at the latest"
	}
	return ""
}

// Tick is the time that a job of a recurrence stands for.
type Tick struct {
	At   time.Time `json:"at"`
	Zone string    `json:"zone,omitempty"`
	// Next is the time of the tick after this one, which from then on waits for this job.
	Next time.Time `json:"next,omitzero"`
}

// Local returns the tick's time on the clock of its zone, or the zero time if there is no tick.
func (t Tick) Local() time.Time {
	zone, err := schedule.LoadZone(t.Zone)
	if err != nil {
		return t.At
	}
	return t.At.In(zone)
}
