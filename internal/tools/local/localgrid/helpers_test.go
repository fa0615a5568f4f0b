package localgrid_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/local/localgrid"
)

const (
	cloudEvent = `{"specversion":"1.0","id":"c1","source":"/shop","type":"order.placed","data":{"n":9007199254740993}}`
	gridEvent  = `{"id":"g1","subject":"orders/7","eventType":"order.placed","eventTime":"2027-01-01T10:00:00Z","data":{"n":9007199254740993}}`
)

var hook = localgrid.Subscription{Name: "Hook", Endpoints: []string{"http://127.0.0.1/hook"}}

// webhook is a transport that records deliveries and answers them itself.
type webhook struct {
	status int // zero refuses the connection; negative never answers

	mu  sync.Mutex
	got []received
}

type received struct {
	at        time.Time
	url, body string
	header    http.Header
}

func (w *webhook) RoundTrip(r *http.Request) (*http.Response, error) {
	body, _ := io.ReadAll(r.Body)
	w.mu.Lock()
	w.got = append(w.got, received{time.Now(), r.URL.String(), string(body), r.Header})
	w.mu.Unlock()
	switch {
	case w.status < 0:
		<-r.Context().Done()
		return nil, r.Context().Err()
	case w.status == 0:
		return nil, io.ErrUnexpectedEOF
	}
	return &http.Response{StatusCode: w.status, Body: http.NoBody}, nil
}

func (w *webhook) deliveries() []received {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.Clone(w.got)
}

func open(t testing.TB, opts localgrid.Options, subs ...localgrid.Subscription) *localgrid.Grid {
	t.Helper()
	g, err := localgrid.Open(opts)
	must(t, err)
	t.Cleanup(func() { must(t, g.Close()) })
	must(t, g.Subscribe(t.Context(), subs...))
	return g
}

var must = testenv.Must

func post(g http.Handler, contentType, body string) *httptest.ResponseRecorder {
	r := httptest.NewRequest(http.MethodPost, "/api/events", strings.NewReader(body))
	r.Header.Set("Content-Type", contentType)
	w := httptest.NewRecorder()
	g.ServeHTTP(w, r)
	return w
}

func publish(t testing.TB, g http.Handler, events ...string) {
	t.Helper()
	if w := post(g, "application/json", "["+strings.Join(events, ",")+"]"); w.Code != http.StatusOK {
		t.Errorf("publish: %d %s", w.Code, w.Body)
	}
}

func numbered(prefix string, n int) []event.Event {
	events := make([]event.Event, n)
	for i := range events {
		events[i] = event.Event{ID: fmt.Sprint(prefix, i), Source: "/shop", Type: "order.placed", Data: []byte(`{"n":1}`)}
	}
	return events
}

// pass lets time go by in a synctest bubble.
func pass(d time.Duration) { <-time.After(d) }
