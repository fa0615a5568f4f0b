package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/runtime"
)

// order tells the planned app what to do with its one key.
type order struct {
	Data   string
	Quiet  time.Duration
	Recur  onceward.Recurrence
	Cancel bool
}

// planned is an app whose jobs add to the counter "jobs", so two that shared receipts would count once.
type planned struct {
	mu     sync.Mutex
	orders map[string]order
	ran    []string                        // each job that has succeeded
	during func(onceward.Job[input]) error // if set, is called as a job begins
}

func (r *rig) plans() *planned {
	k := &planned{orders: map[string]order{}}
	runtime.OnEvent(r.app, "Handle", added, receipt, func(ctx context.Context, e onceward.Event[input]) error {
		k.mu.Lock()
		o := k.orders[e.ID]
		k.mu.Unlock()
		_, err := onceward.Commit(ctx, counters.Partition("plans"), "plan", func(tx *onceward.Tx) error {
			switch {
			case o.Cancel:
				return tx.CancelJob(awkwardKey)
			case o.Quiet != 0:
				addLater.Start(tx, awkwardKey, input{Key: "jobs", Do: o.Data}, onceward.Debounce(o.Quiet, 5*o.Quiet))
			default:
				addLater.Start(tx, awkwardKey, input{Key: "jobs", Do: o.Data}, onceward.Recur(o.Recur))
			}
			return nil
		})
		return err
	})
	runtime.OnJob(r.app, "Run", addLater, leased, func(ctx context.Context, job onceward.Job[input]) error {
		if k.during != nil {
			if err := k.during(job); err != nil {
				return err
			}
		}
		tail, err := onceward.Commit(ctx, counters.Partition("jobs"), "add", func(tx *onceward.Tx) error {
			return onceward.Update(tx, "counter", func(c *counter) error { c.N++; return nil })
		})
		tail.Do("note", "the test fails", func(context.Context) error {
			k.mu.Lock()
			defer k.mu.Unlock()
			if k.ran = append(k.ran, fmt.Sprintf("%.5s", job.Data.Do)); !job.Tick.IsZero() {
				k.ran[len(k.ran)-1] += job.Tick.Format("2 15:04Z07")
			}
			return nil
		})
		return err
	}, runtime.MaxAttempts(2))
	return k
}

func (k *planned) order(p *process, o order) (acknowledged bool) {
	k.mu.Lock()
	id := fmt.Sprint("e", len(k.orders))
	k.orders[id] = o
	k.mu.Unlock()
	return p.send(id, keyA)
}

func (k *planned) jobs() string {
	k.mu.Lock()
	defer k.mu.Unlock()
	return strings.Join(k.ran, ", ")
}

func TestDebounceRunsTheLastDataWhenQuietOrAtTheLongestWait(t *testing.T) {
	bubble(t, func(r *rig) {
		k, p := r.plans(), r.start()
		for _, data := range []string{strings.Repeat("a", 900_000), "b", strings.Repeat("c", 100_000)} {
			k.order(p, order{Data: data, Quiet: time.Minute})
			p.pass(50*time.Second, 10*time.Second)
		}
		want(r, "before it is quiet", k.jobs(), "")
		p.pass(30*time.Second, 10*time.Second)
		want(r, "once it is quiet", k.jobs(), "ccccc")

		for i := range 9 { // one every 40 seconds, so it is never quiet
			k.order(p, order{Data: fmt.Sprint(i), Quiet: time.Minute})
			p.pass(40*time.Second, 5*time.Second)
		}
		want(r, "after the longest wait", k.jobs(), "ccccc, 7")
		k.order(p, order{Cancel: true})
		p.recover()
		want(r, "after a cancel", k.jobs(), "ccccc, 7")
	})
}

