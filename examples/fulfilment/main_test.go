package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

const week = 7 * 24 * time.Hour

var (
	packed = Parcel{OrderID: "o1"}
	parcel = Parcel{OrderID: "o1", Tracking: "T-1"}
)

func testApp() *runtime.App {
	return newApp(provider{url: "https://cards.test", client: oncetest.Client()})
}

// cards is a provider that notes the path of each request that it has applied.
type cards struct {
	keys    map[string]bool
	applied []string
}

func (c *cards) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked Order
	if err := json.NewDecoder(r.Body).Decode(&asked); err != nil || asked.Card == "empty" {
		w.WriteHeader(http.StatusPaymentRequired)
		return
	}
	if key := r.Header.Get("Idempotency-Key"); !c.keys[key] {
		c.keys[key], c.applied = true, append(c.applied, r.URL.Path)
	}
	fmt.Fprint(w, `{"id":"ch_1"}`)
}

func (c *cards) count(path string) int { return strings.Count(strings.Join(c.applied, " "), path) }

// placeOrder orders some of the five mugs in stock. It returns a check of what is left, and of what the provider did.
func placeOrder(t testing.TB, w *oncetest.World, count int, card string) (want func(free int, applied string)) {
	provider := &cards{keys: map[string]bool{}}
	w.Fake("cards.test", provider)
	w.Put(Stock.Partition("mug"), "level", Level{Free: 5})
	w.Invariant(func() error {
		left := len(oncetest.Published(w, Dispatched))
		paid := provider.count("/charges") - provider.count("/refunds")
		free := oncetest.Get[Level](w, Stock.Partition("mug"), "level").Free
		if paid != left || free != 5-left*count {
			return fmt.Errorf("%d parcels may have left, %d are paid for, and %d mugs are free", left, paid, free)
		}
		return nil
	})
	w.Call("PUT", "/api/orders/o1", Order{SKU: "mug", Count: count, Card: card}).Want(http.StatusAccepted)
	return func(free int, applied string) {
		t.Helper()
		level, got := oncetest.Get[Level](w, Stock.Partition("mug"), "level"), strings.Join(provider.applied, " ")
		if level.Free != free || got != applied {
			t.Errorf("%d are free after %q, want %d after %q", level.Free, got, free, applied)
		}
	}
}

func TestAnOrderIsFulfilled(t *testing.T) {
	oncetest.Explore(t, testApp, func(t testing.TB, w *oncetest.World) {
		want := placeOrder(t, w, 2, "good")
		oncetest.Send(w, Packed, packed)
		w.Call("GET", "/api/orders/o1", nil).Want(http.StatusAccepted)
		oncetest.Send(w, Collected, parcel)

		if got := oncetest.Decode[Parcel](w.Call("GET", "/api/orders/o1", nil).Want(http.StatusOK)); got != parcel {
			t.Errorf("the result is %v, want %v", got, parcel)
		}
		want(3, "/charges")
	}, oncetest.Parallel())
}

func TestAnOrderThatIsNeverPackedIsRefunded(t *testing.T) {
	oncetest.Explore(t, testApp, func(t testing.TB, w *oncetest.World) {
		want := placeOrder(t, w, 2, "good")
		w.Advance(49 * time.Hour)
		w.Call("GET", "/api/orders/o1", nil).Want(http.StatusGone)
		want(5, "/charges /refunds")
	}, oncetest.Parallel())
}

func TestACancelledOrderIsRefunded(t *testing.T) {
	oncetest.Explore(t, testApp, func(t testing.TB, w *oncetest.World) {
		want := placeOrder(t, w, 2, "good")
		w.Advance(time.Hour)
		w.Call("DELETE", "/api/orders/o1", nil).Want(http.StatusAccepted)
		w.Call("GET", "/api/orders/o1", nil).Want(http.StatusGone)
		want(5, "/charges /refunds")
	}, oncetest.Parallel())
}

func TestAParcelThatMayHaveLeftIsNotRefunded(t *testing.T) {
	oncetest.Run(t, testApp, func(t testing.TB, w *oncetest.World) {
		want := placeOrder(t, w, 2, "good")
		oncetest.Send(w, Packed, packed)
		w.Call("DELETE", "/api/orders/o1", nil).Want(http.StatusConflict) // the carrier's event is still on its way
		w.Advance(2 * week)
		if held := w.Quarantined(); len(held) != 1 || !strings.Contains(held[0].Reason, "point of no return") {
			t.Errorf("held: %v, want the order that the carrier never confirmed", held)
		}
		want(3, "/charges")
	})
}

func TestAnOrderThatIsRefusedLeavesNothingBehind(t *testing.T) {
	for reason, order := range map[string]Order{"out of stock": {Count: 6, Card: "good"}, "declined": {Count: 2, Card: "empty"}} {
		oncetest.Explore(t, testApp, func(t testing.TB, w *oncetest.World) {
			want := placeOrder(t, w, order.Count, order.Card)
			if got := w.Call("GET", "/api/orders/o1", nil).Want(http.StatusGone).Body; !strings.Contains(got, reason) {
				t.Errorf("the answer is %q, want it to say %q", got, reason)
			}
			want(5, "")
		}, oncetest.Parallel())
	}
}

func TestAnOrderIsPlacedOnceAndCannotBeCancelledOnceClosed(t *testing.T) {
	oncetest.Run(t, testApp, func(t testing.TB, w *oncetest.World) {
		w.Call("GET", "/api/orders/o1", nil).Want(http.StatusNotFound)
		oncetest.Send(w, Collected, parcel) // events may come in any order
		want := placeOrder(t, w, 2, "good")
		w.Call("PUT", "/api/orders/o1", Order{SKU: "mug", Count: 1, Card: "good"}).Want(http.StatusAccepted)
		oncetest.Send(w, Packed, packed)
		w.Call("DELETE", "/api/orders/o1", nil).Want(http.StatusConflict)
		want(3, "/charges")
		if closed := oncetest.Published(w, Fulfilled); len(closed) != 1 {
			t.Errorf("published %v, want one event", closed)
		}
	})
}
