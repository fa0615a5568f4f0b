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
	"github.com/onceward/onceward/runtime"
)

type code = func(*saga, context.Context, flowJob) (string, error)

// begun returns a saga whose workflow has gone as far as it can for now.
func (r *rig) begun(first code, options ...runtime.Option) (*saga, *process) {
	s := r.saga(first, options...)
	p := r.start()
	s.do(p, "start")
	p.settle()
	return s, p
}

// wantHeld checks that the one quarantined job gives a reason, and returns that job.
func (p *process) wantHeld(reason string) layout.Task {
	p.Helper()
	job := p.onlyJob(layout.Quarantined)
	if !strings.Contains(job.Reason, reason) {
		want(p.rig, "the reason", job.Reason, reason)
	}
	return job
}

func (p *process) retry(job layout.Task, force bool) {
	p.Helper()
	_, err := p.in.Engine.Tasks.Retry(p.Context(), job, task.RetryOptions{Force: force})
	p.must(err)
	p.settle()
}

// fanOut returns a workflow that runs a script for each item, and then another.
func fanOut(items []string, each code, after ...string) code {
	return func(s *saga, ctx context.Context, job flowJob) (string, error) {
		_ = onceward.Each(ctx, items, self, func(ctx context.Context, _ string) error {
			_, err := each(s, ctx, job)
			return err
		})
		return script(after...)(s, ctx, job)
	}
}

func TestChangedPathIsHeldUntilTheEarlierBuildIsBack(t *testing.T) {
	for name, changed := range map[string]code{
		"a step added":     script("a", "new", "b", "sleep", "c"),
		"a step removed":   script("a", "sleep", "c"),
		"a step renamed":   script("a", "b2", "sleep", "c"),
		"a wait renamed":   script("a", "b", "sleep2", "c"),
		"a fan-out added":  fanOut([]string{"x", "y"}, script("new"), "a", "b", "sleep", "c"),
		"an early success": script("a"),
		"an early failure": func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			return "", errors.Join(s.undoable(ctx, "a"), onceward.Reject(errInjected))
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				first := script("a", "b", "sleep", "c")
				s, p := r.begun(first)
				s.deploy(changed)
				p.pass(25*time.Hour, 5*time.Hour)
				job := p.wantHeld("onceward.Renamed or onceward.Added")
				s.wantCalls("a b")

				s.deploy(first)
				p.retry(job, false)
				s.wantCalls("a b c")
				s.wantResult(p, "heard")
			})
		})
	}
}

func TestItemsWithNewKeysDoNotRunAgain(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(fanOut([]string{"x", "y"}, script("bill", "sleep")))
		s.deploy(fanOut([]string{"x", "Y"}, script("bill", "sleep", "thank")))
		p.pass(25*time.Hour, 5*time.Hour)
		p.wantHeld(`"y/bill"`)
		s.wantCalls("bill bill")
	})
}

func TestSleepThatIsMovedStillLastsItsTime(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(script("a", "sleep", "b"))
		s.deploy(script("sleep", "a", "b"))
		p.retry(p.onlyJob(layout.Pending), false)
		s.wantCalls("a")
	})
}

// A deployment is the usual reason for a process to die in the middle of a step.
func TestStepThatWasUnderWayIsNotRunAgainUnderANewName(t *testing.T) {
	named := func(suffix string) code {
		return func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			_ = s.step(ctx, "charge"+suffix, 0)
			_ = s.add(ctx, "own"+suffix, "a", 1)
			return "done", s.add(ctx, "credit"+suffix, "b", 1)
		}
	}
	eachDeath(t, func(r *rig, arm func(*process)) {
		s := r.saga(named(""))
		victim := r.start()
		s.do(victim, "start")
		arm(victim)
		victim.pass(10*time.Second, 10*time.Second)
		victim.mend()
		s.deploy(named(" again"))
		r.start().pass(3*time.Minute, 20*time.Second)
		want(r, fmt.Sprint("at most one of each: ", s.calls, r.count("a"), r.count("b")), len(s.calls) <= 1 && r.count("a") <= 1 && r.count("b") <= 1, true)
	})
}

