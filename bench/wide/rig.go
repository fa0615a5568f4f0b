package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/store"
)

// rig is the app's process, with all that "onceward dev" puts around it.
type rig struct {
	*trial
	*dev.Server
	keys atomic.Int64
}

// start runs the app on the trial's data. Its sweep fires at once, and then on the real interval.
func (t *trial) start(role string) (*rig, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	server, err := dev.Start(t.ctx, dev.Options{Binary: self, DataDir: t.dir, Settings: map[string]string{
		roleSetting: role, settings.Store: "", settings.Blobs: "", settings.Backbone: "", settings.LogLevel: "", settings.WebPubSub: "",
	}})
	if err != nil {
		return nil, err
	}
	t.closers.Add(server.Close)
	return &rig{trial: t, Server: server}, nil
}

// on makes a row of work that needs the app running.
func on(role string, work func(r *rig, size int) error) func(*trial, int) error {
	return func(t *trial, size int) error {
		r, err := t.start(role)
		if err != nil {
			return err
		}
		return work(r, size)
	}
}

func (r *rig) timed(work func() error) error { return r.measure(r.Host.PID(), work) }

// send hands a request to the host, which speaks HTTP to the app.
func (r *rig) send(method, path string, body io.Reader) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(r.ctx, method, path, body)
	reply := httptest.NewRecorder()
	if method != http.MethodGet {
		request.Header.Set("Idempotency-Key", fmt.Sprint(r.keys.Add(1)))
	}
	r.Host.ServeHTTP(reply, request)
	return reply
}

// call sends JSON, and decodes a successful answer. Either may be nil.
func (r *rig) call(method, path string, body, answer any) error {
	var text []byte
	if body != nil {
		text, _ = json.Marshal(body) // the rows send only text, numbers and times
	}
	reply := r.send(method, path, bytes.NewReader(text))
	if reply.Code >= http.StatusMultipleChoices {
		return fmt.Errorf("%s %s: %d %s", method, path, reply.Code, reply.Body)
	}
	if answer == nil {
		return nil
	}
	return json.UnmarshalRead(reply.Body, answer)
}

func (r *rig) vitals(detail int) (v vitals, err error) {
	err = r.call(http.MethodPost, fmt.Sprint("/api/wide/vitals/", detail), nil, &v)
	return v, err
}

// count counts the stored rows that meet a condition.
func (r *rig) count(where string) (n int, err error) {
	err = r.Services.Store.(store.SQL).DB().QueryRowContext(r.ctx, "SELECT count(*) FROM onceward_rows WHERE "+where).Scan(&n)
	return n, err
}

func (r *rig) wantRows(what, where string, wanted int) error {
	n, err := r.count(where)
	if err != nil {
		return err
	}
	return want(what, n, wanted)
}

// drain waits until every event is acknowledged. An event's own events are published before that.
func (r *rig) drain() error {
	return r.until("the deliveries", func() (bool, error) {
		stats := r.Grid.Stats()
		if stats.Retried+stats.DeadLettered > 0 {
			return false, fmt.Errorf("deliveries failed: %+v", stats)
		}
		return r.Grid.Pending() == 0, nil
	})
}

// tidy waits until no outbox row is left, and no wake-up but those that expire receipts.
func (r *rig) tidy() error {
	patience := time.Now().Add(time.Minute)
	return r.until("outbox rows and wake-ups to go", func() (bool, error) {
		n, err := r.count(`row_key GLOB '!ow:o:*' OR row_key GLOB 'w|*' AND partition_key NOT GLOB 'expiry-*'`)
		if n > 0 && time.Now().After(patience) {
			err = fmt.Errorf("%d outbox rows and wake-ups are left", n)
		}
		return n == 0, err
	})
}
