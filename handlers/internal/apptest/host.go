package apptest

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/handlers"
	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/handlers/processblobdeletion"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/testkit/inprocess"
	"github.com/onceward/onceward/internal/testkit/testenv"
)

// Settings are an app's settings.
type Settings = map[string]string

// SQLite returns the settings for a new embedded store.
func SQLite(t testing.TB) Settings { return services.Embedded(t.TempDir()) }

// Azurite returns the settings for the process's Azurite. The app's own tables
// are shared there, so a test should make up its rooms' and users' ids.
func Azurite(t testing.TB) Settings {
	return Settings{settings.Storage: testenv.Azurite(t), settings.Table: "t" + rand.Text()}
}

// Stores are the real stores, by name.
var Stores = map[string]func(testing.TB) Settings{"SQLite": SQLite, "Azurite": Azurite}

// Host runs the app as cmd/functions builds it, and speaks the Functions host's
// format to it. What the app publishes waits until the test delivers it.
type Host struct {
	Services *services.Services

	t        testing.TB
	instance *inprocess.Instance

	mu        sync.Mutex
	published []event.Event
}

// Start starts the app. If adjust is not nil, it may replace services first.
func Start(t testing.TB, adjust func(*services.Services), all ...Settings) *Host {
	t.Helper()
	values := Settings{processblobdeletion.ContainersSetting: chat.Attachments}
	for _, s := range all {
		maps.Copy(values, s)
	}
	get := settings.From(values)
	built, err := handlers.NewApp(get)
	Must(t, err)
	on, err := services.Open(get)
	Must(t, err)
	h := &Host{t: t, Services: on}
	on.Publishers[services.EventGrid] = h
	if adjust != nil {
		adjust(on)
	}
	h.instance, err = inprocess.Start(built, on, io.Discard, t.Output(), zapcore.WarnLevel)
	Must(t, err)
	t.Cleanup(func() {
		h.Stop()
		Must(t, on.Close())
	})
	return h
}

// Stop waits for the app's background work.
func (h *Host) Stop() { Must(h.t, h.instance.Close(context.Background())) }

// Publish implements event.Publisher.
func (h *Host) Publish(_ context.Context, events []event.Event) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.published = append(h.published, events...)
	return nil
}

// Take returns what has been published since it was last called.
func (h *Host) Take() (events []event.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	events = h.published
	h.published = nil
	return events
}

// Call sends a request with a JSON body, decodes the answer into answer unless
// that is nil, and returns its status.
func (h *Host) Call(method, target string, body, answer any) int {
	encoded, err := json.Marshal(body)
	w := httptest.NewRecorder()
	h.instance.ServeHTTP(w, httptest.NewRequest(method, target, bytes.NewReader(encoded)))
	if err == nil && answer != nil {
		err = json.Unmarshal(w.Body.Bytes(), answer)
	}
	if err != nil {
		h.t.Errorf("%s %s: %v", method, target, err)
	}
	return w.Code
}

// Invoke triggers a function with an event in either schema, and returns the status.
func (h *Host) Invoke(function string, ev any) int {
	return h.Call(http.MethodPost, "/"+function, JSON{"Data": JSON{trigger.EventBinding: ev}, "Metadata": JSON{}}, nil)
}

// Deliver hands an event to each function that subscribes to it. All must succeed.
func (h *Host) Deliver(ev event.Event) {
	for _, fn := range h.instance.Manifest.Functions {
		if fn.Filter.Matches(ev.Type, ev.Subject) {
			status := h.Invoke(fn.Name, &ev)
			if status != http.StatusOK {
				h.t.Errorf("%s answered %d to event %s", fn.Name, status, ev.ID)
			}
		}
	}
}

// Drain delivers what has been published, and what that publishes, and returns it all.
func (h *Host) Drain() (all []event.Event) {
	for events := h.Take(); len(events) > 0; events = h.Take() {
		for _, ev := range events {
			h.Deliver(ev)
		}
		all = append(all, events...)
	}
	return all
}

// Must fails the test on an error.
var Must = testenv.Must

// Concurrently calls do for 0 to n-1, width at a time.
func Concurrently(n, width int, do func(i int)) {
	var workers sync.WaitGroup
	for first := range min(n, width) {
		workers.Go(func() {
			for i := first; i < n; i += width {
				do(i)
			}
		})
	}
	workers.Wait()
}

// Event returns a new event, timed now.
func Event[T any](t testing.TB, eventType onceward.EventType[T], data T) event.Event {
	encoded, err := json.Marshal(data)
	Must(t, err)
	return event.Event{ID: rand.Text(), Source: "/test", Type: string(eventType), Time: time.Now(), Data: encoded}
}

// Names returns n ids that start with prefix, in order.
func Names(prefix string, n int) []string {
	names := make([]string, n)
	for i := range names {
		names[i] = fmt.Sprintf("%s%05d", prefix, i)
	}
	return names
}
