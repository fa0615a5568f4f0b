package main

import (
	"context"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward/internal/tools/local/harness"
)

var dbosWorkflows = pipeline{
	name: "DBOS", start: startDBOS(0), written: selectSQL,
	unsettled: `SELECT EXISTS (SELECT FROM dbos.workflow_status WHERE status = 'PENDING')`,
}

// startDBOS starts workflows directly, which spares them a queue's writes and
// polling. The app's table is in the system database, so that a step and its
// checkpoint are one transaction. With plain steps, it takes those first and
// then tells the subscriber itself.
func startDBOS(plainSteps int) func(context.Context, string, func(reservation)) (running, error) {
	return func(ctx context.Context, url string, subscriber func(reservation)) (running, error) {
		pool, err := pgxpool.New(ctx, url)
		if err != nil {
			return running{}, err
		}
		system, err := dbos.NewContext(ctx, dbos.Config{AppName: "shop", ApplicationVersion: "1", SystemDBPool: pool, Logger: warnings})
		if err != nil {
			return running{}, err
		}
		tables, err := dbos.NewDataSource(system, pool)
		if err != nil {
			return running{}, err
		}

		onReserved := func(_ dbos.Context, r reservation) (bool, error) {
			subscriber(r)
			return true, nil
		}
		onPlaced := func(ctx dbos.Context, o order) (bool, error) {
			r := o.reservation()
			for i := range plainSteps {
				_, err := dbos.RunAsStep(ctx, func(context.Context) (int, error) { return i, nil })
				if err != nil {
					return false, err
				}
			}
			_, err := dbos.RunAsTransaction(ctx, tables, func(ctx context.Context, tx dbos.Tx) (bool, error) {
				_, err := tx.Exec(ctx, insertSQL, newRowKey(), r.Order, r.Customer, r.Items)
				return true, err
			})
			if err == nil && plainSteps > 0 {
				subscriber(r)
			} else if err == nil {
				_, err = dbos.RunWorkflow(ctx, onReserved, r)
			}
			return true, err
		}
		dbos.RegisterWorkflow(system, onReserved)
		dbos.RegisterWorkflow(system, onPlaced)

		return running{
			prepare: func(batch []gridEvent[order]) func(context.Context) error {
				return func(ctx context.Context) error {
					return harness.InParallel(ctx, len(batch), deliveriesAtOnce, func(_ context.Context, i int) error {
						_, err := dbos.RunWorkflow(system, onPlaced, batch[i].Data, dbos.WithWorkflowID(batch[i].ID))
						return err
					})
				}
			},
			stop: func(context.Context) error {
				defer pool.Close()
				return dbos.Shutdown(system, time.Minute)
			},
		}, dbos.Launch(system)
	}
}
