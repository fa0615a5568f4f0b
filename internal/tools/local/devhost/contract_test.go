package devhost_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/testkit/inprocess"
	"github.com/onceward/onceward/internal/tools/local/devhost"
	"github.com/onceward/onceward/internal/tools/local/front"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store/memory"
)

// These tests hold the app and the stand-in to requests that were recorded behind the real host.

// recording is something that was sent, and the requests that the host made of it.
type recording struct {
	Name, Sent string
	Received   []recorded
}

type recorded struct {
	Method, Path, Body string
	Headers            map[string]string
}

func recordings(t *testing.T) (all []recording) {
	text, err := os.ReadFile("testdata/host-4.1037.json")
	must(t, err)
	must(t, json.Unmarshal(text, &all, json.MatchCaseInsensitiveNames(true)))
	return all
}

// first returns the first request that was recorded for a path.
func first(t *testing.T, path string) recorded {
	all := recordings(t)
	return all[slices.IndexFunc(all, func(c recording) bool { return strings.HasPrefix(c.Received[0].Path, path) })].Received[0]
}

func (c recorded) request() *http.Request {
	r := httptest.NewRequest(c.Method, c.Path, strings.NewReader(c.Body))
	for name, value := range c.Headers {
		r.Header.Set(name, value)
	}
	r.Host = c.Headers["Host"]
	r.Header.Del("Host") // A server takes these two out of the headers.
	r.Header.Del("Transfer-Encoding")
	return r
}

// probe is an app with the functions of the recordings. It notes what its handlers are given.
type probe struct {
	handler http.Handler
	stderr  bytes.Buffer
	mu      sync.Mutex
	notes   []string
}

func (p *probe) note(values ...any) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.notes = append(p.notes, strings.TrimSpace(fmt.Sprintln(values...)))
	return nil
}

// send returns the answer to a request, and what the handlers noted.
func (p *probe) send(r *http.Request) (*httptest.ResponseRecorder, string) {
	p.notes = nil
	answer := httptest.NewRecorder()
	p.handler.ServeHTTP(answer, r)
	slices.Sort(p.notes)
	return answer, strings.Join(p.notes, "; ")
}

func openProbe(t *testing.T) *probe {
	type named struct{ Name string }
	p := &probe{}
	a := runtime.New()
	notes := idempotency.Converges("it only takes notes")
	onNamed := func(_ context.Context, e onceward.Event[named]) error { return p.note(e.ID, e.Source, e.Data.Name) }
	runtime.OnEvent(a, "Work", "probe.work", notes, onNamed, runtime.AnyAge())
	runtime.OnEvent(a, "Batch", "probe.batch", notes, onNamed, runtime.AnyAge(), runtime.Batch(10))
	runtime.OnEvent(a, "Raw", "probe.raw", notes, func(_ context.Context, e onceward.Event[jsontext.Value]) error { return p.note(e.Data) }, runtime.AnyAge())
	runtime.OnQueue(a, "Intake", "intake", notes, func(_ context.Context, m named) error { return p.note(m.Name) }, runtime.AnyAge())
	runtime.OnQueue(a, "Text", "text", notes, func(_ context.Context, m string) error { return p.note(m) }, runtime.AnyAge())
	runtime.OnTimer(a, "Tick", "*/20 * * * * *", notes, func(context.Context) error { return p.note("tick") })
	runtime.OnHTTP(a, "Echo", "POST /api/echo/{rest}", notes, func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_ = p.note(r.Host, r.PathValue("rest"), r.URL.Query()["t"], string(body))
	}, runtime.Middleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			_ = p.note("at", r.Host)
			next.ServeHTTP(w, r)
		})
	}))
	handler, err := inprocess.Open(a, &services.Services{Store: memory.New()}, io.Discard, &p.stderr, zapcore.InfoLevel)
	must(t, err)
	t.Cleanup(func() { _ = handler.Close(context.Background()) })
	p.handler = handler
	return p
}

func TestTheAppReadsWhatTheRealHostSent(t *testing.T) {
	want := []string{
		"a /shop a", "b /shop b", "c /shop c; d /shop d", "e /shop e", `"plain"`, "[1,2]", `{"k":1}`,
		`{"whole":9007199254740993,"price":1.1,"long":12345678901234568.0,"exp":1000.0}`, "q", `héllo "x"`,
		`at shop.example; shop.example a%2Fb [1 2] {"a":1}`, "tick", "",
	}
	p := openProbe(t)
	for i, c := range recordings(t) {
		for _, received := range c.Received {
			answer, got := p.send(received.request())
			if answer.Code != http.StatusOK || got != want[i] {
				t.Errorf("%s: the answer is %d, and the handler got %s; want %s", c.Name, answer.Code, got, want[i])
			}
		}
	}
}

func TestAnEnvelopeFromOutsideRunsNothing(t *testing.T) {
	p := openProbe(t)
	for _, header := range []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", "x-ms-invocation-id"} {
		r := first(t, "/Work").request()
		r.Header.Set(header, first(t, "/api/").Headers[header])
		answer, got := p.send(r)
		if answer.Code != http.StatusNotFound || got != "" {
			t.Errorf("with %s, the answer is %d, and the handler got %q", header, answer.Code, got)
		}
	}
}

