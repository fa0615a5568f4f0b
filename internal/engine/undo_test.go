package engine_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/runtime"
)

func TestFailedWorkflowIsUndoneInReverseWithRetries(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.saga(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			_, _ = s.undoable(ctx, "a"), s.step(ctx, "b", 0)
			onceward.Undo(ctx, "unb", s.provider("unb", 2))
			_ = s.undoable(ctx, "c")
			return ping.Await(ctx, "await", time.Hour)
		}, runtime.MaxAttempts(3))
		p := r.start()
		s.do(p, "start")
		p.pass(2*time.Hour, time.Minute)
		s.wantCalls("a b c unc unb una")
		want(r, "tries", [2]int{s.tries["unc"], s.tries["unb"]}, [2]int{1, 3})
		s.wantResult(p, `the workflow failed: step "await": no signal came in time`)
		want(r, "outcome", p.onlyJob(layout.Done).Outcome, "failed")
	})
}

func TestWorkflowThatRunsOutOfAttemptsIsUndoneAndShownToAPerson(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.saga(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			_ = s.undoable(ctx, "a")
			return "", s.step(ctx, "b", 100)
		}, runtime.MaxAttempts(2))
		p := r.start()
		s.do(p, "start")
		p.recover()
		s.wantCalls("a b una")
		s.wantResult(p, `the workflow failed: step "b"`)
		_, err := p.in.Engine.Tasks.Retry(r.Context(), p.onlyJob(layout.Quarantined), task.RetryOptions{})
		r.must(err)
		p.settle()
		want(r, "it goes forward no more", s.tries["b"], 2)
		want(r, "outcome", p.onlyJob(layout.Done).Outcome, "failed")
	})
}

func TestCancelStopsEveryItemAndChildAndThenUndoes(t *testing.T) {
	for _, byAPerson := range []bool{false, true} {
		bubble(t, func(r *rig) {
			s := r.saga(func(s *saga, ctx context.Context, job flowJob) (string, error) {
				if job.ID == "child" {
					return script("child", "await")(s, ctx, job)
				}
				_, _ = onceward.Commit(ctx, job.Partition, "spawn", func(tx *onceward.Tx) error {
					flow.Start(tx, "child", input{Key: "a"})
					return nil
				})
				onceward.Undo(ctx, "cancel child", func(ctx context.Context, _ string) error {
					_, err := onceward.Commit(ctx, job.Partition, "cancel", func(tx *onceward.Tx) error { return tx.CancelJob("child") })
					return err
				})
				return "", onceward.Each(ctx, []string{"x", "y"}, self, func(ctx context.Context, item string) error {
					_, err := script(item, "sleep", "never")(s, ctx, job)
					return err
				})
			})
			p := r.start()
			s.do(p, "start")
			p.settle()
			if byAPerson {
				jobs := p.jobs(layout.Pending)
				_, err := p.in.Engine.Tasks.Cancel(r.Context(), jobs[slices.IndexFunc(jobs, func(t layout.Task) bool { return t.Ref.ID == "k" })])
				r.must(err)
			} else {
				s.do(p, "cancel")
				s.do(p, "cancel")
			}
			p.settle()
			want(r, "cancelled", len(p.jobs(layout.Cancelled)), 2)
			s.do(p, "cancel")
			p.pass(2*day, day)
			slices.Sort(s.calls)
			s.wantCalls("child unchild unx uny x y")
			s.wantResult(p, onceward.ErrCancelled.Error())
		})
	}
}

func TestCancelLetsAStepThatMayHaveHappenedFinishAndUndoesIt(t *testing.T) {
	for _, failures := range []int{0, 2} {
		bubble(t, func(r *rig) {
			s, p := cancelledDuringCharge(r, failures, "next")
			s.wantCalls("charge refund")
			s.wantResult(p, onceward.ErrCancelled.Error())
		})
	}
}

func TestHandlerThatReachesItsEndHasSucceededDespiteACancel(t *testing.T) {
	for _, failures := range []int{0, 2} {
		bubble(t, func(r *rig) {
			s, p := cancelledDuringCharge(r, failures)
			s.wantCalls("charge")
			s.wantResult(p, "heard")
			p.onlyJob(layout.Done)
		})
	}
}

// cancelledDuringCharge runs a workflow that is cancelled while its first step is under way.
func cancelledDuringCharge(r *rig, failures int, laterSteps ...string) (*saga, *process) {
	var other *process
	s := r.saga(func(s *saga, ctx context.Context, job flowJob) (string, error) {
		_, _ = onceward.Step(ctx, "charge", func(ctx context.Context, key string) (int, error) {
			s.do(other, "cancel")
			return 0, s.provider("charge", failures)(ctx, key)
		})
		onceward.Undo(ctx, "refund", s.provider("refund", 0))
		return script(laterSteps...)(s, ctx, job)
	})
	p := r.start()
	other = r.start()
	s.do(p, "start")
	p.recover()
	return s, p
}

func TestCancelThatARunMissedAsItBeganToWaitStillUndoes(t *testing.T) {
	bubble(t, func(r *rig) {
		var other *process
		s := r.saga(func(s *saga, ctx context.Context, job flowJob) (string, error) {
			result, err := script("a", "sleep")(s, ctx, job)
			if s.try("run") == 1 {
				s.do(other, "cancel")
			}
			return result, err
		})
		p := r.start()
		other = r.start()
		s.do(p, "start")
		p.settle()
		s.wantCalls("a una")
		s.wantResult(p, onceward.ErrCancelled.Error())
	})
}

func TestCancelDoesNotRepeatAStepThatIsKnownNotToHaveHappened(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.saga(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			_ = s.undoable(ctx, "a")
			return onceward.Step(ctx, "b", func(context.Context, string) (string, error) {
				s.try("b")
				return "", onceward.NotHappened(errors.New("connection refused"))
			})
		})
		p := r.start()
		s.do(p, "start")
		p.recover()
		tries := s.tries["b"]
		s.do(p, "cancel")
		p.settle()
		s.wantCalls("a una")
		want(r, "tries", s.tries["b"], tries)
	})
}

func TestUndoFollowsWhatHappenedWhateverIsDeployedSince(t *testing.T) {
	careful := func(steps ...string) func(*saga, context.Context, flowJob) (string, error) {
		return func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			for _, name := range steps {
				if err := s.undoable(ctx, name); err != nil {
					return "", err
				}
			}
			return "", onceward.Sleep(ctx, "sleep", day)
		}
	}
	bubble(t, func(r *rig) {
		s, p := r.saga(careful("a", "b", "c"), runtime.MaxAttempts(2)), r.start()
		s.do(p, "start")
		p.settle()
		s.deploy(careful("c", "a"))
		s.do(p, "cancel")
		p.recover()
		job := p.onlyJob(layout.Quarantined)
		want(r, job.Reason, strings.Contains(job.Reason, `no longer comes to the Step "b"`), true)
		s.wantCalls("a b c")

		_, err := p.in.Engine.Tasks.Retry(r.Context(), job, task.RetryOptions{Force: true})
		r.must(err)
		p.settle()
		s.wantCalls("a b c unc una")
		s.wantResult(p, onceward.ErrCancelled.Error())
	})
}
