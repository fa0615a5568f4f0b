package app

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"go.uber.org/zap"
)

// drainTimeout is how long running invocations get once the process is asked to stop.
const drainTimeout = 30 * time.Second

// ErrReplace reports that the instance has stopped so that the host will start a new one.
var ErrReplace = errors.New("the instance is full of handlers that ignore their deadlines, and asks to be replaced")

// serve answers the host until ctx ends or the instance is full, then drains and closes it.
func (in *Instance) serve(ctx context.Context, listener net.Listener) error {
	open := new(connections)
	ended := make(chan struct{})
	defer close(ended)
	entry := &gate{ended: ended}
	server := &http.Server{
		Handler:     open.around(entry.before(in)),
		ReadTimeout: stallTimeout, // This bounds the headers, and a body that no function reads.
		IdleTimeout: -1,           // Closing an idle connection could race with the host's next use of it.
		ConnState:   open.track,
		ConnContext: open.accept,
		ErrorLog:    zap.NewStdLog(in.console.Logger()),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	select {
	case err := <-failed:
		return errors.Join(err, in.Close(ctx))
	case <-in.Engine.Full():
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
		defer cancel()
		// The port stays open to the last, for the reason that gate gives.
		return errors.Join(ErrReplace, entry.drain(ctx), in.Close(ctx), server.Close())
	case <-ctx.Done():
	}

	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), drainTimeout)
	defer cancel()
	drained := make(chan error, 1)
	go func() { drained <- server.Shutdown(ctx) }()
	for {
		select {
		case err := <-drained:
			return errors.Join(err, in.Close(ctx))
		case <-time.After(graceStep):
			open.closeWaiting(0, stopGrace)
		}
	}
}
