// Payments takes the money for each order, at most once, and tells the rest of the system how it went.
//
// Set PAYMENTS_API_URL and PAYMENTS_API_KEY to the card provider's address and key.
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

// The app's table and events.
const (
	Payments  onceward.Table              = "payments"
	Requested onceward.EventType[Request] = "payments.requested"
	Captured  onceward.EventType[Payment] = "payments.captured"
	Declined  onceward.EventType[Payment] = "payments.declined"
)

// Request asks for an order to be paid.
type Request struct {
	OrderID  string `json:"orderId"`
	Card     string `json:"card"` // the provider's token, never a card number
	Cents    int64  `json:"cents"`
	Currency string `json:"currency"`
}

// Validate has a bad request quarantined before anything is charged.
func (r Request) Validate() error {
	switch {
	case r.OrderID == "" || len(r.OrderID) > 64:
		return errors.New("orderId must be 1 to 64 bytes")
	case r.Card == "":
		return errors.New("card is missing")
	case r.Cents <= 0:
		return errors.New("cents must be above zero")
	case len(r.Currency) != 3:
		return errors.New("currency must be a code of three letters")
	}
	return nil
}

// Payment is the provider's answer for an order.
type Payment struct {
	OrderID  string `json:"orderId"`
	Cents    int64  `json:"cents"`
	Currency string `json:"currency"`
	ChargeID string `json:"chargeId,omitempty"`
	Declined string `json:"declined,omitempty"` // why, if it was
}

func main() {
	newApp(provider{url: os.Getenv("PAYMENTS_API_URL"), key: os.Getenv("PAYMENTS_API_KEY"), client: http.DefaultClient}).Main()
}

func newApp(cards provider) *runtime.App {
	app := runtime.New()
	runtime.OnEvent(app, "Pay", Requested, idempotency.Receipt("the charge is in Once, between two commits"), pay(cards))
	return app
}

// pay charges one request's card. An order can have several requests: a customer may
// click twice, or try another card. They take turns, until one of them has paid.
func pay(cards provider) func(context.Context, onceward.Event[Request]) error {
	return func(ctx context.Context, e onceward.Event[Request]) error {
		order := Payments.Partition(e.Data.OrderID)
		unpaid, _, err := onceward.CommitResult(ctx, order, "take turn", func(tx *onceward.Tx) (bool, error) {
			return takeTurn(tx, e)
		})
		if err != nil || !unpaid {
			return err
		}
		payment, err := onceward.Once(ctx, "charge", func(ctx context.Context, key string) (Payment, error) {
			return cards.charge(ctx, key, e.Data)
		})
		if err != nil {
			return err // the turn stays taken, because this card may have been charged, or may yet be
		}
		if payment.OrderID == "" { // resolved by a person, who need give only the charge's id
			payment.OrderID = e.Data.OrderID
			payment.Cents = e.Data.Cents
			payment.Currency = e.Data.Currency
		}
		// If this fails, the redelivery gets the same payment from Once, and charges nothing.
		_, err = onceward.Commit(ctx, order, "record", func(tx *onceward.Tx) error {
			tx.Delete("turn")
			tx.Put("payment", payment)
			if payment.Declined != "" {
				Declined.Publish(tx, payment)
			} else {
				Captured.Publish(tx, payment)
			}
			return nil
		})
		return err
	}
}

// turn names the request that is being charged for an order.
type turn struct {
	EventID string `json:"eventId"`
}

// takeTurn reports whether the order is still to be paid. If it is, no other
// request is charged until this one's answer has been recorded.
func takeTurn(tx *onceward.Tx, e onceward.Event[Request]) (unpaid bool, _ error) {
	var last Payment
	err := tx.Get("payment", &last)
	switch {
	case errors.Is(err, onceward.ErrNotFound), err == nil && last.Declined != "":
	case err != nil:
		return false, err
	case last.Cents != e.Data.Cents || last.Currency != e.Data.Currency:
		return false, onceward.Reject(errors.New("the order has been paid, with another amount"))
	default:
		return false, nil
	}
	err = tx.Get("turn", &turn{})
	switch {
	case err == nil:
		return false, onceward.Snooze(time.Minute)
	case !errors.Is(err, onceward.ErrNotFound):
		return false, err
	}
	tx.Put("turn", turn{e.ID})
	return true, nil
}
