package dispatch_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/dispatch"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/parttest"
	"github.com/onceward/onceward/internal/engine/work"
)

var (
	handle    = manifest.Function{Name: "Handle", Trigger: manifest.Event, Declaration: "Receipt", Filter: manifest.Filter{Types: []string{"happened"}}}
	errBroken = errors.New("broken")
)

// app is a dispatcher with one function, whose handler returns what the test has set for each event's id.
type app struct {
	*parttest.Process
	dispatcher *dispatch.Dispatcher
	fn         *work.Function

	mu       sync.Mutex
	failures map[string]error
	ran      []string
}

func run(t *testing.T, test func(*app)) {
	t.Helper()
	parttest.Run(t, func(p *parttest.Process) {
		a := &app{Process: p, dispatcher: p.Dispatcher(), fn: p.Functions.ByName[handle.Name], failures: map[string]error{}}
		a.fn.Decode = func(ev event.Event) (work.Unit, error) {
			return work.Unit{Run: func(context.Context) error { return a.handle(ev.ID) }}, nil
		}
		test(a)
	}, handle)
}

func (a *app) handle(id string) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ran = append(a.ran, id)
	return a.failures[id]
}

// raw encodes an event, which may be a message with a key.
func (a *app) raw(id, key string) []byte {
	ev := parttest.Event(id, "{}")
	ev.Headers.Key = key
	raw, err := ev.MarshalJSON()
	a.Must(err)
	return raw
}

func (a *app) deliver(id string) error {
	return a.dispatcher.Deliver(a.Context(), a.Call, a.fn, a.raw(id, ""), parttest.Event(id, "{}"), a.fn.Decode)
}

// stored returns the task of an event, whose state is empty if it was never stored.
func (a *app) stored(id string) layout.Task {
	t, err := a.Tasks.Load(a.Context(), a.DB.Table.StoredEvent(handle.Name, parttest.Event(id, "{}")))
	a.Must(err)
	return t
}

// wake does for an event's task what its watchdog would.
func (a *app) wake(id string) {
	a.Helper()
	t := a.stored(id)
	if !t.Exists() {
		a.Errorf("the event %q was not stored", id)
		return
	}
	a.dispatcher.RunTask(a.Context(), a.Call, a.Tasks.WatchdogOf(t))
}

func (a *app) wantRan(ids ...string) {
	a.Helper()
	if !slices.Equal(a.ran, ids) {
		a.Errorf("the handler ran for %q, want %q", a.ran, ids)
	}
}

func TestHandlersErrorDecidesBetweenRedeliveryAndStorage(t *testing.T) {
	run(t, func(a *app) {
		for id, c := range map[string]struct {
			failure     error
			redelivered bool
			state       layout.State
		}{
			"succeeds": {},
			"fails":    {failure: errBroken, redelivered: true},
			"rejects":  {failure: work.Reject(errBroken), state: layout.Quarantined},
			"snoozes":  {failure: work.Snooze(time.Hour), state: layout.Pending},
		} {
			a.failures[id] = c.failure
			err := a.deliver(id)
			if (err != nil) != c.redelivered || a.stored(id).State != c.state {
				a.Errorf("a handler that %s gave %v, and left the state %q", id, err, a.stored(id).State)
			}
		}
	})
}

func TestStoredEventRunsWhenItIsDueAndOnlyOnce(t *testing.T) {
	run(t, func(a *app) {
		a.failures["id"] = work.Snooze(time.Hour)
		a.Must(a.deliver("id"))
		delete(a.failures, "id")
		a.wake("id")
		a.wantRan("id")

		a.Pass(time.Hour + time.Second)
		a.wake("id")
		a.wake("id")
		a.wantRan("id", "id")
		if a.stored("id").State != layout.Done {
			a.Errorf("the task is %s", a.stored("id").State)
		}
	})
}

func TestPausedFunctionsEventIsKeptUntilItResumes(t *testing.T) {
	run(t, func(a *app) {
		a.Must(a.Controls.Pause(a.Context(), handle.Name))
		a.Must(a.deliver("id"))
		a.Pass(time.Minute)
		a.wake("id")
		a.wantRan()

		a.Must(a.Controls.Resume(a.Context(), handle.Name))
		a.Pass(time.Minute)
		a.wake("id")
		a.wantRan("id")
	})
}

func TestMessageThatFailsHoldsOnlyItsOwnKey(t *testing.T) {
	run(t, func(a *app) {
		send := func(key string, ids ...string) {
			var messages []dispatch.Message
			for _, id := range ids {
				messages = append(messages, dispatch.Message{Event: a.raw(id, key), Key: key})
			}
			a.Must(a.dispatcher.DeliverMessages(a.Context(), a.Call, a.fn, messages, time.Now()))
		}
		a.failures["a1"] = errBroken
		send("a", "a1", "a2")
		send("a", "a3")
		send("b", "b1")
		a.Pass(time.Hour)
		a.wake("a2")
		a.wantRan("a1", "b1")

		delete(a.failures, "a1")
		for _, id := range []string{"a1", "a2", "a3"} {
			a.wake(id)
		}
		a.wantRan("a1", "b1", "a1", "a2", "a3")
	})
}
