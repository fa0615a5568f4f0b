package flowtest_test

import (
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/runtime"
)

// cost is what the store did for each job.
type cost struct{ requests, rows float64 }

// costOf runs some jobs, and returns what each cost.
func (f *fleet) costOf(jobs int, run func()) cost {
	requests := f.requests.Load()
	rows := f.rowsRead.Load()
	run()
	c := cost{
		requests: float64(f.requests.Load()-requests) / float64(jobs),
		rows:     float64(f.rowsRead.Load()-rows) / float64(jobs),
	}
	f.Logf("%d jobs: %.1f requests and %.1f rows for each", jobs, c.requests, c.rows)
	return c
}

// wantFlat fails if a job costs much more among many than among few.
func wantFlat(t *testing.T, few, many cost) {
	t.Helper()
	if many.requests > few.requests*1.25 || many.rows > few.rows*1.25 {
		t.Errorf("a job costs %+v among few, and %+v among many", few, many)
	}
}

func TestWaitingForHoursCostsNoMore(t *testing.T) {
	testenv.Bulk(t)
	t.Parallel()
	costAt := func(jobs int) (c cost) {
		onFakeClock(t, func(f *fleet) {
			const takes = 2 * time.Minute
			r := f.job("Call", takes, runtime.Concurrency(1), runtime.Timeout(2*takes))
			f.start(1)
			c = f.costOf(jobs, func() {
				f.next().order(order{Type: "Call", Count: jobs, Due: time.Now()})
				time.Sleep(time.Duration(jobs) * takes)
				f.await(r, jobs, 5*time.Minute)
			})
		})
		return c
	}
	wantFlat(t, costAt(25), costAt(250))
}

func TestManyLimitKeysCostNoMore(t *testing.T) {
	t.Parallel()
	costAt := func(jobs int) (c cost) {
		onFakeClock(t, func(f *fleet) {
			const perKey = 4
			r := f.job("Call", time.Second, runtime.Concurrency(1), byKey)
			f.start(3)
			due := time.Now().Add(100 * time.Second)
			together(jobs/perKey, func(key int) {
				f.next().order(order{Type: "Call", Key: fmt.Sprint(key), Count: perKey, Due: due})
			})
			time.Sleep(time.Until(due))
			c = f.costOf(jobs, func() { f.await(r, jobs, time.Hour) })
		})
		return c
	}
	wantFlat(t, costAt(2000), costAt(8000))
}

// Each line leaves wake-ups at times of its own, as these jobs do.
func TestManyWakeupsThatAreNearCostNoMore(t *testing.T) {
	testenv.Bulk(t)
	t.Parallel()
	costAt := func(jobs int) (c cost) {
		onFakeClock(t, func(f *fleet) {
			r := f.job("Call", 0)
			f.start(1)
			first := time.Now().Add(80 * time.Second)
			together(jobs, func(i int) {
				f.next().order(order{Type: "Call", Due: first.Add(time.Duration(i) * 50 * time.Millisecond)})
			})
			time.Sleep(time.Until(first))
			c = f.costOf(jobs, func() { f.await(r, jobs, 2*time.Minute) })
		})
		return c
	}
	many := costAt(600)
	wantFlat(t, costAt(100), many)
	if many.requests > 6.2 {
		t.Errorf("a job costs %.1f requests, so an alarm must be reading its shard twice", many.requests)
	}
}

// together calls do with each number below n, a hundred at a time.
func together(n int, do func(i int)) {
	var calls errgroup.Group
	calls.SetLimit(100)
	for i := range n {
		calls.Go(func() error {
			do(i)
			return nil
		})
	}
	_ = calls.Wait()
}
