// Fulfilment takes an order from stock to the customer's door, in one workflow: it
// reserves, charges, waits for the warehouse to pack, dispatches, and waits for the carrier.
// If the order is cancelled or fails before it is dispatched, it refunds and releases.
//
// The warehouse keeps a parcel until it is dispatched. So the point of no return comes before
// the parcel can leave. To wait for the carrier's word would be too late, since a cancel can overtake that.
//
// Set PAYMENTS_API_URL to the card provider's address.
package main

import (
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

// The app's tables, events, workflow and signals.
const (
	Orders     onceward.Table                   = "orders"
	Stock      onceward.Table                   = "stock"
	Packed     onceward.EventType[Parcel]       = "warehouse.order.packed"
	Dispatched onceward.EventType[Parcel]       = "shop.order.dispatched"
	Collected  onceward.EventType[Parcel]       = "carrier.parcel.collected"
	Fulfilled  onceward.EventType[Parcel]       = "shop.order.fulfilled"
	Fulfil     onceward.Workflow[Order, Parcel] = "shop.fulfil"
	Ready      onceward.Signal[Parcel]          = "packed"
	Shipped    onceward.Signal[Parcel]          = "shipped"
)

// Order asks for some of one product.
type Order struct {
	SKU   string `json:"sku"`
	Count int    `json:"count"`
	Card  string `json:"card"` // the provider's token, never a card number
}

// Validate keeps a bad order from being started.
func (o Order) Validate() error {
	if o.SKU == "" || len(o.SKU) > 64 || o.Count < 1 || o.Count > 1000 || o.Card == "" {
		return errors.New("an order needs a sku of up to 64 bytes, a count from 1 to 1000, and a card")
	}
	return nil
}

// Parcel is an order that has been packed. The carrier adds its tracking number.
type Parcel struct {
	OrderID  string `json:"orderId"`
	Tracking string `json:"tracking"`
}

// Validate has an event that names no order quarantined.
func (p Parcel) Validate() error { return checkID(p.OrderID) }

// Level is a product's stock.
type Level struct {
	Free int `json:"free"`
}

func main() { newApp(provider{url: os.Getenv("PAYMENTS_API_URL"), client: http.DefaultClient}).Main() }

func newApp(cards provider) *runtime.App {
	app := runtime.New()
	runtime.OnWorkflow(app, "Fulfil", Fulfil, shop{cards}.fulfil)
	runtime.OnEvent(app, "Packed", Packed, idempotency.Receipt("one commit"), passOn(Ready))
	runtime.OnEvent(app, "Collected", Collected, idempotency.Receipt("one commit"), passOn(Shipped))
	runtime.OnHTTP(app, "Restock", "POST /api/stock/{sku}", idempotency.Receipt("one commit"), restock)
	runtime.OnHTTP(app, "Place", "PUT /api/orders/{id}", idempotency.Converges("an id starts one workflow"), place)
	runtime.OnHTTP(app, "Cancel", "DELETE /api/orders/{id}", idempotency.Converges("a workflow is cancelled once"), cancel)
	runtime.OnHTTP(app, "Poll", "GET /api/orders/{id}", idempotency.Converges("it only reads"), poll)
	return app
}

type shop struct{ cards provider }

func (s shop) fulfil(ctx context.Context, job onceward.Job[Order]) (parcel Parcel, err error) {
	order := job.Data
	err = moveStock(ctx, "reserve", order.SKU, -order.Count)
	if err != nil {
		return parcel, err
	}
	onceward.Undo(ctx, "release", func(ctx context.Context, _ string) error {
		return moveStock(ctx, "put back", order.SKU, order.Count)
	})

	charge, err := onceward.Step(ctx, "charge", func(ctx context.Context, key string) (string, error) {
		return s.cards.charge(ctx, key, order)
	})
	if err != nil {
		return parcel, err
	}
	onceward.Undo(ctx, "refund", func(ctx context.Context, key string) error {
		return s.cards.refund(ctx, key, charge)
	})

	parcel, err = Ready.Await(ctx, "packing", 48*time.Hour)
	if err != nil {
		return parcel, err
	}
	// The parcel cannot leave before it is dispatched, and from here on nothing refunds it.
	err = onceward.PointOfNoReturn(ctx)
	if err != nil {
		return parcel, err
	}
	_, err = onceward.Commit(ctx, job.Partition, "dispatch", func(tx *onceward.Tx) error {
		Dispatched.Publish(tx, parcel)
		return nil
	})
	if err != nil {
		return parcel, err
	}

	parcel, err = Shipped.Await(ctx, "shipping", 7*24*time.Hour)
	if err != nil {
		return parcel, err
	}
	_, err = onceward.Commit(ctx, job.Partition, "close", func(tx *onceward.Tx) error {
		tx.Put("parcel", parcel)
		Fulfilled.Publish(tx, parcel)
		return nil
	})
	return parcel, err
}

func moveStock(ctx context.Context, step, sku string, change int) error {
	_, err := onceward.Commit(ctx, Stock.Partition(sku), step, func(tx *onceward.Tx) error {
		return onceward.Update(tx, "level", func(level *Level) error {
			level.Free += change
			if level.Free < 0 {
				return onceward.Reject(errors.New("out of stock"))
			}
			return nil
		})
	})
	return err
}

// passOn returns a handler that hands an event about a parcel to its order's workflow.
func passOn(signal onceward.Signal[Parcel]) func(context.Context, onceward.Event[Parcel]) error {
	return func(ctx context.Context, e onceward.Event[Parcel]) error {
		order := Orders.Partition(e.Data.OrderID)
		_, err := onceward.Commit(ctx, order, "pass on", func(tx *onceward.Tx) error {
			signal.Send(tx, order, e.Data.OrderID, e.Data)
			return nil
		})
		return err
	}
}
