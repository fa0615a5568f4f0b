package oncetest_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

var tallies = onceward.Table("tallies").Partition("all")

// tally writes one row for each identity, and fails afterwards while failures are left.
func tally(ctx context.Context, failures *int) error {
	err := put(ctx, tallies, "tally", onceward.StableID(ctx, "row"), struct{ N int }{1})
	if *failures--; err == nil && *failures >= 0 {
		return errors.New("not now")
	}
	return err
}

func wantTallies(t testing.TB, w *oncetest.World, n int) {
	t.Helper()
	if rows := len(w.Keys(tallies)); rows != n {
		t.Errorf("%d rows, want %d", rows, n)
	}
}

func TestAFailingMessageIsReplayedUnderItsIdentityAndThenListed(t *testing.T) {
	for failures, quarantined := range map[int]int{6: 0, 99: 1} {
		newApp := onNote(func(ctx context.Context) error { return tally(ctx, &failures) })
		oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
			w.Enqueue("notes", `{"id":"own"}`)
			w.Settle()
			if rows, held := len(w.Keys(tallies)), len(w.Quarantined()); rows != 1 || held != quarantined || len(w.Poisoned("notes")) > 0 {
				t.Errorf("%d rows and %d quarantined, want 1 and %d", rows, held, quarantined)
			}
		})
	}
}

func TestEqualMessagesInOneSecondAreEachAppliedOnceThroughEveryFault(t *testing.T) {
	newApp := onNote(func(ctx context.Context) error { return count(ctx, "notes") })
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		w.Enqueue("notes", `{"id":"own"}`)
		w.Enqueue("notes", `{"id":"own"}`)
		want(t, "notes", oncetest.Rows[counter](w, totals, "notes"), counter{2})
	})
}

func TestLongAfterAnUpgradeEqualMessagesAreStillTwo(t *testing.T) {
	newApp := onNote(func(ctx context.Context) error { return tally(ctx, new(0)) })
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		w.Enqueue("notes", `{"id":"own"}`, oncetest.ID("m1"))
		w.Advance(48 * time.Hour)
		for _, id := range []string{"m1", "m2", "m3", "m2"} {
			w.Enqueue("notes", `{"id":"own"}`, oncetest.ID(id))
		}
		wantTallies(t, w, 3)
	})
}

func TestAFailedTickIsTriedAgainUnlessItIsUnsafe(t *testing.T) {
	for declared, wanted := range map[idempotency.Declaration]int{converges: 3, idempotency.Unsafe("it sends mail"): 1} {
		ticks := 0
		newApp := appOf(func(app *runtime.App) {
			runtime.OnTimer(app, "Report", "0 0 6 * * *", declared, func(context.Context) error {
				if ticks++; ticks < 3 {
					return errors.New("not now")
				}
				return nil
			})
		})
		oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
			w.Tick("Report")
			if w.Advance(time.Hour); ticks != wanted {
				t.Errorf("%s: it ran %d times, want %d", declared, ticks, wanted)
			}
		})
	}
}

// onEachSource registers the handler for every trigger that has a source.
func onEachSource[T any](app *runtime.App, declared idempotency.Declaration, handler func(context.Context, onceward.Event[T]) error) {
	runtime.OnServiceBus(app, "Bill", "orders/subscriptions/billing", declared, handler)
	runtime.OnServiceBus(app, "Ship", "orders/subscriptions/shipping", declared, handler)
	runtime.OnEventHub(app, "Meter", "readings", declared, handler)
	runtime.OnCosmos(app, "Index", "shop/orders", declared, handler)
}

var sources = []string{"orders", "readings", "shop/orders"}

func TestEverySourcesMessageIsAppliedOnceThroughEveryFault(t *testing.T) {
	newApp := appOf(func(app *runtime.App) {
		onEachSource(app, receipt, func(ctx context.Context, _ onceward.Event[order]) error { return tally(ctx, new(0)) })
	})
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		for _, name := range sources {
			w.Enqueue(name, order{ID: "o1"}, oncetest.ID("m1"))
			w.Advance(time.Minute)
			w.Enqueue(name, order{ID: "o1"}, oncetest.ID("m1"))
		}
		wantTallies(t, w, 4) // one for each function
	})
}

func TestAFailingMessageHoldsBackNoOtherAndIsNeverLost(t *testing.T) {
	newApp := appOf(func(app *runtime.App) {
		onEachSource(app, receipt, func(ctx context.Context, e onceward.Event[order]) error {
			if e.Data.ID == "bad" {
				return errors.New("never")
			}
			return tally(ctx, new(0))
		})
	})
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		for _, name := range sources {
			w.Enqueue(name, order{ID: "bad"})
			w.Enqueue(name, order{ID: "good"})
		}
		rows := len(w.Keys(tallies))
		if w.Settle(); rows != 4 || len(w.Quarantined()) != 4 {
			t.Errorf("%d were applied at once and %d quarantined, want 4 of each", rows, len(w.Quarantined()))
		}
	})
}

func TestAMessageIsStoredWholeOrSetAside(t *testing.T) {
	var sizes []int
	newApp := appOf(func(app *runtime.App) {
		runtime.OnEventHub(app, "Meter", "readings", receipt, func(_ context.Context, e onceward.Event[[]byte]) error {
			if sizes = append(sizes, len(e.Data)); len(sizes) == 1 {
				return errors.New("not now")
			}
			return nil
		})
	})
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		const largest = 2_174_000
		w.Enqueue("readings", make([]byte, largest))
		w.Enqueue("readings", make([]byte, largest+1000))
		w.Settle()
		held := w.Quarantined()
		if !slices.Equal(sizes, []int{largest, largest}) || len(held) != 1 || !strings.Contains(held[0].Reason, "onceward-archive/set-aside/Meter/") {
			t.Errorf("the handler saw %v, and %v is quarantined", sizes, held)
		}
	})
}

func TestLimitedWorkWaitsAndSurvivesEveryFault(t *testing.T) {
	newApp := onNote(func(ctx context.Context) error { return tally(ctx, new(0)) }, runtime.Concurrency(1), runtime.Rate(1, time.Hour))
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		w.Enqueue("notes", "first")
		w.Enqueue("notes", "second")
		wantTallies(t, w, 1)
		w.Settle()
		wantTallies(t, w, 2)
	})
}
