package app

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/store"
)

// Worker is an instance that no host calls. It sweeps for itself, on a SQL store.
type Worker struct {
	in     *Instance
	store  store.SQL
	closed atomic.Bool
}

// StartWorker starts a worker in the environment. The context bounds only the start.
func (a *App) StartWorker(ctx context.Context, env Environment) (*Worker, error) {
	if env.Given.Store == nil && env.Settings(settings.Store) == "" {
		return nil, db.ErrNotSQL
	}
	in, err := a.Open(env, true)
	if err != nil {
		return nil, err
	}
	database, err := in.Engine.DB.SQL()
	if err != nil {
		return nil, errors.Join(err, in.services.Close())
	}
	// First use creates the schema and learns which database this is, without
	// which a transaction on another could not be refused.
	_, err = database.Get(ctx, store.Partition{Table: in.services.Table, Key: "any"}, "any")
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return nil, errors.Join(fmt.Errorf("%s: %w", settings.Store, err), in.services.Close())
	}
	err = in.Engine.Roster.Admit(ctx, nil)
	if err != nil {
		return nil, errors.Join(err, in.services.Close())
	}

	var idle []string
	for _, fn := range a.functions {
		if fn.Trigger != manifest.Job && (fn.Trigger != manifest.Event || !in.services.Native) {
			idle = append(idle, fn.Name)
		}
	}
	if len(idle) > 0 {
		in.console.Logger().Info("these functions need the Functions host, and are not triggered here", zap.Strings("functions", idle))
	}
	sweep := in.triggers[manifest.SweepFunction]
	in.Engine.Sweeper.KeepSweeping(func() {
		_ = in.Engine.Invoke(context.Background(), in.Engine.NewCall(), &sweep.Function, invocation.Request{}, sweep.Timer) // It logs its failure.
	})
	return &Worker{in: in, store: database}, nil
}

// DB returns the store's pool.
func (w *Worker) DB() *sql.DB { return w.store.DB() }

// Stage is the engine's Stage, until the worker is closed.
func (w *Worker) Stage(ctx context.Context, theirs *sql.Tx, do func(context.Context) error) error {
	return w.in.Engine.Stage(ctx, theirs, func(ctx context.Context) error {
		if w.closed.Load() {
			return errors.New("the worker is closed")
		}
		return do(ctx)
	})
}

// Close waits for the work under way, and releases every connection.
func (w *Worker) Close(ctx context.Context) error {
	closed := w.closed.Swap(true)
	if closed {
		return nil
	}
	return w.in.Close(ctx)
}
