// Command app is the app that dev's tests run. It leaves a file in $MARKS for
// each event that it has handled, and fails while the file "block" is there.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

const version = "one"

// Order is both an event's data and a row.
type Order struct {
	Name  string `json:"name"`
	Count int    `json:"count"`
}

const (
	Orders   onceward.Table               = "orders"
	Placed   onceward.EventType[Order]    = "order.placed"
	Stored   onceward.EventType[Order]    = "order.stored"
	Uploaded onceward.EventType[struct{}] = "Microsoft.Storage.BlobCreated"
)

func main() {
	app := runtime.New()
	runtime.OnEvent(app, "Store", Placed, idempotency.Receipt("one commit"), store)
	runtime.OnEvent(app, "Mark", Stored, idempotency.Converges("writes one file"), func(_ context.Context, e onceward.Event[Order]) error {
		return mark(e.Data.Name)
	})
	runtime.OnEvent(app, "Upload", Uploaded, idempotency.Converges("writes one file"), func(_ context.Context, e onceward.Event[struct{}]) error {
		return mark(filepath.Base(e.Subject))
	}, runtime.Subject("/blobServices/", ""))
	runtime.OnEventHub(app, "Meter", "readings", idempotency.Receipt("one commit"), store)
	runtime.OnHTTP(app, "Setting", "GET /api/settings/{name...}", idempotency.Converges("only reads"), func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, version, " ", os.Getenv(r.PathValue("name")))
	})
	app.Main()
}

func store(ctx context.Context, e onceward.Event[Order]) error {
	if _, err := os.Stat(filepath.Join(os.Getenv("MARKS"), "block")); err == nil {
		return errors.New("blocked \x1b[2J")
	}
	_, err := onceward.Commit(ctx, Orders.Partition(e.Data.Name), "store", func(tx *onceward.Tx) error {
		tx.Put("order", e.Data)
		Stored.Publish(tx, e.Data)
		return nil
	})
	return err
}

func mark(name string) error {
	return os.WriteFile(filepath.Join(os.Getenv("MARKS"), name), nil, 0o600)
}
