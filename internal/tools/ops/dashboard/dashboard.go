// Package dashboard is the operator's web pages. They are rendered on the server
// and run no script, and every action is package operator's.
//
// A page is a function from a visit to its data, a template of the same name in
// templates/, and a line in handler. A line in tabs puts it in the navigation.
package dashboard

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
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

// visit is one request for a page. The page's function may change its frame.
type visit struct {
	*operator.Operator
	frame
	dashboard *dashboard
	ctx       context.Context
	path      string
	query     url.Values
	began     time.Time
	actions   int64  // how many had ended by then
	redirect  string // if set, the page that answers in this one's place
}

// link returns the page's own address, with the parameters that are given as
// names and values in turn. An empty value removes one.
func (v *visit) link(pairs ...string) string {
	query := maps.Clone(v.query)
	for pair := range slices.Chunk(append(pairs, noticeParameter, ""), 2) {
		if query.Set(pair[0], pair[1]); pair[1] == "" {
			query.Del(pair[0])
		}
	}
	return (&url.URL{Path: v.path, RawQuery: query.Encode()}).String()
}

// frame is what surrounds every page.
type frame struct {
	Title  string
	Tab    string // the name of the current one
	Tabs   []tab
	Where  string
	Search string
	Paused []string
	Notice *notice
	Body   template.HTML

	CountedAt time.Time // set if the page shows figures that were read before it was asked for
	Counting  bool      // they are missing or out of date, and the page reloads until they are not
	Reload    int       // seconds after which the browser asks again; zero for never
}

// page serves the template that has the title's name, with what load returns.
func page[T any](d *dashboard, title string, load func(*visit) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := &visit{dashboard: d, ctx: r.Context(), path: r.URL.Path, query: r.URL.Query(), began: time.Now(), actions: d.actions.ended.Load()}
		v.frame = frame{Title: title, Tab: title, Where: d.where, Notice: d.actions.notice(v.query.Get(noticeParameter))}
		v.Tabs = slices.DeleteFunc(slices.Clone(tabs), func(t tab) bool { return t.DevOnly && d.dev == nil })

		var body bytes.Buffer
		err := d.operate(v.ctx, func(o *operator.Operator) (err error) {
			v.Operator = o
			if v.Paused, err = o.Engine.Pauses.Paused(v.ctx); err != nil {
				return err
			}
			data, err := load(v)
			if err != nil {
				return err
			}
			return d.templates.ExecuteTemplate(&body, strings.ToLower(title), data)
		})
		if err == nil && v.redirect != "" {
			http.Redirect(w, r, v.redirect, http.StatusSeeOther)
			return
		}
		status := http.StatusOK
		if err == nil {
			v.Body = template.HTML(body.String()) // the template has escaped it
		} else {
			v.Notice, status = &notice{Text: err.Error(), Failed: true}, http.StatusInternalServerError
			if _, missing := errors.AsType[*operator.NotFoundError](err); missing {
				if status = http.StatusNotFound; v.Counting { // it may yet be found
					v.Notice, status = nil, http.StatusOK
				}
			}
		}
		if v.Counting || v.Notice != nil && v.Notice.Working {
			v.Reload = 1
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(status)
		_ = d.templates.ExecuteTemplate(w, "frame", v.frame) // only a browser that has left fails it
	}
}
