// Postgres is a shop that keeps its orders and stock in its own PostgreSQL tables.
// It runs as a Function app, or with -listen as an ordinary web server:
//
//	export ONCEWARD_STORE=postgres://localhost/shop ONCEWARD_BACKBONE=native
//	psql "$ONCEWARD_STORE" -f schema.sql
//	go run . -listen 127.0.0.1:8080
//	curl -X PUT 127.0.0.1:8080/api/orders/1 -d '{"sku": "tea", "count": 3}'
//	curl 127.0.0.1:8080/api/orders/1
package main

import (
	"context"
	"log"
	"net"
	"os"
	"os/signal"
	"syscall"

	"go.uber.org/zap"

	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
	_ "github.com/onceward/onceward/store/postgres" // lets ONCEWARD_STORE be postgres://
)

const (
	placeRoute = "PUT /api/orders/{id}"
	showRoute  = "GET /api/orders/{id}"
)

func newApp() *runtime.App {
	app := runtime.New()
	runtime.OnHTTP(app, "Place", placeRoute, idempotency.Converges("an order's id is its primary key"), placeHandler(placeInCommit))
	runtime.OnHTTP(app, "Show", showRoute, idempotency.Converges("only reads"), showFunction)
	runtime.OnEvent(app, "Reserve", Placed, idempotency.Receipt("one commit"), reserve)
	runtime.OnJob(app, "Remind", Remind, idempotency.Receipt("finishes in its commit"), remind)
	return app
}

func main() {
	if len(os.Args) != 3 || os.Args[1] != "-listen" {
		newApp().Main()
		return
	}
	zap.ReplaceGlobals(zap.Must(zap.NewProduction())) // what onceward.Slog writes to outside a handler
	listener, err := net.Listen("tcp", os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = serve(ctx, listener)
	stop()
	if err != nil {
		log.Fatal(err)
	}
}
