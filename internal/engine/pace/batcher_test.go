package pace_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/engine/pace"
)

func TestBatcherAtTenTimesItsCapacity(t *testing.T) {
	// Four requests are under way at once, each with two items for 200 ms.
	const capacity, seconds = 40, 40
	for _, patience := range []time.Duration{2 * time.Second, 25 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			b := &pace.Batcher[int, int]{
				Background: pace.NewBackground(), Full: 2, Fits: func() func(int) bool { return func(int) bool { return true } },
				Send: func(_ context.Context, items []int) []error {
					time.Sleep(200 * time.Millisecond)
					return make([]error, len(items))
				},
			}
			var callers sync.WaitGroup
			var succeeded, slowFailures atomic.Int64
			end := time.Now().Add(seconds * time.Second)
			for ; time.Now().Before(end); time.Sleep(time.Second / (10 * capacity)) {
				callers.Go(func() {
					ctx, cancel := context.WithTimeout(t.Context(), patience)
					defer cancel()
					began := time.Now()
					switch err := b.Submit(ctx, 0, 1)[0]; {
					case err == nil && time.Now().Before(end):
						succeeded.Add(1)
					case err != nil && (!errors.Is(err, pace.ErrOverloaded) || time.Since(began) > 0):
						slowFailures.Add(1)
					}
				})
			}
			callers.Wait()
			if succeeded.Load() < capacity*seconds*9/10 {
				t.Errorf("with %s to wait, %d of a possible %d succeeded", patience, succeeded.Load(), capacity*seconds)
			}
			// Some are taken on before the first requests have shown how long one takes.
			if slowFailures.Load() > 10*capacity*seconds/100 {
				t.Errorf("with %s to wait, %d were not refused at once", patience, slowFailures.Load())
			}
		})
	}
}

func TestBurstOfCallersSharesRequestsThatAreSpreadOverARoundTrip(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const roundTrip, callers = 20 * time.Millisecond, 64
		var requests atomic.Int64
		b := &pace.Batcher[int, int]{
			Background: pace.NewBackground(), Full: 100, Fits: func() func(int) bool { return func(int) bool { return true } },
			Send: func(_ context.Context, items []int) []error {
				requests.Add(1)
				time.Sleep(roundTrip)
				return make([]error, len(items))
			},
		}
		b.Submit(t.Context(), 0, 0) // This shows how long a request takes.
		synctest.Wait()
		requests.Store(0)

		var burst sync.WaitGroup
		began := time.Now()
		for i := range callers {
			burst.Go(func() { b.Submit(t.Context(), 0, i) })
			time.Sleep(10 * time.Microsecond)
		}
		burst.Wait()
		// If the first few left at once, each alone, the rest would wait a whole round trip for them.
		if time.Since(began) > roundTrip*3/2 || requests.Load() > 4 {
			t.Errorf("%d requests took %s", requests.Load(), time.Since(began))
		}
	})
}
