package engine_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

// balance reads the counter between steps.
func balance(ctx context.Context, job flowJob) int64 {
	var row counter
	_ = job.Partition.Get(ctx, "counter", &row)
	return row.N
}

func TestEachDoesNotSeeWhatAnEarlierOneRead(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(func(s *saga, ctx context.Context, job flowJob) (string, error) {
			var seen []int64
			for turn := range 3 {
				_ = onceward.Each(ctx, []string{"x"}, self, func(ctx context.Context, _ string) error {
					seen = append(seen, balance(ctx, job))
					return s.add(ctx, fmt.Sprint("add ", turn), "a", 5)
				})
			}
			_, _ = ping.Await(ctx, "await", day)
			return fmt.Sprint(seen), nil
		})
		s.do(p, "go on")
		p.settle()
		s.wantResult(p, "[0 5 10]")
	})
}

func TestRestartFromAClosureHoldsTheWorkflow(t *testing.T) {
	bubble(t, func(r *rig) {
		_, p := r.begun(func(s *saga, ctx context.Context, job flowJob) (string, error) {
			return onceward.Step(ctx, "charge", func(context.Context, string) (string, error) {
				if s.try("charge") > 3 {
					return "it ran again and again", nil
				}
				return "", job.Restart(job.Data)
			})
		})
		p.wantHeld("Restart")
	})
}

func TestReadThatADeploymentMovesHoldsTheWorkflow(t *testing.T) {
	reads := func(early, late bool) code {
		return func(s *saga, ctx context.Context, job flowJob) (string, error) {
			var charged int64
			if early {
				charged = balance(ctx, job)
			}
			_ = s.step(ctx, "check", 0)
			if late {
				charged = balance(ctx, job)
			}
			_ = s.add(ctx, "charge", "a", 5)
			_, _ = ping.Await(ctx, "await", day)
			return fmt.Sprint("refund ", charged), s.step(ctx, "refund", 0)
		}
	}
	bubble(t, func(r *rig) {
		s, p := r.begun(reads(false, true))
		s.deploy(reads(true, false))
		s.do(p, "go on")
		p.settle()
		s.wantCalls("check")
		job := p.wantHeld("no longer comes to the Read")

		s.deploy(reads(true, true)) // a read may be added
		p.retry(job, false)
		s.wantResult(p, "refund 0")
	})
}

// payer returns an app whose workflow waits for a day, and then pays the amount in its payload.
func payer[T any](first T, amount func(T) int) func() *runtime.App {
	return func() *runtime.App {
		const pay = "pay"
		app := runtime.New()
		runtime.OnWorkflow(app, "Pay", onceward.Workflow[T, int](pay), func(ctx context.Context, job onceward.Job[T]) (int, error) {
			_ = onceward.Sleep(ctx, "sleep", day)
			return onceward.Step(ctx, "pay", func(ctx context.Context, _ string) (int, error) {
				return 0, oncetest.Effect(ctx, "paid", amount(job.Data))
			})
		})
		runtime.OnEvent(app, "Handle", added, receipt, func(ctx context.Context, _ onceward.Event[input]) error {
			_, err := onceward.Commit(ctx, counters.Partition("a"), "start", func(tx *onceward.Tx) error {
				onceward.Workflow[T, int](pay).Start(tx, "k", first)
				return nil
			})
			return err
		})
		return app
	}
}

func TestPayloadFieldThatADeploymentRenamesIsNotReadAsZero(t *testing.T) {
	type before struct{ ID, Amount int }
	type renamed struct{ ID, Cents int }
	type shorter struct{ Amount int }
	oncetest.Run(t, payer(before{1, 50}, func(p before) int { return p.Amount }), func(t testing.TB, w *oncetest.World) {
		oncetest.Send(w, added, input{Key: "a"})
		w.Deploy(payer(renamed{}, func(p renamed) int { return p.Cents }))
		w.Advance(2 * day)
		held := w.Quarantined()
		if len(held) != 1 || !strings.Contains(held[0].Reason, `the field "Amount"`) {
			t.Fatalf("held %v and paid %v, want it held for its payload", held, oncetest.Effects[int](w, "paid"))
		}

		w.Deploy(payer(shorter{}, func(p shorter) int { return p.Amount }))
		w.Advance(time.Hour)
		paid := fmt.Sprint(oncetest.Effects[int](w, "paid"))
		if paid != "[50]" {
			t.Errorf("paid %s, want [50]", paid)
		}
	})
}
