package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/runtime"
)

// desk is an app with one workflow under the key "k" in the partition "a", and a way to make any commit.
type desk struct {
	*rig
	p      *process
	next   func(context.Context) error
	events int
	log    []string
}

var deskHome = counters.Partition("a")

func (r *rig) desk(code func(*desk, context.Context, flowJob) (string, error), options ...runtime.Option) *desk {
	d := &desk{rig: r}
	r.native = true
	runtime.OnWorkflow(r.app, "Flow", flow, func(ctx context.Context, job flowJob) (string, error) { return code(d, ctx, job) }, options...)
	runtime.OnEvent(r.app, "Handle", added, receipt, func(ctx context.Context, _ onceward.Event[input]) error { return d.next(ctx) })
	d.p = r.start()
	return d
}

// call runs do as the handler of a new event.
func (d *desk) call(do func(context.Context) error) {
	d.Helper()
	d.events++
	d.next = do
	d.p.deliver(fmt.Sprint("e", d.events), keyA)
}

func (d *desk) commitIn(p onceward.Partition, stage func(*onceward.Tx) error) {
	d.Helper()
	d.call(func(ctx context.Context) error {
		_, err := onceward.Commit(ctx, p, "do", stage)
		return err
	})
}

func (d *desk) begin(options ...onceward.StartOption) (started bool) {
	d.Helper()
	d.commitIn(deskHome, func(tx *onceward.Tx) error {
		started = flow.Start(tx, "k", input{Key: "a"}, options...)
		return nil
	})
	return started
}

func (d *desk) cancel() {
	d.Helper()
	d.commitIn(deskHome, func(tx *onceward.Tx) error { return tx.CancelJob("k") })
}

// ping sends signals in one commit in a partition.
func (d *desk) ping(from string, texts ...string) {
	d.Helper()
	d.commitIn(counters.Partition(from), func(tx *onceward.Tx) error {
		for _, text := range texts {
			ping.Send(tx, deskHome, "k", text)
		}
		return nil
	})
}

func (d *desk) result() (text string) {
	d.Helper()
	d.call(func(ctx context.Context) error {
		result, err := flow.Result(ctx, deskHome, "k")
		text = result
		for name, state := range map[string]error{"running": onceward.ErrRunning, "cancelled": onceward.ErrCancelled, "absent": onceward.ErrNotFound} {
			if errors.Is(err, state) {
				text = name
				return nil
			}
		}
		return err
	})
	return text
}

// note is a step that adds to the log.
func (d *desk) note(ctx context.Context, text string) error {
	_, err := onceward.Step(ctx, "note "+text, func(context.Context, string) (bool, error) {
		d.log = append(d.log, text)
		return true, nil
	})
	return err
}

func (d *desk) notes() string { return strings.Join(d.log, " ") }

// operate does what a person's command does to the tasks with the ids, and returns the verdicts.
func (d *desk) operate(action operator.Action, ids ...string) string {
	d.Helper()
	var verdicts []string
	person := operator.Operator{Engine: d.p.in.Engine}
	for result, err := range person.Apply(d.Context(), operator.Filter{IDs: ids}, action) {
		d.must(err)
		verdicts = append(verdicts, string(result.Verdict))
	}
	return strings.Join(verdicts, " ")
}

var hourly = onceward.Recur(onceward.Recurrence{Schedule: "0 * * * *"})

// noticeThenCharge returns a workflow that can be undone while it waits.
func noticeThenCharge(wait time.Duration) func(*desk, context.Context, flowJob) (string, error) {
	return func(d *desk, ctx context.Context, job flowJob) (string, error) {
		err := d.note(ctx, "notice")
		if err != nil {
			return "", err
		}
		onceward.Undo(ctx, "withdraw", func(context.Context, string) error {
			d.log = append(d.log, "withdraw")
			return nil
		})
		err = onceward.Sleep(ctx, "grace", wait)
		if err != nil {
			return "", err
		}
		return "charged" + job.Tick.Format(" 15:04"), d.note(ctx, "charge")
	}
}

func TestCancelOfASeriesUndoesItsCurrentRun(t *testing.T) {
	series := map[string]onceward.StartOption{"recurrence": hourly, "debounce": onceward.Debounce(time.Hour, time.Hour)}
	cancels := map[string]func(*desk){
		"a commit": (*desk).cancel,
		"a person": func(d *desk) { d.operate(operator.Action{Cancel: true}, "counters/a/k") },
	}
	for kind, option := range series {
		for by, cancel := range cancels {
			bubble(t, func(r *rig) {
				d := r.desk(noticeThenCharge(30 * time.Minute))
				d.begin(option)
				d.p.pass(70*time.Minute, time.Minute)
				cancel(d)
				d.p.pass(3*time.Hour, 10*time.Minute)
				want(r, kind+" cancelled by "+by, d.notes()+": "+d.result(), "notice withdraw: cancelled")
			})
		}
	}
}

func TestRunThatEndsItsOwnSeriesIsNotUndone(t *testing.T) {
	bubble(t, func(r *rig) {
		d := r.desk(func(d *desk, ctx context.Context, job flowJob) (string, error) {
			_, err := onceward.Commit(ctx, job.Partition, "last one", func(tx *onceward.Tx) error { return tx.CancelJob("k") })
			if err != nil {
				return "", err
			}
			return noticeThenCharge(time.Minute)(d, ctx, job)
		})
		d.begin(hourly)
		d.p.pass(4*time.Hour, 10*time.Minute)
		want(r, "steps", d.notes(), "notice charge")
	})
}

