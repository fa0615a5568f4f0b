package main

import (
	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
)

// Invoices has a partition for each customer.
const Invoices onceward.Table = "invoices"

// Invoice is a row whose key starts with "invoice-". The earliest have no currency, and hold whole euros.
type Invoice struct {
	Amount   int    `json:"amount"`
	Currency string `json:"currency"`
}

func registerBackfill(app *runtime.App) {
	runtime.OnBackfill(app, "ToCents", Invoices, "invoice-", func(_ *onceward.Tx, _ onceward.Place, invoice *Invoice) error {
		if invoice.Currency == "" {
			invoice.Currency = "EUR"
			invoice.Amount *= 100
		}
		return nil
	})
}
