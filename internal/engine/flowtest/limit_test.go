package flowtest_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/runtime"
)

var byKey = runtime.LimitBy(func(c chore) string { return c.Key })

// limitRows counts the slots and waiters that are stored.
func (f *fleet) limitRows() (n int64) {
	for _, shard := range f.instances[0].Engine.DB.Table.Shards(layout.OwnTasks) {
		for _, err := range f.rows.Range(f.Context(), shard, layout.WithPrefix(layout.LimitPrefix, 0)) {
			f.must(err)
			n++
		}
	}
	return n
}

func TestConcurrencyHoldsAcrossInstancesAtMostOfTheIdealRate(t *testing.T) {
	testenv.Bulk(t)
	t.Parallel()
	const limit, calls, takes = 5, 1000, 100 * time.Millisecond
	for _, kind := range []string{"jobs", "events"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			everywhere(t, func(f *fleet) {
				options, o := []runtime.Option{runtime.Concurrency(limit), runtime.MaxAttempts(1)}, order{Type: "Call", Count: calls}
				var r *runs
				if kind == "jobs" {
					r, o.Due = f.job("Call", takes, options...), time.Now()
				} else {
					r = f.subscriber("Call", "Call", takes, options...)
				}
				f.start(3)
				began := time.Now()
				f.next().order(o)
				f.await(r, calls, time.Minute)
				atMost(f, "the time for all", time.Since(began), calls*takes/limit*100/80)
				atMost(f, "calls at once", r.peak.Load(), limit)
				time.Sleep(2 * time.Minute)
				atMost(f, "runs", r.ended.Load(), calls)
				atMost(f, "rows left", f.limitRows(), 0)
			})
		})
	}
}

func TestWaitingWorkIsWokenAndIsNotOverdue(t *testing.T) {
	t.Parallel()
	everywhere(t, func(f *fleet) {
		const takes = 4 * time.Minute
		r := f.job("Call", takes, runtime.Concurrency(1), runtime.Timeout(takes+time.Second))
		f.start(2)
		began := time.Now()
		f.next().order(order{Type: "Call", Count: 50, Due: began})
		time.Sleep(9 * time.Minute)
		before := f.requests.Load()
		time.Sleep(2 * time.Minute)
		atMost(f, "requests in two minutes of waiting", f.requests.Load()-before, 60) // two sweeps
		if problems := f.status().Problems(); len(problems) > 0 {
			f.Error(problems)
		}
		f.await(r, 50, 50*takes)
		atMost(f, "the time between two calls", (time.Since(began)-50*takes)/50, 250*time.Millisecond)
		atMost(f, "calls at once", r.peak.Load(), 1)
	})
}

func TestBusyKeyStarvesNoOther(t *testing.T) {
	everywhere(t, func(f *fleet) {
		var busy, quiet runs
		runtime.OnJob(f.app, "Call", "Call", leased, func(_ context.Context, job onceward.Job[chore]) error {
			map[bool]*runs{true: &busy, false: &quiet}[job.Data.Key == "busy"].run(job.Due, time.Second)
			return nil
		}, runtime.Concurrency(2), byKey)
		f.start(2)
		f.next().order(order{Type: "Call", Key: "busy", Count: 200, Due: time.Now()})
		for i := range 20 {
			time.Sleep(500 * time.Millisecond)
			f.next().order(order{Type: "Call", Key: fmt.Sprint("o'neil/", i), Due: time.Now()})
		}
		f.await(&quiet, 20, 2*time.Second)
		atMost(f, "the latest call of another key", quiet.lateness(), 250*time.Millisecond)
		atMost(f, "calls of the busy key at once", busy.peak.Load(), 2)
	})
}

func TestNewWorkDoesNotOvertakeWaitingWork(t *testing.T) {
	onFakeClock(t, func(f *fleet) {
		r := f.subscriber("Call", "Call", time.Second, runtime.Concurrency(1))
		f.start(2)
		for range 100 { // twice what it can do
			f.next().order(order{Type: "Call"})
			time.Sleep(500 * time.Millisecond)
		}
		f.await(r, 100, 2*time.Minute)
		atMost(f, "the longest wait", r.lateness(), time.Minute) // the last one's, in order
	})
}

