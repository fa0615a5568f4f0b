package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/store"
)

// The app's events and jobs. Orders holds only their receipts, outbox entries and jobs.
const (
	Orders   onceward.Table            = "orders"
	Placed   onceward.EventType[Order] = "shop.order.placed"
	Reminded onceward.EventType[Order] = "shop.customer.reminded"
	Remind   onceward.JobType[Order]   = "shop.remind"
)

// Order asks for some of one product.
type Order struct {
	ID    string `json:"id"`
	SKU   string `json:"sku"`
	Count int    `json:"count"`
}

// Validate keeps a bad order from being published or handled.
func (o Order) Validate() error {
	if len(o.ID) > 64 || o.SKU == "" || len(o.SKU) > 64 || o.Count < 1 || o.Count > 1000 {
		return errors.New("an order needs an id and a sku of up to 64 bytes, and a count from 1 to 1000")
	}
	return nil
}

var errIDTaken = errors.New("a different order has that id")

// insertOrder reports whether the order is new. A *sql.Tx is a store.Querier too.
func insertOrder(ctx context.Context, db store.Querier, o Order) (isNew bool, err error) {
	isNew, err = wrote(db.ExecContext(ctx, `INSERT INTO orders (id, sku, count) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, o.ID, o.SKU, o.Count))
	if isNew || err != nil {
		return isNew, err
	}
	stored := Order{ID: o.ID}
	err = db.QueryRowContext(ctx, `SELECT sku, count FROM orders WHERE id = $1`, o.ID).Scan(&stored.SKU, &stored.Count)
	if err == nil && stored != o {
		err = errIDTaken
	}
	return false, err
}

func wrote(result sql.Result, err error) (bool, error) {
	if err != nil {
		return false, err
	}
	rows, err := result.RowsAffected()
	return rows > 0, err
}

// announce stages what follows a new order, in either kind of transaction.
func announce(tx *onceward.Tx, o Order) {
	Placed.Publish(tx, o)
	Remind.Schedule(tx, time.Now().Add(24*time.Hour), o)
}

func placeHandler(place func(context.Context, Order) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var o Order
		err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 4096)).Decode(&o)
		o.ID = r.PathValue("id")
		err = errors.Join(err, o.Validate())
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		err = place(r.Context(), o)
		if err != nil {
			fail(w, r, err)
			return
		}
		w.WriteHeader(http.StatusAccepted)
	}
}

func show(w http.ResponseWriter, r *http.Request, db *sql.DB) {
	var state string
	err := db.QueryRowContext(r.Context(), `SELECT state FROM orders WHERE id = $1`, r.PathValue("id")).Scan(&state)
	if err != nil {
		fail(w, r, err)
		return
	}
	w.Write([]byte(state))
}

func fail(w http.ResponseWriter, r *http.Request, err error) {
	switch {
	case errors.Is(err, sql.ErrNoRows):
		http.NotFound(w, r)
	case errors.Is(err, errIDTaken):
		http.Error(w, err.Error(), http.StatusConflict)
	default:
		onceward.Slog(r.Context()).Error("the request failed", "error", err)
		http.Error(w, "try again", http.StatusServiceUnavailable)
	}
}
