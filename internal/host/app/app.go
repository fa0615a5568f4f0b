// Package app is package runtime without its types: an app's functions, the
// checks on them, and the server that puts the host's requests to the engine.
package app

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/trigger"
)

// App is a set of registered functions. It holds no connection, and can be started many times.
type App struct {
	functions []*Function
	// described holds the same functions, as the manifest has them.
	described []manifest.Function
	registry  declaration.Registry
	retention time.Duration
	retired   []string
	observer  work.Observer
	errs      []error

	middleware []Middleware
}

// Function is an engine function, with the handlers that the engine does not call itself.
type Function struct {
	work.Function
	HTTPOptions
	HTTP  http.Handler
	Timer func(context.Context) error

	// Receive, if set, returns a place for one event's data, and the Decode to
	// use once the data is there.
	Receive func() (data any, decode work.Decoder)
}

// New returns an app with only the built-in functions.
func New() *App {
	a := &App{retention: pace.DefaultRetention}
	for _, name := range []string{manifest.SweepFunction, manifest.ReplayFunction, manifest.SlowReplayFunction, manifest.DeadLettersFunction} {
		a.Refuse(name, a.registry.Declare(name, declaration.New(declaration.Converges, "the name is Onceward's own")))
	}
	return a
}

// Register adds a function. What is wrong with it is kept for Err.
func (a *App) Register(fn *Function, given idempotency.Declaration) {
	declared := declaration.Declaration(given)
	fn.Declaration = string(declared.Kind())
	fn.Reason = declared.Reason()
	if fn.TimeoutSeconds == 0 {
		fn.TimeoutSeconds = work.DefaultTimeout.Seconds()
	}
	err := a.registry.Declare(fn.Name, declared, fn.Formerly...)
	if err != nil {
		a.Refuse(fn.Name, err)
		return
	}
	a.Refuse(fn.Name, trigger.Check(fn.Function.Function, a.described))
	a.functions = append(a.functions, fn)
	a.described = append(a.described, fn.Function.Function)
}

// Refuse records a mistake in a function's registration, unless err is nil.
func (a *App) Refuse(function string, err error) {
	if err != nil {
		a.errs = append(a.errs, fmt.Errorf("function %q: %w", function, err))
	}
}

// SetRetention sets how long receipts are kept.
func (a *App) SetRetention(days int) {
	a.retention = time.Duration(days) * 24 * time.Hour
	if a.retention < pace.MinRetention || days > 3650 {
		a.errs = append(a.errs, fmt.Errorf("a retention of %d days is outside the limit of %.0f to 3650", days, pace.MinRetention.Hours()/24))
	}
}

// Retire names functions that the app once had, and that nothing succeeds.
func (a *App) Retire(functions ...string) { a.retired = append(a.retired, functions...) }

// Observe sets who is told what the app does. If it has a method
// Close(context.Context) error, that is called when an instance closes.
func (a *App) Observe(o work.Observer) { a.observer = o }

// Err returns every mistake in the app's registration.
func (a *App) Err() error { return errors.Join(a.errs...) }

// Manifest describes the app.
func (a *App) Manifest() manifest.Manifest {
	m := manifest.Manifest{RetentionDays: int(a.retention / (24 * time.Hour)), Functions: slices.Clone(a.described)}
	for _, fn := range builtIns(nil, a.described) {
		m.Functions = append(m.Functions, fn.Function.Function)
	}
	return m
}