func TestRateHoldsInEverySpan(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		n, concurrency int
		per            time.Duration
	}{{10, 0, time.Second}, {1, 0, time.Minute}, {250, 0, time.Minute}, {20, 2, 10 * time.Second}} {
		onFakeClock(t, func(f *fleet) {
			var (
				mu     sync.Mutex
				starts []time.Time
				r      runs
			)
			options := []runtime.Option{runtime.Rate(c.n, c.per)}
			if c.concurrency > 0 {
				options = append(options, runtime.Concurrency(c.concurrency))
			}
			runtime.OnJob(f.app, "Call", "Call", leased, func(_ context.Context, job onceward.Job[chore]) error {
				mu.Lock()
				starts = append(starts, time.Now())
				mu.Unlock()
				r.run(job.Due, 300*time.Millisecond)
				return nil
			}, options...)
			f.start(3)
			const spans = 5
			f.next().order(order{Type: "Call", Count: spans * c.n, Due: time.Now()})
			f.await(&r, spans*c.n, spans*c.per*100/80)
			for i := c.n; i < len(starts); i++ {
				if span := starts[i].Sub(starts[i-c.n]); span < c.per {
					f.Fatalf("%d started within %s, and the rate is %d in %s", c.n+1, span, c.n, c.per)
				}
			}
			if c.concurrency > 0 {
				atMost(f, "calls at once", r.peak.Load(), int64(c.concurrency))
			}
		})
	}
}

// Each round kills the instance that makes a later request than the last round's.
func TestCrashAtAnyRequestLeaksNoSlotAndLosesNoWork(t *testing.T) {
	t.Parallel()
	const jobs = 4
	for n, struck := int64(1), true; struck; n++ {
		onFakeClock(t, func(f *fleet) {
			var done sync.Map
			var r runs
			runtime.OnJob(f.app, "Call", "Call", leased, func(_ context.Context, job onceward.Job[chore]) error {
				r.run(job.Due, 100*time.Millisecond)
				done.Store(job.ID, true)
				return nil
			}, runtime.Concurrency(1))
			f.start(2)
			f.next().order(order{Type: "Call", Count: jobs, Due: time.Now().Add(time.Second)})
			time.Sleep(900 * time.Millisecond)
			f.fatalRequest.Store(f.requests.Load() + n)
			time.Sleep(3 * time.Second)
			struck = slices.ContainsFunc(f.instances, func(in *instance) bool { return in.dead.Load() })
			f.fatalRequest.Store(0)
			time.Sleep(3 * time.Minute)
			ran := 0
			for range done.Range {
				ran++
			}
			if ran != jobs || r.peak.Load() > 1 {
				f.Fatalf("after a death at request %d, %d jobs of %d ran, and %d at once", n, ran, jobs, r.peak.Load())
			}
		})
	}
}

func TestHandlerThatOverrunsKeepsItsSlot(t *testing.T) {
	onFakeClock(t, func(f *fleet) {
		jobs := f.job("Job", 2*time.Minute, runtime.Concurrency(1), runtime.Timeout(time.Second))
		events := f.subscriber("Event", "made", 2*time.Minute, runtime.Concurrency(1), runtime.Timeout(time.Second))
		f.start(2)
		f.next().order(order{Type: "Job", Count: 3, Due: time.Now()})
		f.next().order(order{Type: "made", Count: 3})
		f.await(jobs, 3, 6*time.Minute+2*time.Second)
		f.await(events, 3, 2*time.Second)
		atMost(f, "jobs at once", jobs.peak.Load(), 1)
		atMost(f, "events at once", events.peak.Load(), 1)
	})
}

