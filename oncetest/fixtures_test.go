package oncetest_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

const (
	orders   onceward.Table            = "orders"
	stats    onceward.Table            = "stats"
	placed   onceward.EventType[order] = "order.placed"
	accepted onceward.EventType[order] = "order.accepted"
	followUp onceward.JobType[order]   = "order.followup"
)

type order struct {
	ID    string `json:"id"`
	Count int    `json:"count"`
}

type counter struct {
	N int `json:"n"`
}

type orderHandler = func(context.Context, onceward.Event[order]) error

var (
	receipt    = idempotency.Receipt("under test")
	converges  = idempotency.Converges("under test")
	leased     = idempotency.Leased("under test")
	singleShot = idempotency.SingleShot("under test")

	totals = stats.Partition("totals")
)

func appOf(register func(*runtime.App)) func() *runtime.App {
	return func() *runtime.App {
		app := runtime.New()
		register(app)
		return app
	}
}

func onPlaced(declared idempotency.Declaration, handler orderHandler) func() *runtime.App {
	return appOf(func(app *runtime.App) { runtime.OnEvent(app, "Accept", placed, declared, handler) })
}

func onNote(handler func(context.Context) error, options ...runtime.Option) func() *runtime.App {
	return appOf(func(app *runtime.App) {
		runtime.OnQueue(app, "Read", "notes", receipt, func(ctx context.Context, _ string) error { return handler(ctx) }, options...)
	})
}

func onRequest(route string, declared idempotency.Declaration, handler http.HandlerFunc, options ...runtime.Option) func() *runtime.App {
	return appOf(func(app *runtime.App) { runtime.OnHTTP(app, "Order", route, declared, handler, options...) })
}

func oneOrder(_ testing.TB, w *oncetest.World) { oncetest.Send(w, placed, order{ID: "o1", Count: 1}) }

func twoOrders(t testing.TB, w *oncetest.World) {
	oneOrder(t, w)
	oncetest.Send(w, placed, order{ID: "o2", Count: 2})
}

// thenWant ends a scenario with a check of one row of the totals.
func thenWant[T comparable](scenario oncetest.Scenario, key string, row T) oncetest.Scenario {
	return func(t testing.TB, w *oncetest.World) {
		scenario(t, w)
		want(t, key, oncetest.Rows[T](w, totals, key), row)
	}
}

// withNothingHeld keeps a handler that always fails, and so ends alike in every run, from passing as correct.
func withNothingHeld(scenario oncetest.Scenario) oncetest.Scenario {
	return func(t testing.TB, w *oncetest.World) {
		scenario(t, w)
		w.Settle()
		if held := append(w.Quarantined(), w.Stranded()...); len(held) > 0 {
			t.Errorf("work is left for a person: %+v", held)
		}
	}
}

// orZero lets a read of an absent row leave the zero value.
func orZero(err error) error {
	if errors.Is(err, onceward.ErrNotFound) {
		return nil
	}
	return err
}

// commit writes to one partition and leaves the tail.
func commit(ctx context.Context, p onceward.Partition, write func(tx *onceward.Tx) error) error {
	_, err := onceward.Commit(ctx, p, "write", write)
	return err
}

// put is a commit that writes one row.
func put(ctx context.Context, p onceward.Partition, name, key string, row any) error {
	_, err := onceward.Commit(ctx, p, name, func(tx *onceward.Tx) error {
		tx.Put(key, row)
		return nil
	})
	return err
}

func save(ctx context.Context, partition string, o order) (onceward.Tail, error) {
	return onceward.Commit(ctx, orders.Partition(partition), "save", func(tx *onceward.Tx) error {
		tx.Put("order", o)
		return nil
	})
}

func add(tx *onceward.Tx, key string) (int, error) {
	var c counter
	if err := orZero(tx.Get(key, &c)); err != nil {
		return 0, err
	}
	c.N++
	tx.Put(key, c)
	return c.N, nil
}

func count(ctx context.Context, key string) error {
	_, _, err := onceward.CommitResult(ctx, totals, "count", func(tx *onceward.Tx) (int, error) { return add(tx, key) })
	return err
}

// callAPI sends a request to the fake at api.test, under an Idempotency-Key unless that is "". It returns the answer's body.
func callAPI(ctx context.Context, method, key, body string) (string, error) {
	r, _ := http.NewRequestWithContext(ctx, method, "https://api.test/", strings.NewReader(body))
	if key != "" {
		r.Header.Set("Idempotency-Key", key)
	}
	response, err := oncetest.Client().Do(r)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	return string(answer), err
}

func email(ctx context.Context, o order) error { return oncetest.Effect(ctx, "email", o) }

func emailOnce(ctx context.Context, o order) error {
	_, err := onceward.Once(ctx, "email", func(ctx context.Context, _ string) (bool, error) {
		err := email(ctx, o)
		if errors.Is(err, oncetest.ErrUnreachable) {
			return false, onceward.NotHappened(err)
		}
		return true, err
	})
	return err
}
