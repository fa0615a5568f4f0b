package onceward_test

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

type Checkout struct{ Card string }

// A cart collects items until its owner checks out.
func ExampleAwaitFirst() {
	const Cart onceward.Workflow[string, []string] = "shop.cart"
	const ItemAdded onceward.Signal[string] = "item added"
	const CheckedOut onceward.Signal[Checkout] = "checked out"

	runtime.OnWorkflow(runtime.New(), "Cart", Cart, func(ctx context.Context, _ onceward.Job[string]) ([]string, error) {
		var items []string
		for turn := 0; ; turn++ {
			var item *string
			var checkout *Checkout
			err := onceward.AwaitFirst(ctx, fmt.Sprint("turn ", turn), time.Hour, ItemAdded.Into(&item), CheckedOut.Into(&checkout))
			switch {
			case err != nil:
				return nil, err
			case checkout != nil:
				return items, nil
			}
			items = append(items, *item)
		}
	})
}

// A timer reports the orders that were placed over an hour ago, and are not getting on.
func ExampleWorkflow_List() {
	const Fulfil onceward.Workflow[string, string] = "shop.fulfil"
	const Orders onceward.Table = "orders"

	runtime.OnTimer(runtime.New(), "Report", "0 0 * * * *", idempotency.Converges("it only reads"), func(ctx context.Context) error {
		stuck, err := Fulfil.List(ctx, Orders, onceward.WorkflowFilter{
			States: []onceward.WorkflowState{onceward.WorkflowRetrying, onceward.WorkflowHeld},
			Until:  time.Now().Add(-time.Hour),
			Limit:  100,
		})
		for _, order := range stuck {
			fmt.Println(order.Key, order.State, order.Reason)
		}
		return err
	})
}
