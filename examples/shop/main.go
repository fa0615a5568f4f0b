// Shop takes orders over HTTP, reserves their stock, and reminds the customer a day later.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

// The app's tables, events and jobs.
const (
	Orders   onceward.Table            = "orders"
	Stock    onceward.Table            = "stock"
	Sales    onceward.Table            = "sales"
	Placed   onceward.EventType[Order] = "shop.order.placed"
	Reserved onceward.EventType[Order] = "shop.stock.reserved"
	Reminded onceward.EventType[Order] = "shop.customer.reminded"
	Remind   onceward.JobType[Order]   = "shop.remind"
)

// Order asks for some of one product.
type Order struct {
	SKU   string `json:"sku"`
	Count int    `json:"count"`
}

// Validate keeps a bad order from being published or handled.
func (o Order) Validate() error {
	if o.SKU == "" || len(o.SKU) > 64 || o.Count < 1 || o.Count > 1000 {
		return errors.New("an order needs a sku of up to 64 bytes, and a count from 1 to 1000")
	}
	return nil
}

// Level is a product's stock. Below zero, it is on back order.
type Level struct {
	Free int `json:"free"`
}

func main() { newApp().Main() }

func newApp() *runtime.App {
	app := runtime.New()
	runtime.OnHTTP(app, "Order", "POST /api/orders", idempotency.Receipt("one commit"), order)
	runtime.OnEvent(app, "Reserve", Placed, idempotency.Receipt("one commit"), reserve)
	runtime.OnJob(app, "Remind", Remind, idempotency.Receipt("finishes in its commit"), remind)
	return app
}

func order(w http.ResponseWriter, r *http.Request) {
	var o Order
	err := errors.Join(json.NewDecoder(r.Body).Decode(&o), o.Validate())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	id := onceward.StableID(r.Context(), "order") // the same when the client retries
	_, err = onceward.Commit(r.Context(), Orders.Partition(id), "order", func(tx *onceward.Tx) error {
		tx.Put("order", o)
		Placed.Publish(tx, o)
		Remind.Schedule(tx, time.Now().Add(24*time.Hour), o)
		return nil
	})
	if err != nil {
		onceward.Slog(r.Context()).Error("the order was not stored", "error", err)
		http.Error(w, "try again", http.StatusServiceUnavailable)
		return
	}
	w.WriteHeader(http.StatusCreated)
	w.Write([]byte(id))
}

func reserve(ctx context.Context, e onceward.Event[Order]) error {
	tail, err := onceward.Commit(ctx, Stock.Partition(e.Data.SKU), "reserve", func(tx *onceward.Tx) error {
		return onceward.Update(tx, "level", func(level *Level) error {
			level.Free -= e.Data.Count
			Reserved.Publish(tx, e.Data)    // stored with the row, so never lost
			tx.Broadcast(e.Data.SKU, level) // live, first thing after the commit
			return nil
		})
	})
	if err != nil {
		return err // Event Grid retries
	}
	tail.Do("count sale", "the sales chart misses one order", countSale)
	return nil
}

// Tally is one day of the sales chart.
type Tally struct {
	Orders int `json:"orders"`
}

func countSale(ctx context.Context) error {
	_, err := onceward.Commit(ctx, Sales.Partition("daily"), "count", func(tx *onceward.Tx) error {
		return onceward.Update(tx, time.Now().UTC().Format(time.DateOnly), func(tally *Tally) error {
			tally.Orders++
			return nil
		})
	})
	return err
}

func remind(ctx context.Context, job onceward.Job[Order]) error {
	_, err := onceward.Commit(ctx, job.Partition, "remind", func(tx *onceward.Tx) error {
		Reminded.Publish(tx, job.Data)
		job.Finish(tx, "reminded")
		return nil
	})
	return err
}