func TestResultOfASeriesIsItsCurrentRuns(t *testing.T) {
	bubble(t, func(r *rig) {
		d := r.desk(noticeThenCharge(30 * time.Minute))
		d.begin(hourly)
		var results []string
		for range 4 {
			d.p.pass(40*time.Minute, time.Minute)
			results = append(results, d.result())
		}
		want(r, "results", strings.Join(results, ", "), "running, running, running, charged 02:00")
		d.cancel()
		d.begin(hourly)
		want(r, "result of the series that is started anew", d.result(), "running")
	})
	bubble(t, func(r *rig) {
		d := r.desk(noticeThenCharge(80 * day))
		burst := onceward.Debounce(time.Minute, time.Hour)
		d.begin(burst)
		d.p.pass(5*time.Minute, time.Minute)
		want(r, "result once the run has begun", d.result(), "running")
		want(r, "the key is free for reuse", d.begin(onceward.ReuseKey()), false)
		d.p.pass(78*day, 2*day)
		want(r, "result after longer than a receipt lasts", d.result(), "running")
		d.p.pass(4*day, day)
		want(r, "result at the end", d.result(), "charged 00:00")
		d.begin(burst)
		want(r, "result while the next burst waits", d.result(), "running")
		d.cancel()
		want(r, "result of a burst that was dropped", d.result(), "cancelled")
	})
}

func TestRetryOfASeriesKeyStartsNoTick(t *testing.T) {
	bubble(t, func(r *rig) {
		d := r.desk(noticeThenCharge(time.Minute))
		d.begin(hourly)
		d.p.pass(70*time.Minute, time.Minute)
		want(r, "verdicts", d.operate(operator.Action{}, "counters/a/k"), "unchanged")
		d.p.pass(30*time.Minute, time.Minute)
		want(r, "steps", d.notes(), "notice charge")
	})
}

// tickThenWait notes its tick, and then waits as long as it is told for that tick.
func tickThenWait(wait func(tick time.Time) time.Duration) func(*desk, context.Context, flowJob) (string, error) {
	return func(d *desk, ctx context.Context, job flowJob) (string, error) {
		err := d.note(ctx, job.Tick.Format("15:04"))
		if err != nil {
			return "", err
		}
		return "", onceward.Sleep(ctx, "wait", wait(job.Tick))
	}
}

func TestOnlyAnOutageMakesATickMissed(t *testing.T) {
	bubble(t, func(r *rig) {
		d := r.desk(tickThenWait(func(tick time.Time) time.Duration {
			if tick.Hour() == 1 {
				return 7*time.Hour + 10*time.Minute
			}
			return 0
		}))
		d.begin(hourly)
		d.p.pass(210*time.Minute, time.Minute)
		status, err := d.p.in.Engine.Sweeper.Status(r.Context(), 0)
		r.must(err)
		want(r, "overdue, with two ticks waiting", status.Overdue, 1)
		want(r, "warnings", r.logged("falling behind") > 0, true)

		d.p.dead.Store(true)
		time.Sleep(3 * time.Hour)
		d.p = r.start()
		d.p.pass(2*time.Hour, time.Minute)
		want(r, "ticks, of which those from 4 to 6 passed in the outage", d.notes(), "01:00 02:00 03:00 06:00 07:00 08:00")
	})
}

func TestSeriesCatchesUpIfItsRunsAreAnyShorterThanItsPeriod(t *testing.T) {
	bubble(t, func(r *rig) {
		d := r.desk(tickThenWait(func(time.Time) time.Duration { return 54 * time.Second }))
		d.begin(onceward.Recur(onceward.Recurrence{Schedule: "* * * * *", Missed: onceward.RunAll}))
		d.p.dead.Store(true)
		time.Sleep(10 * time.Minute)
		d.p = r.start()
		d.p.pass(110*time.Minute+30*time.Second, 30*time.Second)
		want(r, "ticks", len(d.log), 120)
	})
}

func TestChangeOfZoneNeitherSkipsNorRepeatsATick(t *testing.T) {
	const west, east = "America/Los_Angeles", "Europe/Berlin"
	for _, c := range []struct{ schedule, from, to, ticks string }{
		{"0 0 * * *", west, east, "1 00:00-08, 2 00:00+01, 3 00:00+01"},
		{"0 0 * * *", east, west, "2 00:00+01, 3 00:00-08"},
		{"0 0,9 2 * *", west, east, "2 00:00+01, 2 09:00+01"},
	} {
		for _, missed := range []onceward.MissedTicks{onceward.RunLatest, onceward.RunAll, onceward.RunNone} {
			bubble(t, func(r *rig) {
				r.native = true
				k, p := r.plans(), r.start()
				k.order(p, order{Recur: onceward.Recurrence{Schedule: c.schedule, Zone: c.from, Missed: missed}})
				p.pass(26*time.Hour, time.Hour)
				k.order(p, order{Recur: onceward.Recurrence{Schedule: c.schedule, Zone: c.to, Missed: missed}})
				p.pass(time.Minute, time.Second)
				p.pass(59*time.Minute, 59*time.Minute)
				p.pass(30*time.Hour, time.Hour)
				want(r, fmt.Sprint(c, missed), k.jobs(), c.ticks)
			})
		}
	}
}

func TestTickThatIsDueSurvivesAChangeOfSchedule(t *testing.T) {
	bubble(t, func(r *rig) {
		d := r.desk(tickThenWait(func(tick time.Time) time.Duration { return time.Duration(2-tick.Hour()) * 90 * time.Minute }))
		d.begin(hourly)
		d.p.pass(130*time.Minute, time.Minute)
		d.begin(onceward.Recur(onceward.Recurrence{Schedule: "45 * * * *"}))
		d.p.pass(time.Hour, time.Minute)
		want(r, "ticks", d.notes(), "01:00 02:00 02:45")
		want(r, "jobs that need a person", len(d.p.jobs(layout.Quarantined)), 0)
	})
}
