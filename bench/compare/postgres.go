package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/testkit/pgserver"
	"github.com/onceward/onceward/internal/tools/local/harness"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store/postgres"
)

// The size of these two is the events in a run.
var (
	onPostgres = comparison{
		name: "postgres", title: "Event in, row, event out, on PostgreSQL", full: 4000, quick: 500,
		targets: []target{{metric: throughput, times: 2}},
		prepare: pipelines(0, oncewardRows, riverJobs, dbosWorkflows),
	}
	withSQL = comparison{
		name: "postgres-sql", title: "The same, with the row written by tx.SQL", full: 4000, quick: 500,
		targets: []target{{metric: throughput, times: 2}},
		prepare: pipelines(0, oncewardSQL, riverJobs),
	}
)

// pipelines compares systems on one server. After its throughput, each handles lone orders, for their latency.
func pipelines(lone int, systems ...pipeline) func(context.Context, *stage) ([]contender, error) {
	return func(ctx context.Context, s *stage) (contenders []contender, err error) {
		server, err := pgserver.Start(ctx, pgserver.Options{Durable: true, Settings: []string{"synchronous_commit = on", "shared_buffers = 512MB"}})
		if err != nil {
			return nil, err
		}
		s.closers.Add(server.Stop)
		for _, system := range systems {
			db := &database{pipeline: system, size: s.size, lone: lone}
			err := db.create(ctx, s, server)
			if err != nil {
				return nil, err
			}
			contenders = append(contenders, contender{name: system.name, run: db.run})
		}
		return contenders, nil
	}
}

const (
	eventsPerBatch = 250
	batchesAtOnce  = 4
	poolSize       = "&pool_max_conns=20"

	createTable = `CREATE TABLE reservations (id text PRIMARY KEY, order_number bigint NOT NULL, customer text NOT NULL, items int NOT NULL)`
	insertSQL   = `INSERT INTO reservations VALUES ($1, $2, $3, $4)`
	selectSQL   = `SELECT order_number FROM reservations`
)

// A pipeline takes orders in, writes a row for each, and sends an event on to a subscriber.
type pipeline struct {
	name string
	// start migrates the database if it must, and starts the workers.
	start func(ctx context.Context, url string, subscriber func(reservation)) (running, error)
	// written is a query for the order of each row, and unsettled for whether any bookkeeping remains.
	written, unsettled string
}

type running struct {
	// prepare puts a batch in the form that the pipeline takes. Calling the result hands it over.
	prepare func(batch []gridEvent[order]) func(context.Context) error
	stop    func(context.Context) error
}

// database is one pipeline's own. Its tables grow from round to round, as they would in use.
type database struct {
	pipeline
	url   string
	admin *pgx.Conn
	size  int
	lone  int
	sent  int
}

func (db *database) create(ctx context.Context, s *stage, server *pgserver.Server) (err error) {
	db.url, err = server.CreateDatabase(ctx)
	if err != nil {
		return err
	}
	db.admin, err = pgx.Connect(ctx, db.url)
	if err != nil {
		return err
	}
	s.closers.AddFunc(func() { _ = db.admin.Close(ctx) })
	_, err = db.admin.Exec(ctx, createTable)
	return err
}

