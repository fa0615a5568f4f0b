package dashboard

import (
	"bytes"
	"context"
	"errors"
	"html/template"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/tools/ops/operator"
)

// stillParameter keeps a page from reloading by itself.
const stillParameter = "still"

// visit is one request for a page. The page's function may change its frame.
type visit struct {
	*operator.Operator
	frame
	dashboard *dashboard
	ctx       context.Context
	path      string
	query     url.Values
	began     time.Time
	asked     time.Time // when the person asked for the page, which may have reloaded since
	notBefore time.Time // a reading that began earlier does not serve
	actions   int64     // how many had ended when it began
}

// link returns the page's own address, with the parameters that are given as
// names and values in turn. An empty value removes one.
func (v *visit) link(pairs ...string) string {
	query := maps.Clone(v.query)
	query.Del(noticeParameter)
	query.Del(stillParameter)
	for pair := range slices.Chunk(pairs, 2) {
		query.Set(pair[0], pair[1])
		if pair[1] == "" {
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

	// Reload is the seconds after which the browser asks again, or zero for never. That would
	// wipe what is being typed, so a page that reloads has no fields, and links to one that is Still.
	Reload int
	Still  string
	Self   string // the page's own address
}

// page serves the template that has the title's name, with what load returns.
func page[T any](d *dashboard, title string, load func(*visit) (T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		v := d.visit(r, title)
		var body bytes.Buffer
		err := d.operate(v.ctx, func(o *operator.Operator) error {
			err := v.begin(o)
			if err != nil {
				return err
			}
			data, err := load(v)
			if err != nil {
				return err
			}
			return d.templates.ExecuteTemplate(&body, strings.ToLower(title), data)
		})
		status := v.end(body.String(), err)
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		w.WriteHeader(status)
		_ = d.templates.ExecuteTemplate(w, "frame", v.frame) // only a browser that has left fails it
	}
}

func (d *dashboard) visit(r *http.Request, title string) *visit {
	v := &visit{dashboard: d, ctx: r.Context(), path: r.URL.Path, query: r.URL.Query(), began: time.Now(), actions: d.actions.ended.Load()}
	v.frame = frame{Title: title, Tab: title, Where: d.where, Self: v.link(), Notice: d.actions.notice(v.query.Get(noticeParameter))}
	v.Tabs = slices.DeleteFunc(slices.Clone(tabs), func(t tab) bool { return t.DevOnly && d.dev == nil })
	v.asked = d.questions.ask(v.Self, v.began)
	return v
}

// begin reads what every page shows.
func (v *visit) begin(o *operator.Operator) error {
	paused, err := o.Engine.Controls.Paused(v.ctx)
	v.Operator = o
	v.Paused = paused
	if err == nil && v.Notice.overtaken(paused) {
		v.Notice = nil
	}
	return err
}

// end completes the frame, and returns the reply's status.
func (v *visit) end(body string, err error) int {
	status := http.StatusOK
	_, missing := errors.AsType[*operator.NotFoundError](err)
	switch {
	case err == nil:
		v.Body = template.HTML(body) // the template has escaped it
	case missing && v.Counting: // it may yet be found
	case missing:
		v.Notice = &notice{Text: err.Error(), Failed: true}
		status = http.StatusNotFound
	default:
		v.Notice = &notice{Text: err.Error(), Failed: true}
		status = http.StatusInternalServerError
	}
	if !v.Counting {
		v.dashboard.questions.settle(v.Self)
	}
	if v.Counting || v.Notice != nil && v.Notice.Working {
		v.Reload = 1
	}
	if v.query.Has(stillParameter) {
		v.Reload = 0
	}
	v.Still = v.link(stillParameter, "1", liveParameter, "", noticeParameter, v.query.Get(noticeParameter))
	return status
}
