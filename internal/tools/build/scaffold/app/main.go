// This app keeps each account's balance, and counts a deposit once however often it is delivered.
package main

import (
	"context"
	"errors"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

// The app's table and events.
const (
	Accounts  onceward.Table              = "accounts"
	Deposited onceward.EventType[Deposit] = "bank.deposited"
	Credited  onceward.EventType[Deposit] = "bank.credited"
)

// Deposit is money paid in to an account.
type Deposit struct {
	Account string `json:"account"`
	Cents   int64  `json:"cents"`
}

// Validate runs before the handler. An event that fails it is quarantined, not retried.
func (d Deposit) Validate() error {
	if d.Account == "" || len(d.Account) > 64 || d.Cents < 1 || d.Cents > 1e9 {
		return errors.New("a deposit needs an account of up to 64 bytes, and from 1 to 1000000000 cents")
	}
	return nil
}

// Balance is an account's row.
type Balance struct {
	Cents int64 `json:"cents"`
}

func main() { newApp().Main() }

func newApp() *runtime.App {
	app := runtime.New()
	runtime.OnEvent(app, "Credit", Deposited, idempotency.Receipt("its one effect is a commit"), credit)
	return app
}

func credit(ctx context.Context, e onceward.Event[Deposit]) error {
	cents, tail, err := onceward.CommitResult(ctx, Accounts.Partition(e.Data.Account), "credit", func(tx *onceward.Tx) (cents int64, err error) {
		err = onceward.Update(tx, "balance", func(balance *Balance) error {
			balance.Cents += e.Data.Cents
			cents = balance.Cents
			Credited.Publish(tx, e.Data) // stored with the row, so never lost
			return nil
		})
		return cents, err
	})
	if err != nil {
		return err // Event Grid delivers it again
	}
	tail.Do("log the balance", "one log line is missing", func(ctx context.Context) error {
		onceward.Slog(ctx).Info("credited", "account", e.Data.Account, "balance", cents)
		return nil
	})
	return nil
}
