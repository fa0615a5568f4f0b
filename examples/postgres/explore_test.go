package main

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/oncetest"
)

func TestAnOrderUnderFaults(t *testing.T) {
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		w.SQL(schema)

		w.Call("PUT", "/api/orders/1", Order{SKU: "tea", Count: 3}).Want(http.StatusAccepted)
		if free := oncetest.Select[int](w, `SELECT free FROM stock`); !slices.Equal(free, []int{7}) {
			t.Errorf("%d are free, want 7", free)
		}

		w.Advance(24 * time.Hour)
		if reminders := oncetest.Published(w, Reminded); len(reminders) != 1 {
			t.Errorf("%d reminders, want 1", len(reminders))
		}
	}, oncetest.Parallel())
}

func TestRefusedOrdersUnderFaults(t *testing.T) {
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		w.SQL(schema)
		w.SQL(`INSERT INTO orders VALUES ($1, 'tea', 1, 'reserved')`, "1")

		w.Call("PUT", "/api/orders/1", Order{SKU: "tea", Count: 2}).Want(http.StatusConflict)
		w.Call("PUT", "/api/orders/2", Order{SKU: "tea", Count: 11}).Want(http.StatusAccepted)
		if state := w.Call("GET", "/api/orders/2", nil).Want(http.StatusOK).Body; state != "sold out" {
			t.Errorf("the order is %s, want sold out", state)
		}
	}, oncetest.Parallel())
}
