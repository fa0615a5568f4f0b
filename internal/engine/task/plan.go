package task

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/schedule"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

const (
	// missedAfter is how late a tick must be to count as missed under layout.RunNone.
	missedAfter = time.Minute
	// outageAfter is how late a plan is looked at before that counts as an outage. A wake-up
	// that no process has an alarm for waits for a sweep, so this allows for two.
	outageAfter = 2 * manifest.SweepInterval
	// maxOutages keeps a plan inside its column. The ticks of any further outage all run.
	maxOutages = 32
	// A plan that waits for its last job looks again after an eighth of the wait so far, within these bounds.
	soonestLook = 250 * time.Millisecond
	latestLook  = time.Minute
)

// What a plan did, as its history records it.
const (
	started work.Outcome = "started"
	skipped work.Outcome = "skipped"
)

// move is what one look at a plan came to.
type move struct {
	// job is the job that was started, if any.
	job layout.Task
	// missedSince is the first tick that was skipped, if any.
	missedSince time.Time
	// fellBehind means that more than one tick now waits for the last job.
	fellBehind bool
}

// followPlan handles the wake-up of a plan that is due. One batch inserts the plan's
// next job and moves the plan on, so a job is neither lost nor started twice.
func (ts *Tasks) followPlan(ctx context.Context, call work.Call, w layout.Wakeup, plan layout.Task) error {
	var m move
	err := ts.transition(ctx, &plan, func(t *layout.Task) (err error) {
		if t.Generation != w.ID || !t.IsDue() {
			return ErrUnchanged
		}
		m, err = ts.movePlan(ctx, call, t)
		return err
	})
	if errors.Is(err, ErrUnchanged) {
		return ts.Align(ctx, w, plan)
	}
	if err != nil {
		return err
	}
	logAttention(call, plan)
	log := call.Logger(plan.Function, "").With(zap.Stringer("job", plan.Ref))
	if !m.missedSince.IsZero() {
		log.Warn("a recurring job has skipped ticks that it missed", zap.Time("since", m.missedSince))
	}
	if m.fellBehind {
		log.Warn("a recurring job is falling behind: its ticks wait for a run that has not ended", zap.Stringer("run", plan.LastRun()))
	}
	if m.job.Generation != "" {
		_ = ts.Align(ctx, ts.WatchdogOf(m.job), m.job) // It is in place already, and only needs starting.
	}
	return ts.Align(ctx, w, plan)
}

// movePlan changes a plan that is due. It starts the next job, unless the last one is still at work.
func (ts *Tasks) movePlan(ctx context.Context, call work.Call, plan *layout.Task) (move, error) {
	last, err := ts.lastRun(ctx, *plan)
	if err != nil {
		return move{}, err
	}
	if plan.Plan.Schedule != "" {
		return ts.moveRecurrence(ctx, call, plan, last)
	}
	if holdsUpNext(last) {
		lookLater(plan, last)
		return move{}, nil
	}
	plan.State = layout.Done
	return ts.startRun(ctx, call, plan, newRun(*plan, plan.Instance))
}

func (ts *Tasks) moveRecurrence(ctx context.Context, call work.Call, plan *layout.Task, last layout.Task) (move, error) {
	ticks, err := schedule.ParseStored(plan.Plan.Schedule, plan.Plan.Zone)
	if err != nil { // This build cannot read the schedule.
		plan.Quarantine()
		ts.Record(plan, call, work.Refused, err)
		return move{}, nil
	}
	noteOutage(plan)
	if holdsUpNext(last) {
		wasBehind := !plan.Plan.Behind.IsZero()
		lookLater(plan, last)
		noteBehind(plan, ticks)
		return move{fellBehind: !wasBehind && !plan.Plan.Behind.IsZero()}, nil
	}
	owed := plan.Due
	tick, runs := takeTick(plan, ticks)
	noteBehind(plan, ticks)
	if runs && tick.Equal(owed) {
		return ts.startTick(ctx, call, plan, tick)
	}
	ts.Record(plan, call, skipped, nil)
	var m move
	if runs {
		m, err = ts.startTick(ctx, call, plan, tick)
	}
	m.missedSince = owed
	return m, err
}

// holdsUpNext keeps a plan's jobs in order. One that waits for a person holds up no other.
func holdsUpNext(last layout.Task) bool {
	return last.State == layout.Claimed || last.State == layout.Pending && last.Outcome != work.AwaitsAPerson
}

// lookLater has a plan wait for its last job. It looks ever less often while that one job
// takes, and never counts how far the plan is behind, which would keep it from catching up.
func lookLater(plan *layout.Task, last layout.Task) {
	waited := min(time.Since(plan.Due), time.Since(last.Created))
	plan.Plan.Look = time.Now().Add(min(max(waited/8, soonestLook), latestLook))
}

