package app

import (
	"bytes"
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/work"
)

const setCookie = "Set-Cookie"

// response holds a handler's answer until its detached steps have ended, and
// until it is certain that no panic or reused key replaces it.
type response struct {
	header http.Header
	// status is zero until the handler has written something.
	status int
	body   bytes.Buffer
}

func newResponse() *response { return &response{header: http.Header{}} }

func (r *response) Header() http.Header { return r.header }

func (r *response) WriteHeader(status int) {
	if r.status == 0 && status >= http.StatusOK {
		r.status = status
	}
}

func (r *response) Write(p []byte) (int, error) {
	r.WriteHeader(http.StatusOK)
	return r.body.Write(p)
}

// sendTo writes the answer. Its headers replace those that middleware has set, apart from the lists.
func (r *response) sendTo(w http.ResponseWriter) {
	for name, values := range r.header {
		if name == setCookie || name == "Vary" {
			values = append(w.Header()[name], values...)
		}
		w.Header()[name] = values
	}
	w.WriteHeader(cmp.Or(r.status, http.StatusOK))
	w.Write(r.body.Bytes())
}

func (r *response) deniesAccess() bool {
	return r.status == http.StatusUnauthorized || r.status == http.StatusForbidden
}

// asksForPatience reports whether the answer is a 4xx that says "not yet".
func (r *response) asksForPatience() bool {
	switch r.status {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests:
		return true
	}
	return r.status == http.StatusConflict && r.header.Get("Retry-After") != ""
}

// err returns nil for a final answer. For any other it tells the engine that the
// request may come again, so that a refusal which led to it is not made to last.
//
// The sender of a webhook retries whatever is not a success, so for it no refusal is final.
func (r *response) err(webhook bool) error {
	switch {
	case r.status >= http.StatusInternalServerError:
		return answeredError{status: r.status}
	case r.asksForPatience():
		return answeredError{r.status, fmt.Errorf("%w: %w", invocation.ErrNotYet, work.Snooze(time.Second))}
	case r.deniesAccess(), webhook && r.status >= http.StatusBadRequest:
		return answeredError{r.status, work.WaitFor(time.Now(), invocation.ErrNotYet)}
	}
	return nil
}

// answeredError is a handler's own answer that is not final. It is still relayed.
type answeredError struct {
	status  int
	verdict error
}

func (e answeredError) Error() string { return fmt.Sprintf("answered %d", e.status) }
func (e answeredError) Unwrap() error { return e.verdict }

// encode returns the answer as it is kept: a line with the status, a line with the headers
// in the form of a query, and the body.
func (r *response) encode() []byte {
	head := fmt.Appendf(nil, "%d\n%s\n", r.status, url.Values(r.header).Encode())
	return append(head, r.body.Bytes()...)
}

func decodeResponse(kept []byte) (*response, error) {
	status, rest, _ := bytes.Cut(kept, []byte("\n"))
	query, body, _ := bytes.Cut(rest, []byte("\n"))
	code, statusErr := strconv.Atoi(string(status))
	header, err := url.ParseQuery(string(query))
	return &response{header: http.Header(header), status: code, body: *bytes.NewBuffer(body)}, cmp.Or(statusErr, err)
}
