package main

import (
	"context"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

var riverJobs = pipeline{
	name: "River", start: startRiver, written: selectSQL,
	unsettled: `SELECT EXISTS (SELECT FROM river_job WHERE state IN ('available', 'running', 'retryable'))`,
}

// warnings is the rivals' logger. Like Onceward's, it says nothing of work that goes well.
var warnings = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

type reserveArgs struct {
	EventID string `json:"eventId" river:"unique"`
	Order   order  `json:"order"`
}

func (reserveArgs) Kind() string { return string(placed) }

func (reserveArgs) InsertOpts() river.InsertOpts {
	return river.InsertOpts{UniqueOpts: river.UniqueOpts{ByArgs: true}}
}

type reservedArgs struct{ reservation }

func (reservedArgs) Kind() string { return string(reserved) }

func startRiver(ctx context.Context, url string, subscriber func(reservation)) (running, error) {
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return running{}, err
	}
	driver := riverpgxv5.New(pool)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: warnings})
	if err != nil {
		return running{}, err
	}
	_, err = migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
	if err != nil {
		return running{}, err
	}

	workers := river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[reserveArgs]) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			r := job.Args.Order.reservation()
			_, err := tx.Exec(ctx, insertSQL, newRowKey(), r.Order, r.Customer, r.Items)
			if err != nil {
				return err
			}
			_, err = river.ClientFromContext[pgx.Tx](ctx).InsertTx(ctx, tx, reservedArgs{r}, nil)
			if err != nil {
				return err
			}
			_, err = river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
			return err
		})
	}))
	river.AddWorker(workers, river.WorkFunc(func(_ context.Context, job *river.Job[reservedArgs]) error {
		subscriber(job.Args.reservation)
		return nil
	}))
	// The three numbers are those of River's own benchmark.
	client, err := river.NewClient(driver, &river.Config{
		FetchCooldown: 2 * time.Millisecond, FetchPollInterval: 20 * time.Millisecond,
		Queues:  map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: 2000}},
		Workers: workers, Logger: warnings,
	})
	if err != nil {
		return running{}, err
	}
	return running{
		prepare: func(batch []gridEvent[order]) func(context.Context) error {
			var jobs []river.InsertManyParams
			for _, e := range batch {
				jobs = append(jobs, river.InsertManyParams{Args: reserveArgs{e.ID, e.Data}})
			}
			return func(ctx context.Context) error {
				_, err := client.InsertMany(ctx, jobs)
				return err
			}
		},
		stop: func(ctx context.Context) error {
			defer pool.Close()
			return client.Stop(ctx)
		},
	}, client.Start(ctx)
}
