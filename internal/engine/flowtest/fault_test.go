package flowtest_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

var errUnavailable = errors.New("the store is unavailable")

// atEachRequest runs a story once for each of its requests, in which the fault befalls that
// one. The story calls begin at the point from which requests count.
func atEachRequest(t *testing.T, fault func() error, story func(f *fleet, begin func())) {
	for n, struck := int64(1), true; struck && !t.Failed(); n++ {
		onFakeClock(t, func(f *fleet) {
			var seen atomic.Int64
			story(f, func() {
				until := time.Now().Add(20 * time.Second) // Later requests are the sweep's.
				f.cause(func(*instance, request) error {
					if time.Now().Before(until) && seen.Add(1) == n {
						return fault()
					}
					return nil
				})
			})
			struck = seen.Load() >= n
			if f.Failed() {
				f.Logf("the fault befell request %d", n)
			}
		})
	}
}

func TestWaitingJobSurvivesADuplicateAndAnyFailedRequest(t *testing.T) {
	t.Parallel()
	atEachRequest(t, func() error { return errUnavailable }, func(f *fleet, begin func()) {
		r := f.job("Call", 5*time.Second, runtime.Concurrency(1))
		f.start(1)
		f.next().order(order{Type: "Call", Due: time.Now()})
		time.Sleep(time.Second)
		f.next().order(order{Type: "Call", Due: time.Now()})
		time.Sleep(time.Second)
		begin()
		f.next().post("Call", *f.lastEvent.Load())
		f.await(r, 2, 2*time.Minute)
		time.Sleep(3 * time.Minute)
		if f.watchdogs() != 0 {
			f.Errorf("%d wake-ups are left", f.watchdogs())
		}
	})
}

// watchdogs counts the wake-ups of tasks and lines.
func (f *fleet) watchdogs() (n int64) {
	for _, shard := range f.instances[0].Engine.DB.Table.Shards(layout.TaskLanes...) {
		for _, err := range f.rows.Range(f.Context(), shard, layout.WithPrefix(layout.WakeupPrefix, 0)) {
			f.must(err)
			n++
		}
	}
	return n
}

func TestRateHoldsWhicheverRequestIsSlow(t *testing.T) {
	t.Parallel()
	const period = 5 * time.Second
	for _, kind := range []string{"jobs", "leased events"} {
		for _, delay := range []time.Duration{4 * time.Second, 18 * time.Second} { // The second is a freeze.
			slow := func() error {
				time.Sleep(delay)
				return nil
			}
			atEachRequest(t, slow, func(f *fleet, begin func()) {
				var starts attempts
				var r runs
				handler := func() error {
					defer r.run(time.Now(), 0)
					return starts.failFirst(0)
				}
				o := order{Type: "Call", Count: 3}
				options := []runtime.Option{runtime.Rate(1, period), runtime.MaxAttempts(2)}
				if kind == "jobs" {
					o.Due = time.Now()
					runtime.OnJob(f.app, "Call", "Call", leased, func(context.Context, onceward.Job[chore]) error { return handler() }, options...)
				} else {
					runtime.OnEvent(f.app, "Call", "Call", leased, func(context.Context, onceward.Event[chore]) error { return handler() }, options...)
				}
				f.start(2)
				f.next().order(o)
				begin()
				f.await(&r, 3, 3*time.Minute)
				for i := 1; i < len(starts.times); i++ {
					gap := starts.times[i].Sub(starts.times[i-1])
					if gap < period {
						f.Errorf("%s, with a delay of %s: two started %s apart", kind, delay, gap)
					}
				}
			})
		}
	}
}

func TestSlowHandlerKeepsItsPlaceWheneverAnOutageBegins(t *testing.T) {
	t.Parallel()
	const outage, takes = 14 * time.Second, 70 * time.Second
	for _, limited := range []bool{false, true} {
		for after := time.Second; after < 45*time.Second; after += 2 * time.Second {
			onFakeClock(t, func(f *fleet) {
				o := order{Type: "Call", Count: 1}
				var options []runtime.Option
				if limited {
					o.Count = 2
					options = append(options, runtime.Concurrency(1))
				}
				r := f.job("Call", takes, options...)
				f.start(1)
				owner := f.instances[0]
				time.Sleep(50 * time.Second) // A sweep then comes in time to set an alarm for the claim's end.
				o.Due = time.Now()
				owner.order(o)
				time.Sleep(after)
				f.start(1)
				owner.shunned.Store(true)
				until := time.Now().Add(outage)
				f.cause(func(in *instance, _ request) error {
					if in == owner && time.Now().Before(until) {
						return errUnavailable
					}
					return nil
				})
				for range 60 { // The other instance looks every second.
					f.next().post("OncewardSweep", "{}")
					time.Sleep(time.Second)
				}
				f.await(r, o.Count, 3*time.Minute)
				if r.peak.Load() > 1 {
					f.Errorf("limited %t, an outage after %s: %d ran at once", limited, after, r.peak.Load())
				}
			})
		}
	}
}

