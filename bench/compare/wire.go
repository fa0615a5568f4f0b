package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/data/aztables"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/tools/local/azurite"
	"github.com/onceward/onceward/internal/tools/local/harness"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store/tables"
)

// onTheWire's size is how often each piece of work is done, one after another.
var onTheWire = comparison{
	name: "wire", title: "Table requests on Azurite, at low traffic", full: 16, quick: 8,
	targets: wireTargets(),
	prepare: func(ctx context.Context, s *stage) ([]contender, error) {
		err := azurite.Install(ctx, s.progress)
		if err != nil {
			return nil, err
		}
		server, err := azurite.Start(ctx, azurite.Options{})
		if err != nil {
			return nil, err
		}
		s.closers.Add(server.Stop)
		w := new(wireCounter)
		client, err := aztables.NewServiceClientFromConnectionString(server.ConnectionString(), &aztables.ClientOptions{ClientOptions: azcore.ClientOptions{Transport: w}})
		w.rows = tables.New(client)
		return []contender{{name: "Onceward", run: func(ctx context.Context) (got figures, err error) {
			got = figures{}
			for _, work := range wireWork {
				got[work.metric()], err = w.count(ctx, work, s.size*work.runs)
				if err != nil {
					return nil, fmt.Errorf("%s: %w", work.name, err)
				}
			}
			return got, nil
		}}}, err
	},
}

// pieceOfWork is an app whose every order leads to one call of done.
type pieceOfWork struct {
	name string
	most float64 // requests. The fraction is for the reads of who is paused, and for expiry notes
	runs int     // how many times the row's size
	app  func(done func(reservation)) *runtime.App
}

var wireWork = []pieceOfWork{
	{"a new row", 1.3, 1, committing(chore{})},
	{"an update", 1.3, 1, committing(chore{updates: true, often: true})},
	{"a commit that publishes", 4.3, 1, committing(chore{publishes: true})},
	{"the README's handler, in one partition", 2.67, 6, committing(chore{publishes: true, updates: true, often: true})},
	{"a Once", 4.3, 1, calling},
	{"a job due at once", 6.3, 1, scheduling(0)},
	{"a job due later", 8.3, 1, scheduling(50 * time.Millisecond)},
	{"a workflow of ten steps", 15.3, 1, func(done func(reservation)) *runtime.App { return workflowApp(plainSteps, nil, done) }},
}

func (p pieceOfWork) metric() metric { return metric{p.name, "%.2f", false} }

func wireTargets() (targets []target) {
	for _, work := range wireWork {
		targets = append(targets, target{metric: work.metric(), atMost: work.most})
	}
	return targets
}

func committing(c chore) func(func(reservation)) *runtime.App {
	return func(done func(reservation)) *runtime.App {
		return handling(func(ctx context.Context, e onceward.Event[order]) error {
			defer done(e.Data.reservation())
			return c.reserve(c.write)(ctx, e)
		}, inBatches)
	}
}

func calling(done func(reservation)) *runtime.App {
	return handling(func(ctx context.Context, e onceward.Event[order]) error {
		_, err := onceward.Once(ctx, "call", func(context.Context, string) (bool, error) {
			done(e.Data.reservation())
			return true, nil
		})
		return err
	}, inBatches)
}

func scheduling(wait time.Duration) func(func(reservation)) *runtime.App {
	const remind onceward.JobType[reservation] = "shop.remind"
	return func(done func(reservation)) *runtime.App {
		app := handling(chore{}.reserve(func(_ context.Context, tx *onceward.Tx, r reservation) error {
			remind.Schedule(tx, time.Now().Add(wait), r)
			return nil
		}), inBatches)
		runtime.OnJob(app, "Remind", remind, idempotency.Leased("it stores nothing"), func(_ context.Context, job onceward.Job[reservation]) error {
			done(job.Data)
			return nil
		})
		return app
	}
}

// wireCounter is the table client's transport, and counts what leaves it.
type wireCounter struct {
	rows     *tables.Store
	requests atomic.Int64
	apps     int
}

func (w *wireCounter) Do(r *http.Request) (*http.Response, error) {
	w.requests.Add(1)
	return http.DefaultTransport.RoundTrip(r)
}

// count returns the mean requests of n orders, from the first's delivery until the instance has
// closed. Each waits until the last has been cleared up, so that they share as little as they can.
func (w *wireCounter) count(ctx context.Context, work pieceOfWork, n int) (float64, error) {
	const quiet = 150 * time.Millisecond
	w.apps++
	// The numbers are new to the store, and equal for chore.partition.
	number, done := func(i int) int { return (w.apps*1000 + i) * deliveriesAtOnce }, newLedger("orders", n+1)
	app := work.app(func(r reservation) { done.mark((r.Order - number(0)) / deliveriesAtOnce) })
	in, err := start(app, &services.Services{Store: w.rows, Table: fmt.Sprint("app", w.apps), Native: true})
	if err != nil {
		return 0, err
	}
	for i := 0; i <= n && err == nil; i++ {
		if i == 1 { // the first has started the instance and made the tables
			w.requests.Store(0)
		}
		err = in.invoke(ctx, function, batchInvocation([]gridEvent[order]{orderEvent(number(i))}))
		if err == nil {
			err = harness.Until(ctx, roundTrip, func() (bool, error) { return int(done.total.Load()) > i, nil })
		}
		time.Sleep(quiet)
	}
	err = errors.Join(err, in.Close(ctx), done.check())
	return float64(w.requests.Load()) / float64(n), err
}
