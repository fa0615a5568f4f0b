package engine_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/runtime"
)

func TestUndoThatHasRunIsNotRunAgainUnderANewName(t *testing.T) {
	refunds := func(name func(context.Context) string) code {
		return func(s *saga, ctx context.Context, job flowJob) (string, error) {
			onceward.Undo(ctx, "release", s.provider("release", 2))
			_ = s.step(ctx, "charge", 0)
			onceward.Undo(ctx, name(ctx), s.provider("refund", 0))
			return script("sleep")(s, ctx, job)
		}
	}
	bubble(t, func(r *rig) {
		s, p := r.begun(refunds(func(context.Context) string { return "refund" }), runtime.MaxAttempts(2))
		s.do(p, "cancel")
		p.recover()
		s.deploy(refunds(func(context.Context) string { return "pay back" }))
		p.retry(p.wantHeld(`"release" has not run`), false)
		s.wantCalls("charge refund release")
		job := p.wantHeld(`no longer comes to the Undo "refund"`)

		s.deploy(refunds(func(ctx context.Context) string { return onceward.Renamed(ctx, "refund", "pay back") }))
		p.retry(job, false)
		s.wantResult(p, onceward.ErrCancelled.Error())
		s.wantCalls("charge refund release")
	})
}

func TestUndoThatADeploymentAddsRunsInItsPlace(t *testing.T) {
	steps := func(added bool) code {
		return func(s *saga, ctx context.Context, job flowJob) (string, error) {
			undo := func(name string) {
				if added {
					onceward.Undo(ctx, name, s.provider(name, 0))
				}
			}
			_ = s.step(ctx, "a", 0)
			undo("una")
			_, _ = fanOut([]string{"x"}, script("b"))(s, ctx, job)
			undo("uneach")
			_ = s.step(ctx, "c", 0)
			undo("unc1")
			onceward.Undo(ctx, "unc2", s.provider("unc2", 0))
			return script("sleep")(s, ctx, job)
		}
	}
	bubble(t, func(r *rig) {
		s, p := r.begun(steps(false))
		s.deploy(steps(true))
		s.do(p, "cancel")
		p.settle()
		s.wantCalls("a b c unc2 unc1 uneach unb una")
	})
}

func TestRetryOfAnUndoTriesTheStepThatFailedInIt(t *testing.T) {
	for _, mark := range []func(error) error{onceward.Reject, func(err error) error { return err }} {
		bubble(t, func(r *rig) {
			down := true
			s, p := r.begun(func(s *saga, ctx context.Context, job flowJob) (string, error) {
				onceward.Undo(ctx, "refund", func(ctx context.Context, _ string) error {
					_, _ = onceward.Step(ctx, "card", func(context.Context, string) (int, error) { return s.try("card"), onceward.Reject(errInjected) })
					_, err := onceward.Step(ctx, "bank", func(ctx context.Context, key string) (int, error) {
						if down {
							return 0, mark(errInjected)
						}
						return 0, s.provider("bank", 0)(ctx, key)
					})
					return err
				})
				return script("sleep")(s, ctx, job)
			}, runtime.MaxAttempts(2))
			s.do(p, "cancel")
			p.recover()
			down = false
			p.retry(p.wantHeld(`"refund" has not run`), false)
			s.wantCalls("bank")
			want(r, "tries of the step whose failure was handled", s.tries["card"], 1)
			p.onlyJob(layout.Cancelled)
		})
	}
}

func TestUndosWhoseNamesReadAlikeEachMakeTheirCommits(t *testing.T) {
	long := strings.Repeat("x", 1000)
	bubble(t, func(r *rig) {
		s, p := r.begun(func(s *saga, ctx context.Context, job flowJob) (string, error) {
			for _, name := range []string{long + "1", long + "2"} {
				onceward.Undo(ctx, name, func(ctx context.Context, _ string) error { return s.step(ctx, "refund", 0) })
			}
			return script("sleep")(s, ctx, job)
		})
		s.do(p, "cancel")
		p.settle()
		s.wantCalls("refund refund")
	})
}

func TestDoubtAboutAStepWithinAStepIsReported(t *testing.T) {
	bubble(t, func(r *rig) {
		_, p := r.begun(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			_ = s.undoable(ctx, "a")
			return onceward.Step(ctx, "pay", func(ctx context.Context, _ string) (string, error) { return "", s.step(ctx, "send", 100) })
		}, runtime.MaxAttempts(2))
		p.recover()
		p.wantHeld("may have happened")
	})
}

func TestChildThatMayHavePaidKeepsItsParentWaiting(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(family(func(s *saga, ctx context.Context, job flowJob) (string, error) {
			_ = s.undoable(ctx, "debit")
			return flow.Call(ctx, "pay", job.Data)
		}, func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			return "paid", s.step(ctx, "pay", 2)
		}), runtime.MaxAttempts(2))
		p.recover()
		s.wantCalls("debit pay")
		p.retry(p.wantHeld("ran out of attempts"), false)
		s.wantResult(p, "paid")
	})
}

