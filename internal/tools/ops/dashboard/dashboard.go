// Package dashboard is the operator's web pages. They are rendered on the server
// and run no script, and every action is package operator's.
//
// A page is a function from a visit to its data, a template of the same name in
// templates/, and a line in handler. A line in tabs puts it in the navigation.
package dashboard

import (
	"context"
	"embed"
	"errors"
	"html/template"
	"net/http"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/ops/trace"
)

//go:embed style.css templates
var files embed.FS

const policy = "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"

// tab is an entry in the navigation.
type tab struct {
	Name, Path string
	DevOnly    bool
}

var tabs = []tab{
	{Name: "Overview", Path: "/"},
	{Name: "Quarantine", Path: "/quarantine"},
	{Name: "Tasks", Path: "/jobs"},
	{Name: "Workflows", Path: "/workflows"},
	{Name: "Trace", Path: "/trace"},
	{Name: "Outbox", Path: "/outbox"},
	{Name: "Rows", Path: "/rows"},
	{Name: "Activity", Path: "/activity", DevOnly: true},
}

type dashboard struct {
	services  *services.Services
	where     string
	app       func(context.Context) (manifest.Manifest, error)
	dev       *dev.Server // nil outside dev
	templates *template.Template

	actions    actions
	questions  questions
	outbox     memo[[]layout.Wakeup]
	payloads   memo[*payloads]
	tables     memo[[]string]
	partitions memos[[]string]     // by table
	traces     memos[*trace.Trace] // by id
	censuses   [len(shelves)]memo[*census]
}

// New returns the dashboard of a store, which where names to a person. It asks
// for the app's manifest at each request, and answers only on loopback.
func New(on *services.Services, where string, app func(context.Context) (manifest.Manifest, error)) http.Handler {
	d := &dashboard{services: on, where: where, app: app}
	d.censuses[waiting].start(d, d.counter(waiting)) // while the person opens a browser
	return d.handler()
}

// InDev returns the dashboard with dev's recent invocations, and a form that sends an event.
func InDev(s *dev.Server) http.Handler {
	app := func(context.Context) (manifest.Manifest, error) { return s.Host.Manifest(), nil }
	return (&dashboard{services: s.Services, where: "onceward dev", app: app, dev: s}).handler()
}

func (d *dashboard) handler() http.Handler {
	d.templates = template.Must(template.New("").Funcs(formats).ParseFS(files, "templates/*.html"))
	mux := http.NewServeMux()
	mux.Handle("GET /style.css", http.FileServerFS(files))
	mux.Handle("GET /{$}", page(d, "Overview", overviewPage))
	mux.Handle("GET /quarantine", page(d, "Quarantine", quarantinePage))
	mux.Handle("GET /jobs", page(d, "Tasks", tasksPage))
	mux.Handle("GET /workflows", page(d, "Workflows", workflowsPage))
	mux.Handle("GET /job", page(d, "Task", taskPage))
	mux.Handle("GET /trace", page(d, "Trace", tracePage))
	mux.Handle("GET /outbox", page(d, "Outbox", outboxPage))
	mux.Handle("GET /rows", page(d, "Rows", rowsPage))
	mux.Handle("POST /replay", d.action(replay))
	mux.Handle("POST /discard", d.action(discard))
	mux.Handle("POST /resolve", d.action(resolve))
	mux.Handle("POST /pause", d.action(pause))
	mux.Handle("POST /resume", d.action(resume))
	if d.dev != nil {
		mux.Handle("GET /activity", page(d, "Activity", activityPage))
		mux.Handle("POST /send", d.action(d.send))
	}
	return dev.LocalOnly(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	}))
}

// operate runs a step with an operator for the app as it is now.
func (d *dashboard) operate(ctx context.Context, step func(*operator.Operator) error) error {
	app, err := d.app(ctx)
	if err != nil {
		return err
	}
	o := operator.New(d.services, app)
	return errors.Join(step(o), o.Close())
}