// A claim is renewed in the middle of an ordinary run, which changes the row that these commits are fenced by.
func TestRenewalDisturbsNoRun(t *testing.T) {
	onFakeClock(t, func(f *fleet) {
		const count onceward.Workflow[chore, int] = "count"
		var passes, steps runs
		runtime.OnWorkflow(f.app, "Count", count, func(ctx context.Context, _ onceward.Job[chore]) (int, error) {
			for i := range 9 {
				_, err := onceward.Step(ctx, fmt.Sprint("step ", i), func(context.Context, string) (int, error) {
					steps.run(time.Now(), 2*time.Second)
					return i, nil
				})
				if err != nil {
					return 0, err
				}
			}
			passes.run(time.Now(), 0)
			return 0, nil
		}, runtime.MaxAttempts(1))
		f.startsWorkflow("start", count)
		runtime.OnEvent(f.app, "Once", "once", idempotency.SingleShot("it only waits"), func(context.Context, onceward.Event[chore]) error {
			passes.run(time.Now(), 20*time.Second)
			return nil
		})
		f.start(2)
		f.next().order(order{Type: "start"})
		f.next().order(order{Type: "once"})
		f.await(&passes, 2, 25*time.Second)
		time.Sleep(3 * time.Minute)
		atMost(f, "steps", steps.ended.Load(), 9)
		atMost(f, "wake-ups left", f.watchdogs(), 0)
		if problems := f.status().Problems(); len(problems) > 0 {
			f.Error(problems)
		}
	})
}

func isWaiter(op store.Op) bool {
	return strings.HasPrefix(op.Key, layout.LimitPrefix) && strings.Contains(strings.TrimPrefix(op.Key, layout.LimitPrefix), layout.WaiterMark)
}

func TestIdleHoldersDoNotKeepAWaiterInTheLine(t *testing.T) {
	t.Parallel()
	for _, slowness := range []time.Duration{0, 400 * time.Millisecond} {
		onFakeClock(t, func(f *fleet) {
			const jobs = 21 // The last finds four holders idle.
			r := f.job("Call", 100*time.Millisecond, runtime.Concurrency(5))
			f.start(3)
			var mu sync.Mutex
			writes := map[string]int64{}
			f.cause(func(_ *instance, r request) error {
				if i := slices.IndexFunc(r.ops, isWaiter); i >= 0 {
					mu.Lock()
					writes[r.ops[i].Key]++
					mu.Unlock()
				}
				time.Sleep(slowness)
				return nil
			})
			f.next().order(order{Type: "Call", Count: jobs, Due: time.Now()})
			f.await(r, jobs, 2*time.Minute)
			time.Sleep(2 * time.Minute)
			atMost(f, "rows left", f.limitRows(), 0)
			atMost(f, "wake-ups left", f.watchdogs(), 0)
			mu.Lock()
			defer mu.Unlock()
			atMost(f, "writes of one waiter", slices.Max(slices.Collect(maps.Values(writes))), 20)
		})
	}
}

func TestWaiterThatNothingServesExpiresOnceItsTaskHasEnded(t *testing.T) {
	onFakeClock(t, func(f *fleet) {
		f.job("Call", 5*time.Second, runtime.Concurrency(1))
		f.start(1)
		f.stopTimer()
		f.next().order(order{Type: "Call", Due: time.Now()})
		time.Sleep(time.Second)
		// The second job's place in the line is written only after everything has run, as by a request that lands late.
		var late atomic.Pointer[store.Op]
		f.cause(func(_ *instance, r request) error {
			if len(r.ops) == 1 && isWaiter(r.ops[0]) {
				late.CompareAndSwap(nil, &r.ops[0])
			}
			return nil
		})
		f.next().order(order{Type: "Call", Due: time.Now()})
		time.Sleep(2 * time.Minute)
		line, _, _ := strings.Cut(strings.TrimPrefix(late.Load().Key, layout.LimitPrefix), layout.WaiterMark)
		_, err := f.rows.Apply(f.Context(), f.instances[0].Engine.DB.Table.Task(line).Partition, []store.Op{*late.Load()})
		f.must(err)

		time.Sleep(38 * 24 * time.Hour)
		if f.limitRows() != 1 {
			f.Fatalf("%d rows are there to expire, want 1", f.limitRows())
		}
		f.next().post("OncewardSweep", "{}")
		atMost(f, "rows left", f.limitRows(), 0)
	})
}