func TestContextThatEndsWithAFinalErrorIsNoCancellation(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			_ = s.undoable(ctx, "ship")
			_ = onceward.PointOfNoReturn(ctx)
			ctx, cancel := context.WithCancelCause(ctx)
			cancel(rejects(ctx, errInjected))
			return "", s.step(ctx, "thank", 0)
		})
		s.wantCalls("ship")
		p.wantHeld(errInjected.Error())
	})
}

// ships returns a workflow that charges, passes its point of no return, and goes on.
func ships(rest code) code {
	return func(s *saga, ctx context.Context, job flowJob) (string, error) {
		_ = s.undoable(ctx, "charge")
		_ = onceward.PointOfNoReturn(ctx)
		return rest(s, ctx, job)
	}
}

func TestPointOfNoReturnThatADeploymentAddsProtectsWorkflowsThatHavePassedIt(t *testing.T) {
	rest := func(s *saga, ctx context.Context, _ flowJob) (string, error) {
		_ = s.step(ctx, "ship", 0)
		return ping.Await(ctx, "await", time.Hour)
	}
	for _, cancels := range []bool{true, false} {
		bubble(t, func(r *rig) {
			s, p := r.begun(func(s *saga, ctx context.Context, job flowJob) (string, error) {
				_ = s.undoable(ctx, "charge")
				return rest(s, ctx, job)
			})
			s.deploy(ships(rest))
			if cancels {
				s.do(p, "cancel")
			}
			p.pass(2*time.Hour, 30*time.Minute)
			s.wantCalls("charge ship")
			p.wantHeld("past its point of no return")
		})
	}
}

func TestChildThatFailsPastItsPointOfNoReturnDoesNotUndoItsParent(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(family(func(s *saga, ctx context.Context, job flowJob) (string, error) {
			_ = s.undoable(ctx, "debit")
			return flow.Call(ctx, "pay", job.Data)
		}, func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			_ = s.step(ctx, "pay", 0)
			_ = onceward.PointOfNoReturn(ctx)
			return "", rejects(ctx, errInjected)
		}))
		s.wantCalls("debit pay")
		p.retry(p.wantHeld("past its point of no return"), true)
		s.wantCalls("debit pay undebit")
	})
}

func TestForcedRetryUndoesAWorkflowThatRanOutOfAttemptsPastItsPointOfNoReturn(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(ships(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			return "", s.step(ctx, "ship", 100)
		}), runtime.MaxAttempts(2))
		p.recover()
		p.retry(p.wantHeld("ran out of attempts"), false)
		p.recover()
		want(r, "tries", s.tries["ship"], 4)
		p.retry(p.wantHeld("ran out of attempts"), true)
		p.recover()
		s.wantCalls("charge ship uncharge")
		p.wantHeld("may have happened")
	})
}

func TestRetryThatIsForcedForAnotherReasonUndoesNothingPastThePointOfNoReturn(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(ships(script("await")))
		s.deploy(ships(func(_ *saga, ctx context.Context, _ flowJob) (string, error) {
			return onceward.Step(ctx, "ship", func(context.Context, string) (string, error) { return "", onceward.Reject(errInjected) })
		}))
		s.do(p, "go on")
		p.settle()
		p.retry(p.wantHeld("no longer comes to"), true)
		s.wantCalls("charge")
		p.wantHeld("past its point of no return")
	})
}

func TestCommitThatKeepsFailingPastThePointOfNoReturnCanBeMended(t *testing.T) {
	bubble(t, func(r *rig) {
		failure := errInjected
		s, p := r.begun(ships(func(_ *saga, ctx context.Context, job flowJob) (string, error) {
			_, err := onceward.Commit(ctx, job.Partition, "close", func(*onceward.Tx) error { return failure })
			return "closed", err
		}), runtime.MaxAttempts(2))
		p.recover()
		failure = nil
		p.retry(p.wantHeld("past its point of no return"), false)
		s.wantResult(p, "closed")
	})
}

func TestParentHearsAtOnceOfAChildThatAPersonHasEnded(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(family(func(_ *saga, ctx context.Context, job flowJob) (string, error) {
			return flow.Call(ctx, "pay", job.Data)
		}, ships(func(_ *saga, _ context.Context, _ flowJob) (string, error) { return "", onceward.Reject(errInjected) })))
		_, err := p.in.Engine.Tasks.Cancel(r.Context(), p.wantHeld("past its point of no return"))
		r.must(err)
		p.settle()
		s.wantResult(p, onceward.ErrFailed.Error())
		s.wantCalls("charge")
	})
}
