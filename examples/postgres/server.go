package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
)

// serve is the shop as an ordinary web server. Its worker runs reserve and remind.
func serve(ctx context.Context, listener net.Listener) error {
	worker, err := newApp().Start(ctx)
	if err != nil {
		return err
	}
	routes := http.NewServeMux()
	routes.Handle(placeRoute, placeHandler(func(ctx context.Context, o Order) error { return placeInOwnTx(ctx, worker, o) }))
	routes.HandleFunc(showRoute, func(w http.ResponseWriter, r *http.Request) { show(w, r, worker.DB()) })
	server := &http.Server{Handler: routes, ReadTimeout: 10 * time.Second}

	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err = <-failed:
	case <-ctx.Done():
	}

	// Requests end first, so that the worker sends the events of the last ones.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	return errors.Join(err, server.Shutdown(ctx), worker.Close(ctx))
}

// placeInOwnTx takes an order in a transaction that the server begins and ends.
func placeInOwnTx(ctx context.Context, worker *runtime.Worker, o Order) error {
	sqlTx, err := worker.DB().BeginTx(ctx, nil) // or any pool on the same database
	if err != nil {
		return err
	}
	defer func() { _ = sqlTx.Rollback() }()

	isNew, err := insertOrder(ctx, sqlTx, o)
	if err != nil || !isNew {
		return err
	}
	err = worker.Stage(ctx, sqlTx, Orders.Partition(o.ID), func(tx *onceward.Tx) error {
		announce(tx, o)
		return nil
	})
	if err != nil {
		return err
	}
	return sqlTx.Commit()
}
