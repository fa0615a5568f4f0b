package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/runtime"
)

func TestStepThatRunsOutOfAttemptsCanBeSwallowed(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			_ = s.undoable(ctx, "a")
			err := s.step(ctx, "thank", 100)
			return fmt.Sprint(errors.Is(err, onceward.ErrOutOfAttempts)), onceward.Sleep(ctx, "sleep", time.Hour)
		}, runtime.MaxAttempts(3))
		p.pass(2*time.Hour, 5*time.Minute)
		s.wantResult(p, "true")
		s.wantCalls("a thank")
		want(r, "tries", s.tries["thank"], 3)
	})
}

func TestRetryGoesOnFromAStepThatRanOutOfAttemptsWithNothingToUndo(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(func(s *saga, ctx context.Context, _ flowJob) (string, error) { return "done", s.step(ctx, "a", 3) }, runtime.MaxAttempts(2))
		p.recover()
		p.retry(p.wantHeld("ran out of attempts"), false)
		p.recover()
		s.wantResult(p, "done")
	})
}

func TestRefusalThatIsReturnedToTheLastAttemptFailsTheWorkflow(t *testing.T) {
	for _, partition := range []string{"a", "b"} {
		bubble(t, func(r *rig) {
			s, p := r.begun(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
				_ = s.undoable(ctx, "a")
				_, err := onceward.Commit(ctx, counters.Partition(partition), "reserve", func(*onceward.Tx) error { return errInjected })
				return "", err
			}, runtime.MaxAttempts(3))
			p.recover()
			s.wantCalls("a una")
			s.wantResult(p, onceward.ErrFailed.Error())
		})
	}
}

func TestUndoThatFailsStopsNoOtherAndIsNotDroppedByACancel(t *testing.T) {
	for force, failures := range map[bool]int{false: 2, true: 100} {
		bubble(t, func(r *rig) {
			s, p := r.begun(func(s *saga, ctx context.Context, job flowJob) (string, error) {
				_ = s.undoable(ctx, "a")
				_ = s.step(ctx, "charge", 0)
				onceward.Undo(ctx, "refund", s.provider("refund", failures))
				return script("sleep")(s, ctx, job)
			}, runtime.MaxAttempts(2))
			s.do(p, "cancel")
			p.recover()
			s.wantCalls("a charge refund una")
			job := p.wantHeld(`the Undo "refund" has not run`)
			s.do(p, "cancel")
			_, err := p.in.Engine.Tasks.Cancel(r.Context(), job)
			want(r, "a second cancel is refused", errors.Is(err, task.ErrUndoOwed), true)
			s.wantResult(p, onceward.ErrRunning.Error())

			p.retry(job, force)
			s.wantResult(p, onceward.ErrCancelled.Error())
			want(r, "tries", fmt.Sprint(s.tries["refund"], s.tries["una"]), "3 1")
		})
	}
}

func TestUndoOfAStepThatFailedWaitsForAPerson(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			_ = s.undoable(ctx, "a")
			err := rejects(ctx, errInjected)
			onceward.Undo(ctx, "refund", s.provider("refund", 0))
			return "", err
		})
		s.wantCalls("a una")
		p.wantHeld("follows a step that failed")
	})
}

func TestCancelStopsTheItemsThatHaveNotBegun(t *testing.T) {
	bubble(t, func(r *rig) {
		var items []string
		for i := range 200 {
			items = append(items, fmt.Sprint(i))
		}
		s := r.saga(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			return "", onceward.Each(ctx, items, self, func(ctx context.Context, item string) error {
				_, err := onceward.Step(ctx, "mail", func(ctx context.Context, key string) (int, error) {
					time.Sleep(5 * time.Second) // on the bubble's clock
					return 0, s.provider(item, map[string]int{"7": 1}[item])(ctx, key)
				})
				return err
			})
		})
		p := r.start()
		s.do(p, "start")
		p.pass(10*time.Second, 10*time.Second)
		sent := len(s.calls)
		want(r, "it is under way", sent > 0 && sent < len(items), true)
		s.do(p, "cancel")
		p.recover()
		s.wantResult(p, onceward.ErrCancelled.Error())
		want(r, "mails", len(s.calls), sent)
		want(r, "tries of the one in doubt", s.tries["7"], 2)
	})
}

func TestPointOfNoReturn(t *testing.T) {
	final := func(s *saga, ctx context.Context, _ flowJob) (string, error) {
		_, _ = script("a", "await 1")(s, ctx, flowJob{})
		_ = onceward.PointOfNoReturn(ctx)
		_ = s.step(ctx, "ship", 0)
		return ping.Await(ctx, "await 2", time.Hour)
	}
	t.Run("a cancel before it undoes", func(t *testing.T) {
		bubble(t, func(r *rig) {
			s, p := r.begun(final)
			s.do(p, "cancel")
			p.settle()
			s.wantCalls("a una")
		})
	})
	t.Run("after it, only a person undoes", func(t *testing.T) {
		bubble(t, func(r *rig) {
			s, p := r.begun(final)
			s.do(p, "go on")
			p.settle()
			want(r, "the app's cancel is taken", p.send("late", `{"Key":"a","Do":"cancel"}`), false)
			_, err := p.in.Engine.Tasks.Cancel(r.Context(), p.onlyJob(layout.Pending))
			want(r, "a person's is refused", errors.Is(err, onceward.ErrNotPending), true)
			p.pass(2*time.Hour, time.Hour)
			job := p.wantHeld("past its point of no return")
			s.wantCalls("a ship")
			p.retry(job, true)
			s.wantCalls("a ship una")
		})
	})
}

func TestPersonIsToldOfAStepThatMayHaveHappenedAndOfItsKey(t *testing.T) {
	for name, before := range map[string]func(*saga, context.Context) error{
		"with nothing to undo": func(*saga, context.Context) error { return nil },
		"past the point of no return": func(s *saga, ctx context.Context) error {
			return errors.Join(s.undoable(ctx, "reserve"), onceward.PointOfNoReturn(ctx))
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				s := r.saga(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
					return "paid", errors.Join(before(s, ctx), s.step(ctx, "pay", 2))
				}, runtime.MaxAttempts(2))
				p := r.start()
				s.do(p, "start")
				p.pass(time.Hour, time.Minute)
				job := p.wantHeld(`"pay" may have happened`)
				steps, err := inspect.Steps(r.Context(), p.in.Engine, job)
				r.must(err)
				pay := steps[len(steps)-1]
				key, _, _ := strings.Cut(strings.TrimPrefix(pay.Detail, "(provider key "), ")")
				want(r, "its state", pay.State, inspect.StepInDoubt)
				want(r, "the provider knows the key that is shown", s.keys[key], true)

				calls := strings.Join(s.calls, " ")
				p.retry(job, false)
				s.wantResult(p, "paid")
				s.wantCalls(calls)
			})
		})
	}
}

func TestUndoIsRefusedInAnOrdinaryJobAsAStepIs(t *testing.T) {
	bubble(t, func(r *rig) {
		r.schedules(leased, func(ctx context.Context, _ flowJob) error {
			onceward.Undo(ctx, "refund", func(context.Context, string) error { return nil })
			return nil
		})
		p := r.start()
		p.deliver("e1", keyA)
		p.pass(2*time.Hour, 10*time.Minute)
		want(r, "attempts", p.wantHeld("runtime.OnWorkflow").Attempts, 1)
	})
}
