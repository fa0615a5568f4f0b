package simulation

import (
	"bytes"
	"cmp"
	"context"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
)

// serve puts a request to a hosted process, as the Functions host does. It returns nil if no answer
// comes in time. The process may be working on the request all the same.
func (w *world) serve(d dice, request func(*process) *http.Request, patience time.Duration) *httptest.ResponseRecorder {
	p, connection := w.route(d)
	if p == nil {
		return nil
	}
	leave := p.enter()
	answered := make(chan *httptest.ResponseRecorder, 1)
	go func() {
		defer leave()
		reply := httptest.NewRecorder()
		if p.awake() {
			p.handler.ServeHTTP(reply, request(p).WithContext(connection))
		}
		if p.awake() && connection.Err() == nil {
			answered <- reply
		}
	}()
	waiting, cancel := context.WithTimeout(connection, patience)
	defer cancel()
	select {
	case reply := <-answered:
		return reply
	case <-waiting.Done():
		return nil
	}
}

// route picks a living process that the host can call, if there is one.
func (w *world) route(d dice) (p *process, connection context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, slot := range d.Perm(len(w.slots)) {
		p := w.slots[slot]
		if !p.dead && p.handler != nil {
			return p, p.connection
		}
	}
	return nil, nil
}

func newRequest(method, path string, body []byte) *http.Request {
	r, err := http.NewRequest(method, path, bytes.NewReader(body))
	if err != nil {
		panic(err)
	}
	r.Header.Set("Content-Type", "application/json")
	return r
}

// invoke triggers a function, and reports whether it succeeded in time.
func (w *world) invoke(d dice, function string, body []byte, patience time.Duration) bool {
	reply := w.serve(d, func(p *process) *http.Request {
		seen := body
		if bytes.Contains(body, []byte(manifest.JobDueType)) {
			seen = []byte((-p.skew).text(string(body)))
		}
		return newRequest(http.MethodPost, "/"+cmp.Or(p.renamed[function], function), seen)
	}, patience)
	return reply != nil && reply.Code == http.StatusOK
}

func (w *world) sweep() {
	w.invoke(w.luck.roll("sweep"), manifest.SweepFunction, []byte("{}"), time.Minute-100*time.Millisecond)
}

// runTimer is the host's timer, which calls the sweep on the minute.
func (w *world) runTimer() {
	for {
		time.Sleep(time.Minute - w.now()%time.Minute)
		if w.isOver() || w.resting.Load() {
			return
		}
		w.sweep()
	}
}
