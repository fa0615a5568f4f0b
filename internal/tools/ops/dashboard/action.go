package dashboard

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/operator"
)

const (
	noticeParameter = "notice"
	tokenField      = "token"            // is new each time that a form is drawn
	maxFormBytes    = 4 * event.MaxBytes // an event, percent-encoded
	keptActions     = 100
	// actionPatience is how long a browser waits for an action before it is shown the progress.
	actionPatience = 8 * time.Second
)

// notice is the message that shows how an action ended. A page's address carries only the notice's
// key, so nobody can make a link that puts their own words on a page.
type notice struct {
	Text    string
	Failed  bool
	Working bool
	Field   string     // the one that Text is about, and is shown beside
	Form    url.Values // as it was sent, if the action failed
	Offer   *offer
	Preview jsontext.Value // what the form would record, for the person to confirm
	At      time.Time      // when the action ended

	pause *pauseState // what the notice says of a function, which may not stay true
}

type pauseState struct {
	function string
	paused   bool
}

// overtaken reports whether someone has since undone what the notice tells of.
func (n *notice) overtaken(paused []string) bool {
	return n != nil && n.pause != nil && n.pause.paused != slices.Contains(paused, n.pause.function)
}

// offer is a button that sends a refused form again, with a risk accepted.
type offer struct{ Label, Path, Accept string }

// refusal is an error that belongs beside a field, or comes with an offer.
type refusal struct {
	error
	field   string
	offer   *offer
	preview jsontext.Value
}

// Typed returns what a field held, if it was refused.
func (n *notice) Typed(field string) string {
	if n == nil {
		return ""
	}
	return n.Form.Get(field)
}

// About reports whether the notice belongs beside a field.
func (n *notice) About(field string) bool { return n != nil && n.Field == field }

// submission is a form that is being acted on.
type submission struct {
	url.Values
	key    string
	notice atomic.Pointer[notice]
	done   chan struct{}
	pause  *pauseState // for its notice
}

// progress says how far a long action has come.
func (s *submission) progress(text string) { s.notice.Store(&notice{Text: text, Working: true}) }

// actions remembers the latest submissions.
type actions struct {
	mu     sync.Mutex
	recent []*submission
	ended  atomic.Int64 // how many have ended, so that a page can tell if a reading predates one
}

// admit returns the submission that has the key, and whether it is new.
func (a *actions) admit(key string, form url.Values) (s *submission, fresh bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	s = a.find(key)
	if s != nil {
		return s, false
	}
	s = &submission{Values: form, key: key, done: make(chan struct{})}
	s.progress("Working…")
	a.recent = append(a.recent[max(len(a.recent)-keptActions, 0):], s)
	return s, true
}

func (a *actions) find(key string) *submission {
	i := slices.IndexFunc(a.recent, func(s *submission) bool { return s.key == key })
	if i >= 0 {
		return a.recent[i]
	}
	return nil
}

func (a *actions) notice(key string) *notice {
	a.mu.Lock()
	defer a.mu.Unlock()
	s := a.find(key)
	if s != nil {
		return s.notice.Load()
	}
	return nil
}

func (a *actions) finish(s *submission, text string, err error) {
	n := &notice{Text: text, pause: s.pause}
	if err != nil {
		why, _ := errors.AsType[refusal](err)
		n = &notice{Text: sentence(err.Error()), Failed: true, Form: s.Values, Field: why.field, Offer: why.offer, Preview: why.preview}
	}
	n.At = time.Now()
	a.ended.Add(1)
	s.notice.Store(n)
	close(s.done)
}

// action serves a form: it acts, and sends the browser back to where it was. A
// double click abandons its first request and sends the same form again. So the
// action outlives its request, and the second request only waits for its result.
func (d *dashboard) action(act func(context.Context, *operator.Operator, *submission) (string, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		r.Body = http.MaxBytesReader(w, r.Body, maxFormBytes)
		unreadable := r.ParseForm()
		key := rand.Text()
		if r.PostForm.Has(tokenField) {
			key = layout.Hash(r.URL.Path, r.PostForm.Encode())
		}
		s, fresh := d.actions.admit(key, r.PostForm)
		ctx := context.WithoutCancel(r.Context())
		if fresh {
			go func() {
				text := ""
				err := unreadable
				if err == nil {
					err = d.operate(ctx, func(o *operator.Operator) (err error) {
						text, err = act(ctx, o, s)
						return err
					})
				}
				d.actions.finish(s, text, err)
			}()
		}
		select {
		case <-s.done:
		case <-time.After(actionPatience):
		}
		http.Redirect(w, r, wayBack(r, key), http.StatusSeeOther)
	}
}

// wayBack returns an address on this server, whatever the request says.
func wayBack(r *http.Request, key string) string {
	path := "/"
	query := url.Values{}
	from, err := url.Parse(r.Referer())
	if err == nil && from.Host == r.Host {
		path = "/" + strings.TrimLeft(from.EscapedPath(), "/")
		query = from.Query()
	}
	query.Del(stillParameter)
	query.Set(noticeParameter, key)
	return path + "?" + query.Encode()
}
