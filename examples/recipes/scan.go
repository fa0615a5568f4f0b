package main

import (
	"context"
	"net/http"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

// Accounts has a partition for each account.
const Accounts onceward.Table = "accounts"

// Balance is an account's row "balance".
type Balance struct {
	Cents int `json:"cents"`
}

// BalancePage is one page of all accounts' balances.
type BalancePage struct {
	Cents map[string]int `json:"cents"` // by account
	Next  string         `json:"next"`  // empty once a page has no rows
}

func registerScan(app *runtime.App) {
	runtime.OnHTTP(app, "Balances", "GET /api/balances", idempotency.Converges("it only reads"), func(w http.ResponseWriter, r *http.Request) {
		page, err := balances(r.Context(), r.FormValue("after"))
		answer(w, r, page, err)
	})
}

func balances(ctx context.Context, after string) (BalancePage, error) {
	page := BalancePage{Cents: map[string]int{}}
	var balance Balance
	for at, err := range Accounts.Scan(ctx, onceward.TableRange{Prefix: "balance", After: after, Limit: 100}, &balance) {
		if err != nil {
			return page, err
		}
		page.Cents[at.Partition.Key] = balance.Cents
		page.Next = at.Cursor
	}
	return page, nil
}
