// Package devhost is a stand-in for the Azure Functions host. It runs an app's
// binary as a custom handler and speaks the real wire format, quirks included.
package devhost

import (
	"cmp"
	"context"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/tools/build/bundle"
	"github.com/onceward/onceward/internal/tools/project"
)

// WebhookPath is where Event Grid delivers, naming the function in ?functionName=.
const WebhookPath = "/runtime/webhooks/eventgrid"

// Options configure a Host. Every field is optional. The callbacks may be called concurrently.
type Options struct {
	TimeScale float64 // the sweep fires this much more often, and retries come this much sooner
	Queues    string  // a storage connection string; without it queue triggers never fire

	// CoreTools is the path of "func". If set, it runs the App's Dir, which must be
	// a built folder, and the Host only keeps it running and passes requests on.
	CoreTools string

	// OnReady is called as work moves to a build, before the one before it drains.
	OnReady      func(manifest.Manifest)
	OnLine       func(Line)                       // each line that the app logs, by either route
	OnInvocation func(Invocation)                 // each invocation, when it has ended
	Logf         func(format string, args ...any) // the host's own news
}

// App is a compiled app.
type App struct {
	Binary   string
	Manifest manifest.Manifest
	Dir      string   // its working directory
	Env      []string // its whole environment, but for the host's own variables

	FunctionTimeout time.Duration // an invocation that outlasts it gets the app killed; 30 minutes by default
	Queues          bundle.Queues
}

// setting returns a value of the app's environment, in which the last of a name counts.
func (a App) setting(name string) string {
	for _, pair := range slices.Backward(a.Env) {
		value, found := strings.CutPrefix(pair, name+"=")
		if found && name != "" {
			return value
		}
	}
	return ""
}

// Self returns this program as the app, which the values of its environment must make it be.
func Self(ctx context.Context, dir string, values map[string]string) (app App, err error) {
	app = App{Dir: dir, Env: settings.Environ(values)}
	app.Binary, err = os.Executable()
	if err == nil {
		app.Manifest, err = project.Describe(ctx, app.Binary, app.Env...)
	}
	return app, err
}

// Host runs one app. As an http.Handler it serves WebhookPath and the app's HTTP functions.
type Host struct {
	opts      Options
	transport *http.Transport
	history   history
	current   atomic.Pointer[worker]
	replacing sync.Mutex
	sent      sync.Map // when ServeMessage first saw each id
}

// Start runs the app, and returns once it is listening. From then on the app is
// restarted whenever it ends, until Close.
func Start(ctx context.Context, app App, opts Options) (*Host, error) {
	opts.TimeScale = cmp.Or(opts.TimeScale, 1)
	if opts.Logf == nil {
		opts.Logf = func(string, ...any) {}
	}
	h := &Host{opts: opts, transport: &http.Transport{
		MaxIdleConnsPerHost: 256, IdleConnTimeout: 30 * time.Second, DisableCompression: true,
	}}
	err := h.Replace(ctx, app)
	if err != nil {
		return nil, err
	}
	return h, nil
}

// Replace starts another build and, once it is listening, moves new work to it
// and drains the old one. If it does not start, the old one goes on.
func (h *Host) Replace(ctx context.Context, app App) error {
	h.replacing.Lock()
	defer h.replacing.Unlock()
	app.FunctionTimeout = cmp.Or(app.FunctionTimeout, 30*time.Minute)
	app.Manifest.Functions = trigger.ResolveAll(app.Manifest.Functions, app.setting)
	w, err := startWorker(ctx, h, app)
	if err != nil {
		return err
	}
	old := h.current.Swap(w)
	if h.opts.OnReady != nil {
		h.opts.OnReady(app.Manifest)
	}
	if old != nil {
		old.awaitRequests()
		old.close()
	}
	return nil
}

// Close stops the app, which gets a few seconds to drain.
func (h *Host) Close() {
	h.replacing.Lock()
	defer h.replacing.Unlock()
	h.current.Load().close()
	h.transport.CloseIdleConnections()
}

// CloseAll closes hosts side by side, so that their apps drain together.
func CloseAll(hosts []*Host) {
	var closing sync.WaitGroup
	for _, h := range hosts {
		closing.Go(h.Close)
	}
	closing.Wait()
}

// Manifest describes the app that is running.
func (h *Host) Manifest() manifest.Manifest { return h.current.Load().app.Manifest }

// PID is the app's process id, or zero while it is being restarted.
func (h *Host) PID() int {
	p := h.current.Load().live()
	if p != nil {
		return p.PID()
	}
	return 0
}

// Kill ends the app as kill -9 does and reports whether it was running. It is
// then restarted, and new invocations wait for that.
func (h *Host) Kill() bool {
	p := h.current.Load().live()
	if p != nil {
		p.kill()
	}
	return p != nil
}

// Recent returns the latest invocations, newest first, those still running too.
func (h *Host) Recent() []Invocation { return h.history.recent() }

// ServeHTTP asks for no keys, like "func start".
func (h *Host) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	serving := &h.current.Load().serving
	serving.RLock()
	defer serving.RUnlock()
	switch {
	case !strings.EqualFold(r.URL.Path, WebhookPath): // Microsoft's docs spell it EventGrid
		h.serveCaller(w, r)
	case h.opts.CoreTools != "":
		h.proxy(w, r, Invocation{Function: r.URL.Query().Get("functionName"), Trigger: manifest.Event})
	default:
		h.webhook(w, r)
	}
}
