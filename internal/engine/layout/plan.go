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
	Latest time.Time `json:"latest,omitzero"` // of a debounce: no change puts it off beyond this

	Schedule string `json:"schedule,omitempty"` // of a recurrence, in NCRONTAB
	Zone     string `json:"zone,omitempty"`     // empty for UTC
	Missed   Missed `json:"missed,omitempty"`

	Workflows bool   `json:"workflows,omitempty"` // its jobs are workflows, which the plan itself is not
	Last      string `json:"last,omitempty"`      // the id of the job that it last started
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
}

// Local returns the tick's time on the clock of its zone, or the zero time if there is no tick.
func (t Tick) Local() time.Time {
	zone, err := schedule.LoadZone(t.Zone)
	if err != nil {
		return t.At
	}
	return t.At.In(zone)
}
