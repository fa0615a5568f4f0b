package cli

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/sweep"
)

type statusCmd struct {
	storeFlags
	JSON bool `help:"Print one JSON object."`
}

// statusReport is the command's JSON. Its fields are named like those of the status line that the
// sweep logs.
type statusReport struct {
	Store            string          `json:"store"`
	NeedsPerson      bool            `json:"needsPerson"`
	Problems         []string        `json:"problems"`
	Outbox           int             `json:"outbox"`
	OutboxAgeSeconds int             `json:"outboxAgeSeconds"`
	OutboxError      string          `json:"outboxError,omitempty"`
	Overdue          int             `json:"overdue"`
	Stranded         int             `json:"stranded"`
	Quarantined      int             `json:"quarantined"`
	Abandoned        int             `json:"abandoned"`
	Paused           []string        `json:"paused"`
	Holds            int             `json:"holds"`
	HeldKeys         []sweep.HeldKey `json:"heldKeys"`
	LastSweep        *time.Time      `json:"lastSweep"` // null if there has been none

	abandonedIn string
}

// Run fails when something needs a person.
func (c *statusCmd) Run(ctx context.Context, con *console) error {
	return c.operate(ctx, con, needs{}, func(s session) error {
		counting := con.progress("Counting")
		status, err := s.Engine.Sweeper.Status(ctx, 0)
		counting.Done()
		if err != nil {
			return err
		}
		r := reportOf(status, s.where)
		err = con.print(c.JSON, r, r.text())
		if err != nil || !r.NeedsPerson {
			return err
		}
		return errReported
	})
}

func reportOf(s sweep.Status, store string) statusReport {
	r := statusReport{
		Store: store, Problems: s.Problems(), Outbox: s.Outbox, OutboxAgeSeconds: int(s.OutboxAge().Seconds()), OutboxError: s.OutboxError,
		Overdue: s.Overdue, Stranded: s.Stranded, Quarantined: s.Quarantined, Paused: s.Paused,
		Abandoned: s.Abandoned.Count(), abandonedIn: s.Abandoned.String(), Holds: s.Holds, HeldKeys: s.HeldKeys,
	}
	r.NeedsPerson = len(r.Problems) > 0
	if !s.LastSweep.IsZero() {
		r.LastSweep = new(s.LastSweep.UTC())
	}
	return r
}

func (r statusReport) text() string {
	outbox := "empty"
	sweep := "never: no app has run on this store"
	verdict := "Nothing needs a person."
	if r.Outbox > 0 {
		outbox = fmt.Sprintf("%d waiting, the oldest for %s\n%s", r.Outbox, time.Duration(r.OutboxAgeSeconds)*time.Second, r.OutboxError)
	}
	if r.LastSweep != nil {
		sweep = fmt.Sprintf("%s ago", time.Since(*r.LastSweep).Round(time.Second))
	}
	if r.NeedsPerson {
		verdict = "Needs a person: " + strings.Join(r.Problems, ", ") + "."
	}
	if r.Quarantined > 0 {
		verdict += "\nSee what is quarantined, and why, with: onceward jobs list --state quarantined\nThen run it again with jobs retry, or end it with jobs cancel."
	}
	var text fields
	text.add("Store", r.Store, "Outbox", strings.TrimSpace(outbox), "Overdue", strconv.Itoa(r.Overdue), "Stranded", strconv.Itoa(r.Stranded),
		"Quarantined", strconv.Itoa(r.Quarantined), "Paused", cmp.Or(strings.Join(r.Paused, ", "), "none"), "Last sweep", sweep)
	if r.Abandoned > 0 {
		text.add("Abandoned", r.abandonedIn)
	}
	if r.Holds > 0 {
		text.add("Held keys", r.heldKeys())
	}
	return text.String() + "\n" + verdict + "\n"
}

func (r statusReport) heldKeys() string {
	lines := []string{strconv.Itoa(r.Holds)}
	for _, held := range r.HeldKeys {
		lines = append(lines, fmt.Sprintf("%s %.100q, for %s, behind %s", held.Function, held.Key, time.Since(held.Since).Round(time.Second), held.First))
	}
	return strings.Join(lines, "\n")
}
