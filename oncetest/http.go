package oncetest

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/storage/codec"
)

const idempotencyKey = "Idempotency-Key"

// Response is an HTTP function's answer.
type Response struct {
	Status int
	Header http.Header
	Body   string

	world *World
}

// RequestOption adjusts a request that a test sends.
type RequestOption struct{ apply func(*http.Request) }

// Header sets a request's header, such as Authorization.
func Header(name, value string) RequestOption {
	return RequestOption{func(r *http.Request) { r.Header.Set(name, value) }}
}

// Call sends a request to an HTTP function, with a new Idempotency-Key. A body
// that is a string or a []byte goes as it is, nil is none, and any other goes as JSON.
func (w *World) Call(method, target string, body any, options ...RequestOption) Response {
	w.t.Helper()
	return w.CallWithKey(w.newID(), method, target, body, options...)
}

// CallWithKey is [World.Call] with an Idempotency-Key of the caller's choice, or none for "".
func (w *World) CallWithKey(key, method, target string, body any, options ...RequestOption) Response {
	w.t.Helper()
	r := httptest.NewRequest(method, target, bytes.NewReader(w.encode(body)))
	if body != nil {
		r.Header.Set("Content-Type", "application/json")
	}
	if key != "" {
		r.Header.Set(idempotencyKey, key)
	}
	for _, option := range options {
		option.apply(r)
	}
	return w.Do(r)
}

// Do sends a request, such as one from httptest.NewRequest, by way of the host's router and proxy.
// A client cannot safely repeat a write that has no idempotency key, so [Explore] puts no fault in one.
func (w *World) Do(r *http.Request) Response {
	w.t.Helper()
	body, again, err := repeatable(r)
	w.must(err)
	e := errand{once: r.Header.Get(idempotencyKey) == "" && !isRead(r), request: again, public: true}
	e.content = r.Method + " " + r.URL.String() + " " + r.Header.Get(idempotencyKey) + " " + string(body)
	e.sent = true
	var c *call
	w.act(func() {
		c = w.invoke(e)
		retry := w.spoilt(c) || w.partlyDone(c)
		for i := 1; retry && i < manifest.MaxDeliveryAttempts; i++ {
			w.retryAfter(manifest.RedeliveryWait(i), "the client retried")
			c = w.invoke(e)
			retry = !c.succeeded()
		}
		w.answers = append(w.answers, answer{len(w.spans), c.answer.Code, c.answer.Body.String()})
	})
	return Response{Status: c.answer.Code, Header: c.answer.Header(), Body: c.answer.Body.String(), world: w}
}

// entrance returns where an errand goes in. A caller's request is routed and proxied as the host would do it.
func (p *process) entrance(e errand) http.Handler {
	if !e.public {
		return p.handler
	}
	return p.front
}

// repeatable reads a request's body, and returns it with a function that makes copies of the request.
func repeatable(r *http.Request) (body []byte, again func() *http.Request, err error) {
	if r.Body != nil {
		defer r.Body.Close()
		body, err = io.ReadAll(r.Body)
	}
	return body, func() *http.Request {
		copied := r.Clone(r.Context())
		copied.Body = io.NopCloser(bytes.NewReader(body))
		return copied
	}, err
}

// answer is what the client was told in the end, after any retries.
type answer struct {
	action, status int
	body           string
}

// partlyDone reports whether a fault has changed a successful answer, as it does
// one that lists each item's outcome. The client can see that, and asks again.
func (w *World) partlyDone(c *call) bool {
	n := len(w.answers)
	return w.struck != nil && w.struck.call == c && w.plan.fault.fails() && c.answer.Code < http.StatusMultipleChoices &&
		n < len(w.earlier.answers) && w.earlier.answers[n].body != c.answer.Body.String()
}

func isRead(r *http.Request) bool { return r.Method == http.MethodGet || r.Method == http.MethodHead }

// Want fails the test unless the response has the status.
func (r Response) Want(status int) Response {
	r.world.t.Helper()
	if r.Status != status {
		r.world.t.Fatalf("oncetest: the answer is %d, want %d: %s", r.Status, status, r.Body)
	}
	return r
}

// Decode returns a response's JSON body.
func Decode[T any](r Response) T {
	r.world.t.Helper()
	return decode[T](r.world, []byte(r.Body))
}

func decode[T any](w *World, data []byte) (value T) {
	w.t.Helper()
	err := codec.Unmarshal(data, &value)
	if err != nil {
		w.t.Fatalf("oncetest: %v, in %.200q", err, data)
	}
	return value
}