func TestDebounceDuringARunWaitsForItAndLosesNothing(t *testing.T) {
	bubble(t, func(r *rig) {
		k := r.plans()
		p, other := r.start(), r.start()
		k.during = func(job onceward.Job[input]) error {
			if job.Data.Do != "old" || job.Attempt > 1 {
				return nil
			}
			k.order(other, order{Data: "new", Quiet: time.Second})
			other.pass(5*time.Second, time.Second)
			return errors.New("the first attempt fails, so the newer job could overtake")
		}
		k.order(p, order{Data: "old", Quiet: time.Second})
		p.recover()
		want(r, "jobs", k.jobs(), "old, new")
	})
}

func TestRecurrenceKeepsToItsZoneAcrossDaylightSaving(t *testing.T) {
	bubble(t, func(r *rig) {
		k, p := r.plans(), r.start()
		for _, month := range []struct {
			name  time.Month
			day   int
			ticks string
		}{
			{time.March, 25, "25 02:30+01, 26 03:00+02, 27 02:30+02"},
			{time.October, 28, "28 02:30+02, 29 02:30+02, 30 02:30+01"},
		} {
			k.ran = nil
			time.Sleep(time.Until(time.Date(2000, month.name, month.day, 0, 0, 0, 0, time.UTC)))
			k.order(p, order{Recur: onceward.Recurrence{Schedule: "30 2 * * *", Zone: "Europe/Berlin"}})
			p.pass(70*time.Hour, 30*time.Minute)
			k.order(p, order{Cancel: true})
			want(r, month.name.String(), k.jobs(), month.ticks)
		}
		p.pass(48*time.Hour, 6*time.Hour)
		want(r, "count", r.count("jobs"), 6)
	})
}

func TestTicksNeitherVanishOnRestartNorFloodAfterDowntime(t *testing.T) {
	for missed, ticks := range map[onceward.MissedTicks]string{
		onceward.RunLatest: "1 03:00Z, 1 04:00Z",
		onceward.RunAll:    "1 01:00Z, 1 02:00Z, 1 03:00Z, 1 04:00Z",
		onceward.RunNone:   "1 04:00Z",
	} {
		bubble(t, func(r *rig) {
			k, p := r.plans(), r.start()
			hourly := order{Recur: onceward.Recurrence{Schedule: "0 * * * *", Missed: missed}}
			k.order(p, hourly)
			time.Sleep(3*time.Hour + 50*time.Minute)
			p = r.start()
			k.order(p, hourly) // as an app might at each start
			p.pass(15*time.Minute, 10*time.Second)
			want(r, "ticks under "+string(missed), k.jobs(), ticks)
			want(r, "the skipping is logged", r.logged("skipped ticks") > 0, missed != onceward.RunAll)
		})
	}
}

func TestFailedTickIsQuarantinedAndTheSeriesGoesOn(t *testing.T) {
	bubble(t, func(r *rig) {
		k, p := r.plans(), r.start()
		broken := true
		k.during = func(job onceward.Job[input]) error {
			if broken && job.Tick.Hour() == 1 {
				return errors.New("the first tick fails")
			}
			return nil
		}
		k.order(p, order{Data: "a", Recur: onceward.Recurrence{Schedule: "0 * * * *"}})
		p.pass(130*time.Minute, time.Minute)
		k.order(p, order{Data: "b", Recur: onceward.Recurrence{Schedule: "20 2 * * *"}})
		p.pass(time.Hour, time.Minute)
		broken = false
		_, err := p.in.Engine.Tasks.Retry(r.Context(), p.onlyJob(layout.Quarantined), task.RetryOptions{})
		r.must(err)
		p.recover()
		want(r, "ticks", k.jobs(), "a1 02:00Z, b1 02:20Z, a1 01:00Z")
	})
}