// run has the workers up only for its own turn, so that their polling costs no one else.
func (db *database) run(ctx context.Context) (_ figures, err error) {
	warmUp := db.size / 5
	first := db.sent
	db.sent += warmUp + db.size + db.lone
	received := newLedger("events", warmUp+db.size+db.lone)
	var lastHeard atomic.Pointer[time.Time]
	workers, err := db.start(ctx, db.url+poolSize, func(r reservation) {
		lastHeard.Store(new(time.Now()))
		received.mark(r.Order - first)
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, workers.stop(ctx), received.check(), db.checkRows(ctx)) }()

	var began time.Time
	// pass sends orders from..to of this run, and waits until nothing is left to do for them.
	pass := func(from, to int) (time.Duration, error) {
		var events []gridEvent[order]
		for i := from; i < to; i++ {
			events = append(events, orderEvent(first+i))
		}
		var batches []func(context.Context) error
		for batch := range slices.Chunk(events, eventsPerBatch) {
			batches = append(batches, workers.prepare(batch))
		}
		began = time.Now()
		err := harness.InParallel(ctx, len(batches), batchesAtOnce, func(ctx context.Context, i int) error { return batches[i](ctx) })
		if err != nil {
			return 0, err
		}
		err = harness.Until(ctx, 5*time.Millisecond, func() (bool, error) {
			if int(received.total.Load()) < to {
				return false, nil
			}
			var unsettled bool
			err := db.admin.QueryRow(ctx, db.unsettled).Scan(&unsettled)
			return !unsettled, err
		})
		return time.Since(began), err
	}
	_, err = pass(0, warmUp)
	if err != nil {
		return nil, err
	}
	took, err := pass(warmUp, warmUp+db.size)
	if err != nil {
		return nil, err
	}
	got := figures{throughput: float64(db.size) / took.Seconds()}
	latencies := []float64(nil)
	for i := warmUp + db.size; len(latencies) < db.lone; i++ {
		_, err := pass(i, i+1)
		if err != nil {
			return nil, err
		}
		latencies = append(latencies, milliseconds(lastHeard.Load().Sub(began)))
		got[latency] = median(slices.Sorted(slices.Values(latencies)))
	}
	_, err = pass(0, min(warmUp, 10)) // duplicates, which must change nothing
	return got, err
}

// checkRows also tidies up, so that autovacuum does not during another's turn.
func (db *database) checkRows(ctx context.Context) error {
	written := newLedger("rows", db.sent)
	order := 0
	rows, _ := db.admin.Query(ctx, db.written) // ForEachRow reports the error
	_, err := pgx.ForEachRow(rows, []any{&order}, func() error { written.mark(order); return nil })
	if err != nil {
		return fmt.Errorf("count the rows: %w", err)
	}
	_, err = db.admin.Exec(ctx, "VACUUM ANALYZE")
	return errors.Join(err, written.check())
}

const oncewardUnsettled = `SELECT EXISTS (SELECT FROM onceward_rows WHERE partition_key LIKE 'outbox-%' AND table_name = 'onceward')`

var (
	oncewardRows = pipeline{
		name: "Onceward", unsettled: oncewardUnsettled,
		written: `SELECT (columns->>'order')::bigint FROM onceward_rows WHERE row_key LIKE 'row-%'`,
		start:   startOnceward(chore{publishes: true}.write),
	}
	oncewardSQL = pipeline{
		name: "Onceward", unsettled: oncewardUnsettled, written: selectSQL,
		start: startOnceward(func(ctx context.Context, tx *onceward.Tx, r reservation) error {
			db, err := tx.SQL()
			if err != nil {
				return err
			}
			_, err = db.ExecContext(ctx, insertSQL, newRowKey(), r.Order, r.Customer, r.Items)
			reserved.Publish(tx, r)
			return err
		}),
	}
)

func startOnceward(write func(context.Context, *onceward.Tx, reservation) error) func(context.Context, string, func(reservation)) (running, error) {
	return func(_ context.Context, url string, subscriber func(reservation)) (running, error) {
		app := handling(chore{}.reserve(write), inBatches)
		runtime.OnEvent(app, "Subscriber", reserved, idempotency.Converges("it stores nothing"), func(_ context.Context, e onceward.Event[reservation]) error {
			subscriber(e.Data)
			return nil
		})
		return startOnPostgres(app, url)
	}
}

func startOnPostgres(app *runtime.App, url string) (running, error) {
	rows, err := postgres.Open(url)
	if err != nil {
		return running{}, err
	}
	in, err := start(app, &services.Services{Store: rows, Native: true})
	return running{
		prepare: func(batch []gridEvent[order]) func(context.Context) error {
			body := batchInvocation(batch)
			return func(ctx context.Context) error { return in.invoke(ctx, function, body) }
		},
		stop: func(ctx context.Context) error { return errors.Join(in.Close(ctx), rows.Close()) },
	}, err
}
