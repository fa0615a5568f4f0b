// Package runtime runs an app's handlers as an Azure Functions custom handler.
//
// A main function makes an [App], registers each handler with its trigger and its
// idempotency declaration, and calls [App.Main]:
//
//   - [OnEvent] for Event Grid events, in either schema
//   - [OnJob] for jobs that a commit scheduled
//   - [OnWorkflow] for jobs of many steps
//   - [OnBackfill] for a change to every row of a table
//   - [OnHTTP] for ordinary net/http handlers
//   - [OnTimer] and [OnQueue] for the host's timer and storage queue triggers
//   - [OnServiceBus], [OnEventHub] and [OnCosmos] for those services' messages
//
// Each invocation has a deadline, panic recovery and its own logger. Every app
// also gets the built-in functions that send what a crash left in the outbox,
// start jobs, and replay dead letters.
//
// A program that is not a Function app calls [App.Start] in place of Main.
package runtime

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/app"
	"github.com/onceward/onceward/internal/host/wire"
)

// App is a Function app. Make one with [New].
type App struct {
	app    *app.App
	config Config
}

// New returns an app with no handlers. Neither it nor registration does any I/O.
// The app runs on what its settings name, unless [App.Configure] gives it values.
func New() *App { return &App{app: app.New()} }

// KeepReceipts sets for how many days receipts and ended jobs are kept, in place
// of 35. A dead letter can be replayed unasked until two days before that.
func (a *App) KeepReceipts(days int) { a.app.SetRetention(days) }

// Retire names functions that the app once had, and that no function succeeds.
//
// A new function that takes the same events, jobs or requests as one that has gone
// looks like a rename without [Formerly], so it is held. An app that keeps none of
// its functions looks like another app, so it is refused. Retire says that neither
// is so. It can be removed once it has been deployed.
func (a *App) Retire(functions ...string) { a.app.Retire(functions...) }

// Main serves the Functions host until the process is told to stop, and then lets
// running invocations end. If a registration or a setting is wrong, it says which
// and how to fix it, and exits with status 1. If the process fills with handlers that
// never return, it exits with status 200, which has the host start a new one.
func (a *App) Main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	var err error
	switch {
	case startedWith(manifest.DescribeFlag):
		err = a.Describe(os.Stdout)
	case startedWith(manifest.RehearseFlag):
		err = a.app.Rehearse(ctx, os.Stdin, os.Stdout)
	default:
		err = a.app.Run(ctx, a.environment())
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "onceward:", err)
		if errors.Is(err, app.ErrReplace) {
			os.Exit(wire.ExitRestart)
		}
		os.Exit(1)
	}
}

// Describe writes the app's functions as JSON, or returns every mistake in their registration.
// It is how Main answers the onceward command, and it reads no setting.
func (a *App) Describe(w io.Writer) error { return a.app.Describe(w) }

// Describing reports whether the onceward command started the program only to list its functions, or to
// say which workflows it would hold. A main function can then skip its own checks and connections, and go on to [App.Main].
func Describing() bool {
	return startedWith(manifest.DescribeFlag) || startedWith(manifest.RehearseFlag)
}

func startedWith(flag string) bool { return slices.Equal(os.Args[1:], []string{flag}) }
