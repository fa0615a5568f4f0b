package main

import (
	"context"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

// AccountClosed asks for a customer's data to be erased.
const AccountClosed onceward.EventType[Closure] = "customer.closed"

// Closure names the customer who has left.
type Closure struct {
	Customer string `json:"customer"`
	Email    string `json:"email"`
}

func registerErase(app *runtime.App) {
	runtime.OnEvent(app, "CloseAccount", AccountClosed, idempotency.Receipt("one commit"), closeAccount)
}

func closeAccount(ctx context.Context, e onceward.Event[Closure]) error {
	_, err := onceward.Commit(ctx, Customers.Partition(e.Data.Customer), "close", func(tx *onceward.Tx) error {
		Customers.Partition(e.Data.Customer).Erase(tx, e.Data.Email)
		Invoices.Partition(e.Data.Customer).Erase(tx)
		return nil
	})
	return err
}