func TestAHostThatDoesNotProxyIsToldWhichVersionWould(t *testing.T) {
	for _, path := range []string{"/Echo", "/api/echo/a"} { // in an envelope, and forwarded
		p := openProbe(t)
		old := first(t, "/Work")
		old.Path = path
		answer, got := p.send(old.request())
		if answer.Code != http.StatusInternalServerError || got != "" {
			t.Errorf("for %s, the answer is %d, and the handler got %q", path, answer.Code, got)
		}
		has(t, p.stderr.String(), "version "+wire.ProxyingHost+" or later", "4.1037", "Echo")
	}
}

func TestACallerCannotMakeAForwardedRequestLookProxied(t *testing.T) {
	p := openProbe(t)
	forwarded := first(t, "/Work")
	forwarded.Path = "/api/echo/a"
	for _, header := range []string{"X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto", wire.ProxyInvocationHeader} {
		r := forwarded.request()
		r.Header.Set(header, "made-up")
		answer, got := p.send(r)
		if answer.Code != http.StatusInternalServerError || got != "" {
			t.Errorf("with %s, the answer is %d, and the handler got %q", header, answer.Code, got)
		}
	}
}

func TestTheStandInSendsEventsAsTheRealHostDid(t *testing.T) {
	h := start(t, app(t,
		manifest.Function{Name: "Work", Trigger: manifest.Event},
		manifest.Function{Name: "Raw", Trigger: manifest.Event},
		manifest.Function{Name: "Batch", Trigger: manifest.Event, BatchSize: 10},
	), devhost.Options{})
	varies := regexp.MustCompile(`"UtcNow":"[^"]*","RandGuid":"[^"]*"`)
	for _, c := range recordings(t)[:8] {
		deliver(t, h, c.Received[0].Path[1:], c.Sent, http.StatusAccepted)
		got := h.Recent()[0].Lines[0].Text
		if varies.ReplaceAllString(got, "") != varies.ReplaceAllString(c.Received[0].Body, "") {
			t.Errorf("%s:\ngot  %s\nwant %s", c.Name, got, c.Received[0].Body)
		}
	}
}

func TestTheStandInSendsQueueMessagesAsTheRealHostDid(t *testing.T) {
	f := manifest.Function{Name: "Intake", Trigger: manifest.Queue, Queue: "intake"}
	for _, c := range recordings(t)[8:10] {
		want := []byte(c.Received[0].Body)
		m := trigger.Message{ID: wire.About(want, "Id"), Deliveries: 1}
		var err error
		m.Body, err = base64.StdEncoding.DecodeString(c.Sent)
		must(t, err)
		must(t, m.Time.UnmarshalText([]byte(wire.About(want, "InsertionTime"))))
		var got struct{ Data, Metadata map[string]jsontext.Value }
		must(t, json.Unmarshal(trigger.Of(f).Write(f, m), &got))
		delete(got.Metadata, "sys")
		maps.Copy(got.Data, got.Metadata)
		for name, value := range got.Data {
			has(t, string(want), fmt.Sprintf("%q:%s", name, value))
		}
	}
}

func TestTheStandInProxiesAsTheRealHostDid(t *testing.T) {
	router, err := front.For([]manifest.Function{{Name: "Echo", Trigger: manifest.HTTP, Method: "POST", Path: "/api/echo/{rest}"}})
	must(t, err)
	var got *http.Request
	proxy := router.Before(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got = r }))
	sent := httptest.NewRequest(http.MethodPost, "http://shop.example/api/echo/a%2Fb?t=1&t=2", strings.NewReader(`{"a":1}`))
	sent.RemoteAddr = "127.0.0.1:50000"
	sent.Header = http.Header{"Idempotency-Key": {"k"}, "Content-Type": {"application/json"}, "X-Forwarded-For": {"forged"}, "X-Forwarded-Host": {"forged"}}
	proxy.ServeHTTP(httptest.NewRecorder(), sent)

	want := first(t, "/api/").request()
	want.Header.Set(wire.HostVersionHeader, front.HostVersion)
	want.Header.Set(wire.InvocationHeader, got.Header.Get(wire.ProxyInvocationHeader))
	want.Header.Set(wire.ProxyInvocationHeader, got.Header.Get(wire.InvocationHeader))
	if got.RequestURI != want.RequestURI || !strings.HasPrefix(got.Host, "127.0.0.1:") || !maps.EqualFunc(got.Header, want.Header, slices.Equal) {
		t.Errorf("got %s %s %v\nwant %s %v", got.Host, got.RequestURI, got.Header, want.RequestURI, want.Header)
	}

	sent.Header.Set("Greeting", "héllo")
	answer := httptest.NewRecorder()
	proxy.ServeHTTP(answer, sent)
	if answer.Code != http.StatusInternalServerError {
		t.Errorf("a header that is not ASCII was answered %d", answer.Code)
	}
}
