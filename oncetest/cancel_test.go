package oncetest_test

import (
	"context"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

// release is what an Undo stores: when its workflow was due.
type release struct {
	Due time.Time `json:"due"`
}

func releaseThenCharge(ctx context.Context, job onceward.Job[order]) (int, error) {
	onceward.Undo(ctx, "release", func(ctx context.Context, _ string) error {
		return put(ctx, totals, "put back", "released", release{job.Due.UTC()})
	})
	_, err := onceward.Step(ctx, "charge", func(ctx context.Context, _ string) (int, error) {
		return 1, oncetest.Effect(ctx, "charge", job.Data)
	})
	return 1, err
}

// The commit that starts a workflow may reserve something, which an Undo at the workflow's top gives back.
func TestCancelBeforeTheFirstRunUndoesAndTakesNoStep(t *testing.T) {
	due := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for name, atOnce := range map[string]bool{"in a later commit": false, "in the commit that starts it": true} {
		newApp := appOf(func(app *runtime.App) {
			runtime.OnWorkflow(app, "Process", process, releaseThenCharge)
			runtime.OnEvent(app, "Start", placed, receipt, func(ctx context.Context, e onceward.Event[order]) error {
				return commit(ctx, totals, func(tx *onceward.Tx) error {
					process.Start(tx, e.Data.ID, e.Data, onceward.At(due))
					if atOnce {
						return tx.CancelJob(e.Data.ID)
					}
					accepted.Publish(tx, e.Data)
					return nil
				})
			})
			runtime.OnEvent(app, "Cancel", accepted, receipt, func(ctx context.Context, e onceward.Event[order]) error {
				return commit(ctx, totals, func(tx *onceward.Tx) error { return tx.CancelJob(e.Data.ID) })
			})
		})
		t.Run(name, func(t *testing.T) {
			oncetest.Explore(t, newApp, withNothingHeld(thenWant(func(t testing.TB, w *oncetest.World) {
				oneOrder(t, w)
				charges := oncetest.Effects[order](w, "charge")
				if len(charges) > 0 {
					t.Errorf("a cancelled workflow has charged %v", charges)
				}
			}, "released", release{due})))
		})
	}
}
