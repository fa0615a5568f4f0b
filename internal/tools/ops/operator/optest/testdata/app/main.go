// Command app is the app that the operator's tests break and mend. A function
// misbehaves while $SWITCHES holds a file named after it and the way it fails.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
	_ "github.com/onceward/onceward/store/postgres"
)

// Order is every event's data.
type Order struct {
	Order string `json:"order"`
}

// Tally counts how often a function's effect was applied to an order.
type Tally struct {
	Count int
	Note  string
}

const (
	Tallies   onceward.Table            = "tallies"
	Placed    onceward.EventType[Order] = "order.placed"
	Confirmed onceward.EventType[Order] = "order.confirmed"
	Shipped   onceward.EventType[Order] = "order.shipped"
	Closed    onceward.EventType[Order] = "order.closed"
	Abandoned onceward.EventType[Order] = "cart.abandoned"
	Returned  onceward.EventType[Order] = "order.returned"
	Remind    onceward.JobType[Order]   = "cart.remind"
)

func main() {
	app := runtime.New()
	runtime.OnEvent(app, "ReserveStock", Placed, idempotency.Receipt("its only effect is one commit"), counts("ReserveStock"),
		runtime.MaxAttempts(100)) // however slow a test is to mend it
	runtime.OnEvent(app, "ChargeCard", Confirmed, idempotency.Receipt("the charge is a Once, and the rest a commit"), charge)
	runtime.OnEvent(app, "SendTracking", Shipped, idempotency.Leased("a second e-mail is better than none"), counts("SendTracking"), runtime.MaxAttempts(2))
	runtime.OnEvent(app, "ExportLedger", Closed, idempotency.Unsafe("appends a line on every run"), counts("ExportLedger"))
	runtime.OnEvent(app, "PlanReminder", Abandoned, idempotency.Receipt("schedules inside its commit"), plan)
	runtime.OnJob(app, "SendReminder", Remind, idempotency.Leased("finishes in its commit"), func(context.Context, onceward.Job[Order]) error { return nil })
	runtime.OnEvent(app, "RefundCard", Returned, idempotency.Receipt("the refund is a Once, and the rest a commit"), refund)
	runtime.OnHTTP(app, "GetOrder", "GET /api/orders/{id}", idempotency.Converges("only reads"), http.NotFound)
	registerLoans(app)
	app.Main()
}

func switched(function, way string) bool {
	_, err := os.Stat(filepath.Join(os.Getenv("SWITCHES"), function+"."+way))
	return err == nil
}

func counts(function string) func(context.Context, onceward.Event[Order]) error {
	return func(ctx context.Context, e onceward.Event[Order]) error {
		switch {
		case switched(function, "fails"):
			return fmt.Errorf("post order %s: connection refused", e.Data.Order)
		case switched(function, "rejects"):
			return onceward.Reject(fmt.Errorf("order %s has no known warehouse", e.Data.Order))
		}
		return count(ctx, function, e.Data.Order, "")
	}
}

func count(ctx context.Context, function, order, note string) error {
	tail, err := onceward.Commit(ctx, Tallies.Partition(order), "count", func(tx *onceward.Tx) error {
		var tally Tally
		if err := tx.Get(function, &tally); err != nil && !errors.Is(err, onceward.ErrNotFound) {
			return err
		}
		tx.Put(function, Tally{tally.Count + 1, note})
		return nil
	})
	if err != nil {
		return err
	}
	tail.Do("chart the sale", "the chart misses one order", func(context.Context) error {
		if switched(function, "loses-tail") {
			return errors.New("the chart is down")
		}
		return nil
	})
	return nil
}

func charge(ctx context.Context, e onceward.Event[Order]) error {
	id, err := onceward.Once(ctx, "charge", func(context.Context, string) (string, error) {
		if switched("ChargeCard", "fails") {
			return "", errors.New("the payment provider did not answer in time")
		}
		return "ch_live", nil
	})
	if err != nil {
		return err
	}
	return count(ctx, "ChargeCard", e.Data.Order, id)
}

// Refund is the provider's answer.
type Refund struct {
	ID    string `json:"refundId"`
	Cents int    `json:"cents"`
}

func refund(ctx context.Context, e onceward.Event[Order]) error {
	made, err := onceward.Once(ctx, "refund", func(context.Context, string) (Refund, error) {
		return Refund{}, errors.New("the payment provider did not answer in time")
	})
	if err != nil {
		return err
	}
	return count(ctx, "RefundCard", e.Data.Order, made.ID)
}

func plan(ctx context.Context, e onceward.Event[Order]) error {
	_, err := onceward.Commit(ctx, Tallies.Partition(e.Data.Order), "plan", func(tx *onceward.Tx) error {
		Remind.Schedule(tx, time.Now().Add(24*time.Hour), e.Data)
		return nil
	})
	return err
}
