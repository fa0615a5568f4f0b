package commit

import (
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/config/schedule"
	"github.com/onceward/onceward/internal/engine/layout"
)

// Debounce puts a job off while it keeps being started.
type Debounce struct{ Quiet, Longest time.Duration }

// Recurrence is the part of a layout.Plan that the user gives.
type Recurrence struct {
	Schedule, Zone string
	Missed         layout.Missed
}

// Ticks checks the recurrence, and returns its schedule.
func (r Recurrence) Ticks() (schedule.Zoned, error) {
	if r.Missed != layout.RunLatest && r.Missed != layout.RunAll && r.Missed != layout.RunNone {
		return schedule.Zoned{}, fmt.Errorf("%.100q is not a rule for missed ticks", r.Missed)
	}
	return schedule.ParseIn(r.Schedule, r.Zone)
}

func (how Keyed) plans() bool { return how.Debounce != nil || how.Recur != nil }

// stagePlan stages job as a plan, in place of the one that had its key, if any.
func (tx *Tx) stagePlan(job, before layout.Task, how Keyed) error {
	var due time.Time
	var err error
	switch {
	case how.Debounce != nil && how.Recur != nil:
		err = errors.New("a job cannot both be debounced and recur")
	case how.Debounce != nil:
		job.Plan, due, err = how.Debounce.plan(before, how.At)
	default:
		job.Plan, due, err = how.Recur.plan(before, how.At)
	}
	if err != nil {
		return err
	}
	job.Plan.Workflows = job.Workflow.On
	job.Workflow = layout.Workflow{Mailbox: job.Workflow.Mailbox}
	err = tx.carryLastRun(&job, before)
	if err != nil {
		return err
	}
	job.Due = due
	if !before.IsPlan() || !before.Waiting() || job.NextLook().Before(before.NextLook()) {
		tx.withdrawWakeup(before)
		return tx.stagePending(job, due)
	}
	// The wake-up that it has comes early enough, and will move itself on.
	job.State = layout.Pending
	job.Generation = before.Generation
	tx.stageJob(job)
	return nil
}

// carryLastRun has a plan wait for the job that its key last started. A recurrence
// that is started anew forgets one that has ended, whose result is not this series'.
func (tx *Tx) carryLastRun(plan *layout.Task, before layout.Task) error {
	if plan.Plan.Schedule != "" && !before.Watched() {
		last, err := tx.lastRun(before)
		if err != nil || !last.Exists() || !last.Watched() {
			return err
		}
	}
	plan.Plan.Last = before.Plan.Last
	plan.Plan.Keeper = before.Plan.Keeper
	return nil
}

func (d Debounce) plan(before layout.Task, at time.Time) (layout.Plan, time.Time, error) {
	if d.Quiet < time.Millisecond || d.Longest < d.Quiet {
		return layout.Plan{}, at, fmt.Errorf("a debounce needs a quiet time of at least 1ms and a longest wait no shorter, and was given %s and %s", d.Quiet, d.Longest)
	}
	p := layout.Plan{Latest: before.Plan.Latest}
	if before.Waiting() && !p.Latest.IsZero() {
		p.Look = before.Plan.Look
	} else {
		p.Latest = at.Add(d.Longest)
	}
	due := at.Add(d.Quiet)
	if due.After(p.Latest) {
		due = p.Latest
	}
	return p, roundUp(due), nil
}

// plan returns the recurrence's plan and its next tick. A tick that the key owed before is still owed.
func (r Recurrence) plan(before layout.Task, at time.Time) (layout.Plan, time.Time, error) {
	p := layout.Plan{Schedule: r.Schedule, Zone: r.Zone, Missed: r.Missed}
	ticks, err := r.Ticks()
	now := time.Now()
	switch {
	case err != nil:
		return p, at, err
	case at.After(now):
		return p, ticks.Next(at.Add(-time.Nanosecond)), nil
	case !before.Waiting() || before.Plan.Schedule == "":
		return p, ticks.Next(now), nil
	case before.Plan.Schedule != r.Schedule && !before.IsDue():
		return p, ticks.Next(now), nil
	}
	p.Backlog = before.Plan.Backlog
	if before.Plan.Schedule != r.Schedule || before.Plan.Zone == r.Zone {
		return p, before.Due, nil
	}
	// The new clock may be past the tick already. That is no outage, so no rule skips it.
	if !before.IsDue() {
		p.Look = roundUp(now)
		p.Rezoned = now
	}
	was := layout.Tick{At: before.Due, Zone: before.Plan.Zone}.Local()
	return p, ticks.Move(was), nil
}