func TestTickStartsOnceWhateverBefallsItsWrite(t *testing.T) {
	startsTick := func(q request) bool { return len(q.ops) == 2 && q.setsJob(layout.Pending) && !isCommit(q) }
	for _, name := range []string{"fails", "reply lost", "retried", "dies before", "dies after", "overtaken"} {
		bubble(t, func(r *rig) {
			k, p := r.plans(), r.start()
			k.order(p, order{Recur: onceward.Recurrence{Schedule: "0 * * * *"}})
			time.Sleep(59 * time.Minute)
			struck := false
			p.once(startsTick, func(q request, do func() error) error {
				struck = true
				return map[string]fault{
					"fails": failBefore, "reply lost": loseReply, "retried": sdkRetry, "dies before": p.dieBefore, "dies after": p.dieAfter,
					"overtaken": func(_ request, do func() error) error { r.start().pass(2*time.Second, time.Second); return do() },
				}[name](q, do)
			})
			p.pass(2*time.Minute, 10*time.Second)
			r.start().pass(70*time.Minute, 30*time.Second)
			want(r, name, fmt.Sprint(struck, " ", k.jobs()), "true 1 01:00Z, 1 02:00Z")
		})
	}
}

func TestPlanStartsOneJobOnRealStores(t *testing.T) {
	onRealStores(t, func(r *rig) {
		k, processes := r.plans(), r.startMany(4)
		together(4, func(i int) { k.order(processes[i], order{Data: "job", Quiet: time.Hour}) })
		want(r, "acknowledged", k.order(processes[0], order{Data: "last", Quiet: time.Millisecond}), true)
		for giveUp := time.Now().Add(time.Minute); k.jobs() == "" && time.Now().Before(giveUp); {
			together(4, func(i int) { processes[i].sweep() })
			for _, due := range r.takeJobDue() {
				together(4, func(i int) { processes[i].runJob(due) })
			}
		}
		want(r, "jobs", k.jobs(), "last")
	})
}

func TestEachTickOfAWorkflowHasItsOwnStepsAndIsCancelledWithTheSeries(t *testing.T) {
	const nightly onceward.Workflow[input, int] = "nightly"
	bubble(t, func(r *rig) {
		r.commits(func(tx *onceward.Tx) error {
			if _, err := tx.Job("nightly"); err == nil {
				return tx.CancelJob("nightly")
			}
			nightly.Start(tx, "nightly", input{Key: "jobs"}, onceward.Recur(onceward.Recurrence{Schedule: "0 * * * *"}))
			return nil
		})
		runtime.OnWorkflow(r.app, "Nightly", nightly, func(ctx context.Context, _ onceward.Job[input]) (int, error) {
			if err := onceward.Sleep(ctx, "wait", 30*time.Minute); err != nil {
				return 0, err
			}
			_, err := onceward.Commit(ctx, counters.Partition("jobs"), "add", func(tx *onceward.Tx) error {
				return onceward.Update(tx, "counter", func(c *counter) error { c.N++; return nil })
			})
			return 0, err
		})
		p := r.start()
		p.deliver("start", keyA)
		p.pass(130*time.Minute, time.Minute)
		want(r, "count", r.count("jobs"), 1)
		p.deliver("stop", keyA)
		p.pass(3*time.Hour, 10*time.Minute)
		want(r, "count after the stop", r.count("jobs"), 1)
		want(r, "cancelled, of the series and its second tick", len(p.jobs(layout.Cancelled)), 2)
	})
}

func TestBadPlanFailsItsCommitAndSaysWhy(t *testing.T) {
	bubble(t, func(r *rig) {
		k, p := r.plans(), r.start()
		for says, o := range map[string]order{
			"must be NCRONTAB":    {Recur: onceward.Recurrence{Schedule: "daily"}},
			"never fires":         {Recur: onceward.Recurrence{Schedule: "0 0 30 2 *"}},
			`"Berlin" is not`:     {Recur: onceward.Recurrence{Schedule: "0 0 * * *", Zone: "Berlin"}},
			`"Local" is not`:      {Recur: onceward.Recurrence{Schedule: "0 0 * * *", Zone: "Local"}},
			"rule for missed":     {Recur: onceward.Recurrence{Schedule: "0 0 * * *", Missed: "some"}},
			"was given 30ns and ": {Quiet: 30},
		} {
			want(r, says, !k.order(p, o) && r.logged(says) > 0, true)
		}
		want(r, "jobs stored", len(r.keys(layout.TaskPrefix)), 0)
	})
}
