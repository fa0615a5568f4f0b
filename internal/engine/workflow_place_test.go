package engine_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/onceward/onceward"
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