// noteOutage records a time in which the plan should have been looked at, and was not.
func noteOutage(plan *layout.Task) {
	from := plan.NextLook()
	if time.Since(from) > outageAfter && plan.Plan.Missed == layout.RunLatest && len(plan.Plan.Outages) < maxOutages {
		plan.Plan.Outages = append(slices.Clip(plan.Plan.Outages), layout.Outage{From: from, To: time.Now()})
	}
}

// noteBehind records since when a second tick has been waiting, if one is.
func noteBehind(plan *layout.Task, ticks schedule.Zoned) {
	second := ticks.Next(plan.Due)
	plan.Plan.Behind = time.Time{}
	if second.Before(time.Now()) && plan.Plan.Missed != layout.RunNone {
		plan.Plan.Behind = second
	}
}

// takeTick moves a recurrence past its next tick, and any that its rule skips before
// that one. It returns the tick, and whether the rule lets it run.
func takeTick(plan *layout.Task, ticks schedule.Zoned) (tick time.Time, runs bool) {
	now := time.Now()
	tick = plan.Due
	runs = true
	switch plan.Plan.Missed {
	case layout.RunLatest:
		for _, outage := range plan.Plan.Outages {
			if !tick.Before(outage.From) && tick.Before(outage.To) {
				tick = ticks.Latest(tick, outage.To)
			}
		}
	case layout.RunNone:
		tick = ticks.Latest(tick, now)
		runs = min(now.Sub(tick), now.Sub(plan.Plan.Rezoned)) <= missedAfter
	case layout.RunAll:
	}
	plan.Due = ticks.Next(tick)
	plan.Plan.Look = now.Add(soonestLook)
	plan.Plan.Outages = slices.DeleteFunc(slices.Clone(plan.Plan.Outages), func(o layout.Outage) bool { return o.To.Before(plan.Due) })
	return tick, runs
}

func (ts *Tasks) startTick(ctx context.Context, call work.Call, plan *layout.Task, tick time.Time) (move, error) {
	job := newRun(*plan, tick.UTC().Format(time.RFC3339Nano))
	job.Tick = layout.Tick{At: tick.UTC(), Zone: plan.Plan.Zone, Next: plan.Due.UTC()}
	job.Trace = event.Trace{}
	if !plan.Plan.Rezoned.IsZero() {
		// Another time of day in the earlier zone may have been this very moment.
		earlier, err := ts.Load(ctx, job.Ref)
		if err != nil {
			return move{}, err
		}
		if earlier.Exists() && earlier.Tick.Zone != job.Tick.Zone {
			job.Ref.ID += "@" + layout.Hash(job.Tick.Zone)
		}
	}
	job.Instance = layout.Hash("tick", job.Ref.String())
	return ts.startRun(ctx, call, plan, job)
}

// newRun returns a job of a plan, whose id is the plan's and a suffix.
func newRun(plan layout.Task, suffix string) layout.Task {
	now := time.Now()
	job := layout.Task{
		Ref: plan.Ref, Kind: plan.Kind, State: layout.Pending, Function: plan.Function, Type: plan.Type,
		Instance: plan.Instance, Trace: plan.Trace, Created: now, Updated: now, Due: now.Truncate(time.Microsecond),
		ClaimPart: layout.ClaimPart{SingleShot: plan.SingleShot},
		JobPart:   layout.JobPart{DataVersion: plan.DataVersion},
	}
	job.Ref.ID += "@" + suffix
	if plan.Plan.Workflows {
		job.Workflow.On = true
		job.Workflow.Series = plan.Ref.ID
	}
	return job
}

// startRun sets the wake-up of a plan's job, and adds the writes that store the job to the plan's.
func (ts *Tasks) startRun(ctx context.Context, call work.Call, plan *layout.Task, job layout.Task) (move, error) {
	plan.Plan.Last = job.Ref.ID
	plan.Plan.Keeper = job.Ref.String()
	ts.Record(plan, call, started, nil)
	// The row may be the fence of an earlier try's wake-up. It is a job only if a
	// commit on a slower clock has set the plan back to a tick that has been started.
	found, err := ts.Load(ctx, job.Ref)
	if err != nil || found.Exists() {
		return move{}, err
	}
	payload, err := ts.Payload(ctx, *plan)
	if err != nil {
		return move{}, err
	}
	job.SetPayload(payload)
	job.Generation = rand.Text()
	if plan.MayHaveSignals() {
		plan.HandMailboxTo(&job)
	}
	op := db.PutOver(found.Version, job.Ref.Key(), job.Columns())
	plan.Chunks = slices.Concat(job.Chunks, []store.Op{op})
	return move{job: job}, ts.wakeups.Set(ctx, ts.WatchdogOf(job))
}
