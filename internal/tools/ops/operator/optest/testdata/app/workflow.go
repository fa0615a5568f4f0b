package main

import (
	"context"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

const (
	Lent     onceward.EventType[Order]       = "book.lent"
	Loan     onceward.Workflow[Order, Order] = "book.loan"
	HandedIn onceward.Signal[Order]          = "handed in"
)

func registerLoans(app *runtime.App) {
	runtime.OnEvent(app, "Lend", Lent, idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[Order]) error {
		_, err := onceward.Commit(ctx, Tallies.Partition(e.Data.Order), "lend", func(tx *onceward.Tx) error {
			Loan.Start(tx, "loan", e.Data)
			return nil
		})
		return err
	})
	runtime.OnWorkflow(app, "Loan", Loan, func(ctx context.Context, job onceward.Job[Order]) (Order, error) {
		if _, err := onceward.Step(ctx, "take <deposit>", func(context.Context, string) (int, error) { return 1250, nil }); err != nil {
			return Order{}, err
		}
		onceward.Undo(ctx, "give it back", func(ctx context.Context, _ string) error { return count(ctx, "Loan", job.Data.Order, "") })
		return HandedIn.Await(ctx, "the book", 100_000*time.Hour)
	})
}
