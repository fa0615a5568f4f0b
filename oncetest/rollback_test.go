package oncetest_test

import (
	"context"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

func TestGoingBackToTheEarlierBuildReleasesAHeldWorkflow(t *testing.T) {
	version := func(name string) func() *runtime.App {
		return asWorkflow(func(ctx context.Context) error {
			_, err := onceward.Step(ctx, name, func(ctx context.Context, _ string) (int, error) { return 0, oncetest.Effect(ctx, "step", name) })
			return err
		})
	}
	oncetest.Run(t, version("charge"), func(t testing.TB, w *oncetest.World) {
		onePost(t, w)
		w.Deploy(version("renamed"))
		w.Advance(25 * time.Hour)
		if len(w.Quarantined()) != 1 {
			t.Fatalf("%d workflows are held, want 1", len(w.Quarantined()))
		}
		w.Deploy(version("charge"))
		w.Advance(5 * time.Minute)
		if held := w.Quarantined(); len(held) > 0 {
			t.Errorf("it is still held: %s", held[0].Reason)
		}
		want(t, "the steps", oncetest.Effects[string](w, "step"), "charge")
	})
}
