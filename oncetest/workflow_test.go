package oncetest_test

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

const process onceward.Workflow[order, int] = "process"

// asWorkflow is an app in which POST /api/orders starts a workflow that takes the steps, and then sleeps for a day.
func asWorkflow(steps func(context.Context) error) func() *runtime.App {
	return appOf(func(app *runtime.App) {
		runtime.OnWorkflow(app, "Process", process, func(ctx context.Context, _ onceward.Job[order]) (int, error) {
			if err := steps(ctx); err != nil {
				return 0, err
			}
			return 1, onceward.Sleep(ctx, "day", 24*time.Hour)
		})
		runtime.OnHTTP(app, "Order", "POST /api/orders", receipt, func(w http.ResponseWriter, r *http.Request) {
			if commit(r.Context(), totals, func(tx *onceward.Tx) error {
				process.Start(tx, "o1", order{ID: "o1", Count: 1})
				return nil
			}) != nil {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
		})
	})
}

func oneWorkflow(t testing.TB, w *oncetest.World) {
	w.Fake("api.test", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	onePost(t, w)
	w.Advance(25 * time.Hour)
}

func postCharge(ctx context.Context, key string) (string, error) {
	return callAPI(ctx, http.MethodPost, key, "")
}

func chargeAs(ctx context.Context, name string) error {
	_, err := onceward.Step(ctx, name, postCharge)
	return err
}

func TestMistakesInAWorkflow(t *testing.T) {
	for name, c := range map[string]struct {
		steps func(context.Context) error
		says  string
	}{
		"a name that changes": {func(ctx context.Context) error { return chargeAs(ctx, rand.Text()) }, "the workflow Process is held, with no fault: the handler no longer comes to"},
		"a name used twice": {func(ctx context.Context) error {
			_ = chargeAs(ctx, "charge")
			return chargeAs(ctx, "charge")
		}, `two steps have the name "charge"`},
		"a step that drops its key": {func(ctx context.Context) error {
			_, err := onceward.Step(ctx, "charge", func(ctx context.Context, _ string) (string, error) { return postCharge(ctx, "") })
			return err
		}, "POST api.test"},
		"an effect outside a step": {func(ctx context.Context) error { return oncetest.Effect(ctx, "email", "hello") }, "email"},
	} {
		t.Run(name, func(t *testing.T) { wantText(t, oncetest.Examine(t, asWorkflow(c.steps), oneWorkflow).Failure, c.says) })
	}
	oncetest.Explore(t, asWorkflow(func(ctx context.Context) error { return chargeAs(ctx, "charge") }), withNothingHeld(oneWorkflow))
}

func TestDeployShowsWhatAChangeDoesToAWorkflowInFlight(t *testing.T) {
	version := func(names ...string) func() *runtime.App {
		return asWorkflow(func(ctx context.Context) error {
			for _, name := range names {
				if _, err := onceward.Step(ctx, name, func(ctx context.Context, _ string) (int, error) {
					return 0, oncetest.Effect(ctx, "step", name)
				}); err != nil {
					return err
				}
			}
			return nil
		})
	}
	oncetest.Run(t, version("a", "b"), func(t testing.TB, w *oncetest.World) {
		onePost(t, w)
		w.Deploy(version("a", "new", "b"))
		w.Advance(25 * time.Hour)
		want(t, "the steps", oncetest.Effects[string](w, "step"), "a", "b")
		held := w.Quarantined()
		if len(held) != 1 || !strings.Contains(held[0].Reason, `no longer comes to the Step "b"`) {
			t.Errorf("held: %v", held)
		}
	})
}
