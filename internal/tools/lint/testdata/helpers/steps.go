package helpers

import (
	"context"
	"os"
	"time"

	"github.com/onceward/onceward"
)

const Bill onceward.Workflow[string, int] = "bill"

// LoadCart is right in a plain handler, and forgets the cart in a workflow.
func LoadCart(ctx context.Context, p onceward.Partition) (cart Cart, err error) {
	_, err = onceward.Commit(ctx, p, "load", func(tx *onceward.Tx) error { return tx.Get("cart", &cart) })
	return cart, err
}

// Fulfil does not show by itself that it is a workflow.
func Fulfil(ctx context.Context, job onceward.Job[Order]) (Cart, error) {
	return LoadCart(ctx, job.Partition)
}

// Do is a Step that has no result.
func Do(ctx context.Context, name string, do func(ctx context.Context) error) error {
	_, err := onceward.Step(ctx, name, func(ctx context.Context, _ string) (struct{}, error) { return struct{}{}, do(ctx) })
	return err
}

func Nothing(context.Context) error { return nil }

func IsWeekend() bool {
	switch time.Now().Weekday() {
	case time.Saturday, time.Sunday:
		return true
	}
	return false
}

func Enabled(feature string) bool { return os.Getenv(feature) == "on" }
