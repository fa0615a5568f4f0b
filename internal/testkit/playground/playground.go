// Package playground runs an app in memory for the examples in the API docs, and
// prints what comes out of it. Tests use package oncetest, which needs a *testing.T.
package playground

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store/memory"
)

// Host stands where the Functions host would.
type Host struct {
	app      *runtime.App
	manifest manifest.Manifest
}

// Start returns a host for the app, with empty storage.
func Start(a *runtime.App) *Host {
	a.Configure(runtime.Config{
		Store: memory.New(), Backbones: map[string]event.Publisher{"printer": printer{}}, Stdout: printer{}, Stderr: printer{},
		Settings: settings.From(map[string]string{settings.LogLevel: "error"}),
	})
	m, err := manifest.Of(a)
	check(err)
	return &Host{a, m}
}

// Send delivers an event, whose data is JSON, to each function whose filter it matches.
func (h *Host) Send(ev event.Event, data string) {
	ev.Data = []byte(data)
	raw, err := ev.MarshalJSON()
	check(err)
	for _, fn := range h.manifest.Functions {
		if fn.Filter.Matches(ev.Type, ev.Subject) {
			h.trigger(fn.Name, raw)
		}
	}
}

// Enqueue delivers a queue message to a function.
func (h *Host) Enqueue(function, text string) { h.trigger(function, []byte(text)) }

// Tick runs a timer function.
func (h *Host) Tick(function string) { h.trigger(function, nil) }

// Sweep runs the jobs that are due.
func (h *Host) Sweep() { h.Tick(manifest.SweepFunction) }

// Post calls an HTTP function, and prints the answer.
func (h *Host) Post(path, idempotencyKey string) {
	r := httptest.NewRequest(http.MethodPost, path, nil)
	r.Header.Set("Idempotency-Key", idempotencyKey)
	answer := h.serve(r)
	fmt.Println(answer.Code, strings.TrimSpace(answer.Body.String()))
}

func (h *Host) trigger(function string, message []byte) {
	fn, _ := h.manifest.Find(function)
	body := trigger.Of(fn).Write(fn, trigger.Message{ID: string(message), Body: message})
	var reply struct{ Logs []string }
	check(json.Unmarshal(h.serve(httptest.NewRequest(http.MethodPost, "/"+function, strings.NewReader(string(body)))).Body.Bytes(), &reply))
	for _, line := range reply.Logs {
		_, err := io.WriteString(printer{}, line)
		check(err)
	}
}

// serve uses a new instance each time, so that all its work has ended on return.
func (h *Host) serve(r *http.Request) *httptest.ResponseRecorder {
	instance, err := h.app.Open()
	check(err)
	answer := httptest.NewRecorder()
	instance.ServeHTTP(answer, r)
	check(instance.Close(context.Background()))
	return answer
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// printer prints published events, and the parts of a log line that never vary.
type printer struct{}

func (printer) Publish(_ context.Context, events []event.Event) error {
	for _, ev := range events {
		fmt.Println("published", ev.Type, string(ev.Data))
	}
	return nil
}

func (printer) Write(line []byte) (int, error) {
	var fields map[string]any
	err := json.Unmarshal(line, &fields)
	if err != nil {
		return 0, err
	}
	fmt.Print("log: ", fields["msg"])
	for _, name := range []string{"step", "cost", "error", "reason"} {
		value, ok := fields[name]
		if ok {
			fmt.Printf(" %s=%q", name, value)
		}
	}
	fmt.Println()
	return len(line), nil
}