func TestCodeSaysWhatChanged(t *testing.T) {
	changed := func(s *saga, ctx context.Context, job flowJob) (string, error) {
		_ = s.undoable(ctx, "a")
		_, _ = ping.Await(ctx, "await 1", day)
		if onceward.Added(ctx, "check") {
			_ = s.step(ctx, "check", 0)
		}
		if !onceward.Added(ctx, "no fax") {
			_ = s.undoable(ctx, "fax")
		}
		_ = s.step(ctx, onceward.Renamed(ctx, "b", "bill"), 0)
		onceward.Undo(ctx, "unb", s.provider("unb", 0))
		_, _ = script("await 2", "sleep")(s, ctx, job)
		return fmt.Sprint(onceward.Added(ctx, "check")), nil
	}
	for signalsBefore, calls := range []string{"a check bill", "a fax b"} {
		bubble(t, func(r *rig) {
			s, p := r.begun(script("a", "await 1", "fax", "b", "await 2", "sleep"))
			for i := range 2 {
				if i == signalsBefore {
					s.deploy(changed)
				}
				s.do(p, "go on")
				p.settle()
			}
			p.pass(25*time.Hour, 5*time.Hour)
			s.wantCalls(calls)
			s.wantResult(p, fmt.Sprint(signalsBefore == 0))
		})
	}
}

func TestGateAtTheEndOfAnItemKnowsThatTheFanOutIsOver(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(fanOut([]string{"x"}, script("a"), "sleep"))
		s.deploy(fanOut([]string{"x"}, func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			err := s.undoable(ctx, "a")
			if onceward.Added(ctx, "more") {
				err = s.step(ctx, "more", 0)
			}
			return "", err
		}, "sleep"))
		p.pass(25*time.Hour, 5*time.Hour)
		s.wantCalls("a")
		s.wantResult(p, "heard")
	})
}

type (
	paid        struct{ Amount, Fee int }
	paidLess    struct{ Amount int }
	paidMore    struct{ Amount, Fee, Tip int }
	paidRenamed struct {
		Cents int `json:",omitzero"`
		Fee   int
	}
	paidNested struct{ Price struct{ Amount, Fee int } }
	paidV2     struct{ Cents int }
)

func (paidV2) DataVersion() string { return "2" }

func pays[R any](fresh R) code {
	return func(_ *saga, ctx context.Context, _ flowJob) (string, error) {
		result, _ := onceward.Step(ctx, "pay", func(context.Context, string) (R, error) { return fresh, nil })
		return fmt.Sprint(result), onceward.Sleep(ctx, "sleep", time.Hour)
	}
}

func TestStoredResultIsReadRightlyOrNotAtAll(t *testing.T) {
	upcast := runtime.Upcast("", func(old paid) paidV2 { return paidV2{old.Amount * 100} })
	for name, c := range map[string]struct {
		changed      code
		options      []runtime.Option
		result, held string
	}{
		"a field removed":   {changed: pays(paidLess{}), result: "{42}"},
		"a field added":     {changed: pays(paidMore{}), result: "{42 1 0}"},
		"a field renamed":   {changed: pays(paidRenamed{}), held: `the field "Amount"`},
		"the fields moved":  {changed: pays(paidNested{}), held: `the field "Amount"`},
		"a version":         {changed: pays(paidV2{}), held: "add runtime.Upcast"},
		"a version, upcast": {changed: pays(paidV2{}), options: []runtime.Option{upcast}, result: "{4200}"},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				s, p := r.begun(pays(paid{42, 1}), c.options...)
				s.deploy(c.changed)
				p.pass(2*time.Hour, time.Hour)
				if c.held != "" {
					p.wantHeld(c.held)
					return
				}
				s.wantResult(p, c.result)
			})
		})
	}
}

func TestPanicUndoesNothing(t *testing.T) {
	for where, panics := range map[string]func(context.Context){
		"between steps": func(context.Context) { panic("a bad build") },
		"in a step": func(ctx context.Context) {
			_, _ = onceward.Step(ctx, "b", func(context.Context, string) (string, error) { panic("a bad build") })
		},
		"in an item": func(ctx context.Context) {
			_ = onceward.Each(ctx, []string{"x"}, self, func(context.Context, string) error { panic("a bad build") })
		},
	} {
		t.Run(where, func(t *testing.T) {
			bubble(t, func(r *rig) {
				s, p := r.begun(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
					_ = s.undoable(ctx, "a")
					panics(ctx)
					return "", onceward.Reject(errInjected)
				}, runtime.MaxAttempts(2))
				p.recover()
				job := p.wantHeld("a bad build")
				s.deploy(script("a", "b"))
				p.retry(job, false)
				s.wantCalls("a b")
				s.wantResult(p, "heard")
			})
		})
	}
}