func TestSleepingWorkflowHoldsNoSlot(t *testing.T) {
	onFakeClock(t, func(f *fleet) {
		const nap onceward.Workflow[chore, int] = "nap"
		var steps runs
		step := func(context.Context, string) (int, error) {
			steps.run(time.Now(), time.Second)
			return 0, nil
		}
		runtime.OnWorkflow(f.app, "Nap", nap, func(ctx context.Context, _ onceward.Job[chore]) (int, error) {
			if _, err := onceward.Step(ctx, "before", step); err != nil {
				return 0, err
			}
			if err := onceward.Sleep(ctx, "nap", time.Hour); err != nil {
				return 0, err
			}
			return onceward.Step(ctx, "after", step)
		}, runtime.Concurrency(1), byKey)
		runtime.OnEvent(f.app, "Start", "start", idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[chore]) error {
			_, err := onceward.Commit(ctx, onceward.Table("naps").Partition(e.ID), "start", func(tx *onceward.Tx) error {
				nap.Start(tx, "one", e.Data)
				return nil
			})
			return err
		})
		f.start(2)
		f.next().order(order{Type: "start", Count: 10})
		f.await(&steps, 10, 13*time.Second)
		f.await(&steps, 20, time.Hour+15*time.Second)
		atMost(f, "steps at once", steps.peak.Load(), 1)
	})
}

func TestLineSurvivesFailuresCancelsAndAPause(t *testing.T) {
	onFakeClock(t, func(f *fleet) {
		var r runs
		var succeeded atomic.Int64
		runtime.OnJob(f.app, "Call", "Call", leased, func(_ context.Context, job onceward.Job[chore]) error {
			if r.run(job.Due, time.Second); job.Attempt == 1 {
				return errors.New("not yet")
			}
			succeeded.Add(1)
			return nil
		}, runtime.Concurrency(2), runtime.MaxAttempts(2))
		f.start(2)
		f.next().order(order{Type: "Call", Count: 40, Due: time.Now()})
		time.Sleep(1500 * time.Millisecond)

		office, cancelled := f.instances[0].Engine, int64(0)
		for w, err := range office.Wakeups.In(f.Context(), office.DB.Table.Shards(layout.JobLane), time.Time{}, 0) {
			if f.must(err); w.Parked && cancelled < 10 {
				if _, err := office.Tasks.Cancel(f.Context(), layout.Task{Ref: w.Task()}); err == nil {
					cancelled++
				}
			}
		}
		f.must(office.Controls.Pause(f.Context(), "Call"))
		time.Sleep(10 * time.Second)
		before := r.ended.Load()
		time.Sleep(10 * time.Minute)
		atMost(f, "runs during the pause", r.ended.Load()-before, 0)
		f.must(office.Controls.Resume(f.Context(), "Call"))
		f.must(office.Controls.Await(f.Context())) // as the command does
		f.must(office.Controls.Unpark(f.Context(), "Call", time.Now()))
		time.Sleep(3 * time.Minute)
		if succeeded.Load() != 30 || r.peak.Load() > 2 {
			f.Errorf("%d of 30 succeeded, with %d at once", succeeded.Load(), r.peak.Load())
		}
	})
}

func TestDeployThatChangesTheLimit(t *testing.T) {
	t.Parallel()
	for _, after := range []int64{0, 1, 20} {
		onFakeClock(t, func(f *fleet) {
			old := f.job("Call", time.Second, runtime.Concurrency(4))
			f.start(1)
			f.next().order(order{Type: "Call", Count: 100, Due: time.Now()})
			time.Sleep(2500 * time.Millisecond)
			f.instances[0].dead.Store(true)

			var options []runtime.Option
			if f.newApp(); after > 0 {
				options = append(options, runtime.Concurrency(int(after)))
			}
			current := f.job("Call", time.Second, options...)
			f.start(1)
			f.until("the jobs", 4*time.Minute, func() bool { return old.ended.Load()+current.ended.Load() >= 104 })
			if peak := current.peak.Load(); after > 0 && peak != after || after == 0 && peak <= 20 {
				f.Errorf("%d ran at once under a limit of %d", peak, after)
			}
		})
	}
}

func TestSlotsOfARateExpire(t *testing.T) {
	onFakeClock(t, func(f *fleet) {
		r := f.job("Call", 0, runtime.Rate(5, time.Minute), byKey)
		f.start(1)
		f.next().order(order{Type: "Call", Count: 3, Due: time.Now()})
		f.await(r, 3, time.Second)
		if f.limitRows() != 3 {
			f.Errorf("%d slots are held", f.limitRows())
		}
		f.stopTimer()
		time.Sleep(38 * 24 * time.Hour)
		f.next().post("OncewardSweep", "{}")
		atMost(f, "rows left", f.limitRows(), 0)
	})
}
