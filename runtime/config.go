package runtime

import (
	"cmp"
	"context"
	"io"
	"net/http"
	"os"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/app"
	"github.com/onceward/onceward/store"
)

// Config gives an app what it runs on as values. Whatever is left out comes from
// the settings. A value that is given stays the caller's to close.
type Config struct {
	// Store takes the place of ONCEWARD_STORE and the storage account's tables.
	Store store.Store
	// Blobs takes the place of ONCEWARD_BLOBS and the storage account's blobs.
	Blobs blobs.Store
	// Broadcaster takes the place of ONCEWARD_WEBPUBSUB.
	Broadcaster event.Broadcaster

	// Backbones and Native replace ONCEWARD_BACKBONE, if either is set. Unsent
	// events record which backbones have taken them by name, so keep the names.
	Backbones map[string]event.Publisher
	// Native has the app's own subscribers run in process.
	Native bool

	// Settings looks a setting up, in place of os.Getenv.
	Settings func(name string) string

	// Build names this deployment in the history of jobs, in place of the binary's commit or hash.
	// Give it only if one binary runs several versions of the app, as a test may.
	Build string

	// Stdout and Stderr take the log lines that do not go to the host in a reply, in
	// place of the process's own. Warnings and errors go to Stderr.
	Stdout, Stderr io.Writer
}

// Configure sets what the app runs on when [App.Main], [App.Start] or [App.Open] is next called.
func (a *App) Configure(c Config) { a.config = c }

// environment returns the configuration with its defaults filled in.
func (a *App) environment() app.Environment {
	c := a.config
	env := app.Environment{
		Given:    services.Services{Store: c.Store, Blobs: c.Blobs, Broadcaster: c.Broadcaster, Publishers: c.Backbones, Native: c.Native, Build: c.Build},
		Settings: c.Settings, Stdout: cmp.Or[io.Writer](c.Stdout, os.Stdout), Stderr: cmp.Or[io.Writer](c.Stderr, os.Stderr),
	}
	if env.Settings == nil {
		env.Settings = os.Getenv
	}

	return env
}

// Handler is a running app. It answers the Functions host's requests, and calls to HTTP functions.
type Handler struct{ instance *app.Instance }

// Open returns the handler that [App.Main] serves, for a test or a server of your own.
// It does no I/O. An app can be opened many times, and each is one more instance of it.
//
// Nothing in the handler checks function keys, and a post to "/" and a function's
// name triggers that function. Let only the host, or a test, reach it.
func (a *App) Open() (*Handler, error) {
	instance, err := a.app.Open(a.environment(), false)
	if err != nil {
		return nil, err
	}
	return &Handler{instance}, nil
}

// ServeHTTP implements http.Handler.
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) { h.instance.ServeHTTP(w, r) }

// Close waits for the app's background work until ctx ends, and closes the connections that Open made.
func (h *Handler) Close(ctx context.Context) error { return h.instance.Close(ctx) }

// Observer is told of each span and measurement that docs/reference/telemetry.md lists. Package telemetry has one.
//
//	Start(ctx context.Context, span Span) (context.Context, func(error)) // opens a span; the function ends it
//	Trace(ctx context.Context) event.Trace                               // for events and jobs made now to carry on, or zero
//	Record(ctx context.Context, m Measurement)
type Observer = work.Observer

// Span is a piece of work. It has a Kind ("invocation", "commit", "publish", "once" or
// "tail"), a Name, its Function's name, the Parent trace, and the Event that was delivered.
type Span = work.Span

// Measurement is one Value of a Metric, for a Function, with a Label.
type Measurement = work.Measurement

// Observe sets the app's one observer. If that has a method Close(context.Context) error,
// it is called when the app stops.
func (a *App) Observe(o Observer) { a.app.Observe(o) }
