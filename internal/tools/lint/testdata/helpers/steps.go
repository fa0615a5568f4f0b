package helpers

import (
	"context"
	"errors"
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

var ErrDeclined = errors.New("declined")

func ChargeCard(_ context.Context, key, card string) (string, error) { return card + key, nil }

func Invoice(_ context.Context, key string) (string, error) { return key, nil }

// PayWith is a Step that uses its key.
func PayWith(ctx context.Context, card string) error {
	_, err := onceward.Step(ctx, "pay with "+card, func(ctx context.Context, key string) (string, error) { return ChargeCard(ctx, key, card) })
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
