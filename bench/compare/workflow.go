package main

import (
	"context"
	"errors"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/tools/local/harness"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store/memory"
)

const (
	fulfilment onceward.Workflow[order, bool] = "shop.order.fulfil"

	plainSteps = 9 // and one that writes a row
)

var (
	// The size of workflows is those in a run.
	workflows = comparison{
		name: "workflow", title: "A workflow of ten steps, on PostgreSQL", full: 1000, quick: 250,
		targets: []target{{metric: throughput, times: 2}, {metric: latency, times: 1}}, // The second is a guard, near the cost of its commits.
		prepare: pipelines(21,
			pipeline{
				name: "Onceward", written: oncewardRows.written,
				unsettled: `SELECT EXISTS (SELECT FROM onceward_rows WHERE table_name = 'onceward' AND (partition_key LIKE 'outbox-%' OR partition_key LIKE 'jobs-%'))`,
				start: func(_ context.Context, url string, subscriber func(reservation)) (running, error) {
					return startOnPostgres(workflowApp(plainSteps, nil, subscriber), url)
				},
			},
			pipeline{name: "DBOS", start: startDBOS(plainSteps), written: selectSQL, unsettled: dbosWorkflows.unsettled}),
	}
	workflowRequests = comparison{
		name: "workflow-requests", title: "The same on the Tables model, one at a time", full: 10, quick: 3,
		targets: []target{{metric: perStep, atMost: 1.6}}, // a guard: ten steps take 15 requests, and the instance adds a few
		prepare: alone(func(ctx context.Context, size int) (figures, error) {
			requests, err := countRequests(ctx, size, plainSteps, false)
			return figures{perStep: requests / (plainSteps + 1)}, err
		}),
	}
	resuming = comparison{
		name: "workflow-resume", title: "Resuming after 1,000 steps, against 10", full: 1, quick: 1,
		targets: []target{{metric: extraRequests, atMost: 1}}, // a second page
		prepare: alone(func(ctx context.Context, size int) (figures, error) {
			few, err := countRequests(ctx, size, 10, true)
			many, manyErr := countRequests(ctx, size, 1000, true)
			return figures{requests: many, extraRequests: many - few}, errors.Join(err, manyErr)
		}),
	}
)

// alone is for a row that has a bound and no rival.
func alone(run func(ctx context.Context, size int) (figures, error)) func(context.Context, *stage) ([]contender, error) {
	return func(_ context.Context, s *stage) ([]contender, error) {
		return []contender{{name: "Onceward", run: func(ctx context.Context) (figures, error) { return run(ctx, s.size) }}}, nil
	}
}

// workflowApp starts a workflow for each order. It takes the plain steps, then between if that is set, and then writes a row.
func workflowApp(steps int, between func(context.Context) error, done func(reservation)) *runtime.App {
	app := handling(func(ctx context.Context, e onceward.Event[order]) error {
		_, err := onceward.Commit(ctx, reservations.Partition(strconv.Itoa(e.Data.Number)), "start", func(tx *onceward.Tx) error {
			fulfilment.Start(tx, e.ID, e.Data)
			return nil
		})
		return err
	}, inBatches)
	runtime.OnWorkflow(app, "Fulfil", fulfilment, func(ctx context.Context, job onceward.Job[order]) (bool, error) {
		for i := range steps {
			_, err := onceward.Step(ctx, strconv.Itoa(i), func(context.Context, string) (int, error) { return i, nil })
			if err != nil {
				return false, err
			}
		}
		if between != nil {
			err := between(ctx)
			if err != nil {
				return false, err
			}
		}
		_, err := onceward.Commit(ctx, job.Partition, "reserve", func(tx *onceward.Tx) error {
			tx.Put(newRowKey(), job.Data.reservation())
			return nil
		})
		if err == nil {
			done(job.Data.reservation())
		}
		return true, err
	}, runtime.Timeout(time.Minute))
	return app
}

// countRequests runs n workflows, each on an instance that is otherwise quiet, and returns
// the mean of their requests. With a sleep before the last step, it counts only from there.
func countRequests(ctx context.Context, n, steps int, sleeps bool) (mean float64, err error) {
	const quiet = 300 * time.Millisecond // for the clean-up that follows
	rows := remoteStore{new(network), memory.New()}
	done := newLedger("workflows", n+1)
	var from atomic.Int64
	var between func(context.Context) error
	if sleeps {
		rows.instant = true
		between = func(ctx context.Context) error {
			err := onceward.Sleep(ctx, "rest", 2*quiet)
			if err != nil {
				time.AfterFunc(quiet, func() { from.Store(rows.requests.Load()) })
			}
			return err
		}
	}
	in, err := start(workflowApp(steps, between, func(r reservation) { done.mark(r.Order) }), &services.Services{Store: rows, Native: true})
	if err != nil {
		return 0, err
	}
	defer func() { err = errors.Join(err, in.Close(ctx), done.check()) }()
	for i := range n + 1 {
		from.Store(rows.requests.Load())
		err := in.invoke(ctx, function, batchInvocation([]gridEvent[order]{orderEvent(i)}))
		if err != nil {
			return 0, err
		}
		err = harness.Until(ctx, roundTrip, func() (bool, error) { return int(done.total.Load()) > i, nil })
		if err != nil {
			return 0, err
		}
		time.Sleep(quiet)
		if i > 0 { // the first also starts the instance
			mean += float64(rows.requests.Load()-from.Load()) / float64(n)
		}
	}
	return mean, nil
}
