package flowtest_test

import (
	"context"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

func TestRequestsAtLowTraffic(t *testing.T) {
	onFakeClock(t, func(f *fleet) {
		f.job("Run", 0)
		f.job("Limited", 0, runtime.Concurrency(1))
		runtime.OnEvent(f.app, "Once", "once", idempotency.Receipt("one effect"), func(ctx context.Context, _ onceward.Event[chore]) error {
			_, err := onceward.Once(ctx, "call", func(context.Context, string) (int, error) { return 0, nil })
			return err
		})
		f.start(1)
		f.stopTimer()
		in := f.next()
		// The least of several, which leaves out the expiry notes and the reads of who is paused.
		cost := func(work func()) int64 {
			least := int64(100)
			for range 100 {
				before := f.requests.Load()
				work()
				time.Sleep(700 * time.Millisecond)
				least = min(least, f.requests.Load()-before)
			}
			return least
		}
		atMost(f, "a job that is due at once", cost(func() { in.order(order{Type: "Run", Due: time.Now()}) }), 6)
		atMost(f, "the same under a limit", cost(func() { in.order(order{Type: "Limited", Due: time.Now()}) }), 10)
		atMost(f, "a job that is due later", cost(func() { in.order(order{Type: "Run", Due: time.Now().Add(200 * time.Millisecond)}) }), 8)
		atMost(f, "a Once", cost(func() { in.send("Once", "once", "{}") }), 4)
	})
}
