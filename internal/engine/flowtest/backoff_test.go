package flowtest_test

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

// attempts records when some work was tried.
type attempts struct {
	mu    sync.Mutex
	times []time.Time
}

// failFirst records an attempt, and returns an error for the first n.
func (a *attempts) failFirst(n int) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.times = append(a.times, time.Now())
	if len(a.times) <= n {
		return errors.New("the provider is down")
	}
	return nil
}

// wantWaits checks the time between one attempt and the next.
func (a *attempts) wantWaits(f *fleet, waits ...time.Duration) {
	f.Helper()
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.times) != len(waits)+1 {
		f.Fatalf("got %d attempts, want %d", len(a.times), len(waits)+1)
	}
	for i, want := range waits {
		got := a.times[i+1].Sub(a.times[i])
		if got < want || got > want+want/10+time.Second {
			f.Errorf("wait %d: got %s, want %s", i+1, got, want)
		}
	}
}

var ownBackoff = runtime.Backoff(2*time.Second, 3*time.Minute)

func TestJobKeepsToItsOwnBackoff(t *testing.T) {
	onFakeClock(t, func(f *fleet) {
		var own, usual attempts
		runtime.OnJob(f.app, "Own", "Own", leased, func(context.Context, onceward.Job[chore]) error {
			return own.failFirst(100)
		}, ownBackoff, runtime.MaxAttempts(4))
		runtime.OnJob(f.app, "Usual", "Usual", leased, func(context.Context, onceward.Job[chore]) error {
			return usual.failFirst(2)
		})
		f.start(2)
		f.next().order(order{Type: "Own", Due: time.Now()})
		f.next().order(order{Type: "Usual", Due: time.Now()})
		time.Sleep(15 * time.Minute)
		own.wantWaits(f, 2*time.Second, 3*time.Minute, 3*time.Minute)
		usual.wantWaits(f, 10*time.Second, 30*time.Second)
	})
}

func TestEachStepKeepsToItsWorkflowsBackoff(t *testing.T) {
	onFakeClock(t, func(f *fleet) {
		const ship onceward.Workflow[chore, int] = "ship"
		var pack, post attempts
		runtime.OnWorkflow(f.app, "Ship", ship, func(ctx context.Context, _ onceward.Job[chore]) (int, error) {
			_, err := onceward.Step(ctx, "pack", func(context.Context, string) (int, error) { return 0, pack.failFirst(2) })
			if err != nil {
				return 0, err
			}
			return onceward.Step(ctx, "post", func(context.Context, string) (int, error) { return 0, post.failFirst(2) })
		}, ownBackoff)
		f.startsWorkflow("start", ship)
		f.start(2)
		f.next().order(order{Type: "start"})
		time.Sleep(15 * time.Minute)
		pack.wantWaits(f, 2*time.Second, 3*time.Minute)
		post.wantWaits(f, 2*time.Second, 3*time.Minute)
	})
}

// startsWorkflow registers a function that starts a workflow for each event of a type.
func (f *fleet) startsWorkflow(eventType string, workflow onceward.Workflow[chore, int]) {
	runtime.OnEvent(f.app, "Start", onceward.EventType[chore](eventType), idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[chore]) error {
		_, err := onceward.Commit(ctx, onceward.Table("workflows").Partition(e.ID), "start", func(tx *onceward.Tx) error {
			workflow.Start(tx, "one", e.Data)
			return nil
		})
		return err
	})
}

func TestBackoffThatMakesNoSenseStopsTheApp(t *testing.T) {
	for want, options := range map[string][]runtime.Option{
		"at least one wait":   {runtime.Backoff()},
		"a wait of 5ns":       {runtime.Backoff(time.Second, 5)},
		"a wait of -1s":       {runtime.Backoff(-time.Second)},
		"a wait of 1000h0m0s": {runtime.Backoff(1000 * time.Hour)},
		"is given twice":      {ownBackoff, ownBackoff},
	} {
		app := runtime.New()
		runtime.OnJob(app, "Run", "Run", leased, func(context.Context, onceward.Job[chore]) error { return nil }, options...)
		err := app.Describe(io.Discard)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestReplayKeepsToItsFunctionsBackoff(t *testing.T) {
	onFakeClock(t, func(f *fleet) {
		var replays attempts
		var stored atomic.Bool
		runtime.OnEvent(f.app, "Take", "taken", idempotency.Converges("it only fails"), func(context.Context, onceward.Event[chore]) error {
			if !stored.Swap(true) {
				return onceward.Snooze(time.Second)
			}
			return replays.failFirst(2)
		}, ownBackoff)
		f.start(2)
		f.next().order(order{Type: "taken"})
		time.Sleep(15 * time.Minute)
		replays.wantWaits(f, 2*time.Second, 3*time.Minute)
	})
}
