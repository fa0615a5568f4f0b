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

func self(s string) string { return s }

func TestSwallowingAWaitDoesNotLetTheWorkflowRunOn(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.saga(script("a", "sleep", "b", "await", "c")), r.start()
		s.wantResult(p, "job counters/a/k")
		s.do(p, "start")
		p.pass(23*time.Hour, time.Hour)
		s.wantCalls("a")
		s.wantResult(p, onceward.ErrRunning.Error())
		p.pass(3*time.Hour, time.Hour)
		s.wantCalls("a b")
		s.do(p, "one")
		p.settle()
		s.wantCalls("a b c")
		s.wantResult(p, "heard one")
		want(r, "tries of the first step", s.tries["a"], 1)
	})
}

func TestCodeThatDoesNotFitItsJournalIsParkedForRepair(t *testing.T) {
	for reason, wrong := range map[string]func(*saga, context.Context, flowJob) (string, error){
		`step "a" was Step when it ran, and is now Commit`: func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			_ = s.add(ctx, "a", "a", 1)
			return "", s.step(ctx, "after", 0)
		},
		`step "a" no longer fits what it stored`: func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			_, _ = onceward.Step(ctx, "a", func(context.Context, string) (int, error) { return 1, nil })
			return "", s.step(ctx, "after", 0)
		},
		`two steps have the name "sleep"`: script("a", "sleep", "sleep", "after"),
	} {
		bubble(t, func(r *rig) {
			right := script("a", "sleep", "b")
			s, p := r.saga(right), r.start()
			s.do(p, "start")
			p.settle()
			s.deploy(wrong)
			p.pass(25*time.Hour, time.Hour)
			job := p.onlyJob(layout.Quarantined)
			want(r, job.Reason, strings.Contains(job.Reason, reason), true)
			s.wantCalls("a")

			s.deploy(right)
			_, err := p.in.Engine.Tasks.Retry(r.Context(), job, task.RetryOptions{})
			r.must(err)
			p.settle()
			s.wantCalls("a b")
		})
	}
}

// Whether the workflow ends or is cancelled, no death loses or doubles a step or an Undo.
func TestWorkflowSurvivesDeathAtEveryStep(t *testing.T) {
	for _, next := range []string{"shipped", "cancel"} {
		eachDeath(t, func(r *rig, arm func(*process)) {
			s := r.saga(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
				for _, partition := range []string{"a", "stock", "shelf"} {
					if err := s.add(ctx, "add to "+partition, partition, 1); err != nil {
						return "", err
					}
					onceward.Undo(ctx, "take from "+partition, func(ctx context.Context, _ string) error { return s.add(ctx, "take", partition, -1) })
				}
				return script("charge", "await", "thank")(s, ctx, flowJob{})
			})
			victim, survivor := r.start(), r.start()
			arm(victim)
			for _, what := range []string{"start", next} {
				if data := fmt.Sprintf(`{"Key":"a","Do":%q}`, what); !victim.send(what, data) {
					survivor.deliver(what, data)
				}
				victim.pass(20*time.Second, 10*time.Second)
			}
			victim.mend()
			survivor.pass(20*time.Minute, time.Minute)
			counts := fmt.Sprint(r.count("a"), r.count("stock"), r.count("shelf"))
			if next == "cancel" {
				s.wantResult(survivor, onceward.ErrCancelled.Error())
				want(r, "counts", counts, "0 0 0")
				if len(s.calls) > 0 {
					s.wantCalls("charge uncharge")
				}
			} else {
				s.wantResult(survivor, "heard shipped")
				want(r, "counts", counts, "1 1 1")
				s.wantCalls("charge thank")
			}
			want(r, "wake-ups that are due", len(r.keys(layout.DueKey(time.Now())[:10])), 0)
		})
	}
}

func TestSignalsAreKeptUntilTakenInOrder(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.saga(script("sleep", "await 1", "await 2", "await 3", "await 4")), r.start()
		p.deliver("early", `{"Key":"a","Do":"before-the-start"}`)
		p.deliver("early", `{"Key":"a","Do":"before-the-start"}`)
		p.pass(30*day, day)
		s.do(p, "start")
		p.settle()
		s.do(p, "before-the-wait")
		p.pass(40*day, day)
		p.deliver("far", `{"Key":"b","Do":"from-elsewhere"}`)
		p.deliver("far", `{"Key":"b","Do":"from-elsewhere"}`)
		p.pass(370*day, 10*day)
		p.pass(20*day, 10*day)
		s.wantResult(p, "heard before-the-start before-the-wait from-elsewhere nothing")
	})
}

func TestSignalIsNotLostToARace(t *testing.T) {
	for name, race := range map[string]func(*saga, *process, *process){
		"with the start": func(s *saga, sender, worker *process) {
			open := sender.gate(isCommit)
			wait := background(func() { sender.deliver("e", `{"Key":"a","Do":"one"}`) })
			s.do(worker, "start")
			worker.pass(20*time.Second, 10*time.Second)
			open()
			wait()
		},
		"with the wait": func(s *saga, sender, worker *process) {
			open := worker.gate(func(q request) bool { return q.setsJob(layout.Pending) && !isCommit(q) })
			s.do(worker, "start")
			wait := background(func() { worker.pass(10*time.Second, 10*time.Second) })
			time.Sleep(11 * time.Second)
			sender.deliver("e", `{"Key":"a","Do":"one"}`)
			open()
			wait()
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				s, sender, worker := r.saga(script("await")), r.start(), r.start()
				race(s, sender, worker)
				worker.recover()
				s.wantResult(worker, "heard one")
			})
		})
	}
}

func TestSignalWithdrawsItsTimeoutAndReachesNoLaterWorkflow(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.saga(script("sleep", "await")), r.start()
		s.do(p, "start")
		p.pass(26*time.Hour, time.Hour)
		s.do(p, "one")
		s.do(p, "spare")
		p.settle()
		s.wantResult(p, "heard one")
		want(r, "wake-ups", len(r.keys("w|")), 0)

		s.do(p, "late")
		s.do(p, "start")
		p.pass(26*time.Hour, time.Hour)
		s.do(p, "two")
		p.settle()
		s.wantResult(p, "heard two")
	})
}

func TestYearsWaitCostsNothingKeepsEverythingAndIsThenPurged(t *testing.T) {
	bubble(t, func(r *rig) {
		large := strings.Repeat("x", 100_000)
		s := r.saga(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			s.try("handler")
			_, _ = s.add(ctx, "own", "a", 1), s.add(ctx, "other", "b", 1)
			sent, _ := onceward.Once(ctx, "send", func(ctx context.Context, key string) (string, error) {
				return large, s.provider("send", 0)(ctx, key)
			})
			_, _ = s.step(ctx, "call", 0), onceward.Sleep(ctx, "year", 365*day)
			heard, err := ping.Await(ctx, "await", 0)
			return fmt.Sprint(heard, " ", sent == large), err
		})
		p := r.start()
		s.do(p, "start")
		p.settle()
		s.do(p, "kept")
		p.pass(360*day, 10*day)
		want(r, "runs", s.tries["handler"], 1)
		want(r, "wake-ups", len(r.keys("w|")), 1)
		p.pass(10*day, 5*day)
		s.wantResult(p, "kept true")
		want(r, "tries", fmt.Sprint(s.tries), "map[call:1 handler:2 other:1 own:1 send:1]")
		p.pass(80*day, 5*day)
		want(r, "rows", strings.Join(r.keys("!ow:"), " "), strings.Join(r.pinned(), " "))
	})
}

// pinned returns the keys of the receipts that the app keeps for good.
func (r *rig) pinned() (keys []string) {
	for row, err := range r.store.Range(r.Context(), layout.Table("onceward").Control(), layout.WithPrefix("!ow:", 0)) {
		r.must(err)
		keys = append(keys, row.Key)
	}
	return keys
}

func TestAttemptsCountForEachStep(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.saga(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			for i := range 6 {
				_ = s.step(ctx, fmt.Sprint(i), 2)
			}
			return "", s.step(ctx, "hopeless", 100)
		}, runtime.MaxAttempts(3))
		p := r.start()
		s.do(p, "start")
		p.pass(time.Hour, time.Minute)
		s.wantCalls("0 1 2 3 4 5 hopeless")
		want(r, "tries", s.tries["hopeless"], 3)
		want(r, "with nothing to undo, it can be retried", p.onlyJob(layout.Quarantined).Workflow.Undoing, false)
	})
}

func TestStepsThatOutlastOneRunUseNoAttempt(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.saga(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			for i := range 5 {
				if _, err := onceward.Step(ctx, fmt.Sprint(i), func(ctx context.Context, _ string) (int, error) {
					time.Sleep(10 * time.Second)
					return s.try("slow"), ctx.Err()
				}); err != nil {
					return "", err
				}
			}
			return "done", nil
		}, runtime.MaxAttempts(1))
		p := r.start()
		s.do(p, "start")
		p.recover()
		s.wantResult(p, "done")
		want(r, "tries", s.tries["slow"], 5)
	})
}

func TestRefusalThatAWorkflowActedOnIsFinal(t *testing.T) {
	errNone := errors.New("none left")
	for _, partition := range []string{"a", "b"} {
		bubble(t, func(r *rig) {
			s := r.saga(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
				_, refusal := onceward.Commit(ctx, counters.Partition(partition), "reserve", func(tx *onceward.Tx) error {
					if s.try("reserve") < 3 {
						return errNone
					}
					tx.Put("counter", counter{N: 1})
					return nil
				})
				if s.try("run") == 1 {
					return "", refusal // so it is decided afresh
				}
				_, declined := onceward.Step(ctx, "charge", func(context.Context, string) (int, error) {
					return s.try("charge"), onceward.Reject(errNone)
				})
				return fmt.Sprint(errors.Is(refusal, errNone), errors.Is(declined, errNone)), onceward.Sleep(ctx, "sleep", time.Hour)
			})
			p := r.start()
			s.do(p, "start")
			p.pass(2*time.Hour, 10*time.Minute)
			s.wantResult(p, "true true")
			want(r, "tries", fmt.Sprint(s.tries), "map[charge:1 reserve:2 run:3]")
		})
	}
}

func TestItemsOfEachWaitSideBySide(t *testing.T) {
	bubble(t, func(r *rig) {
		var items []string
		for i := range 150 {
			items = append(items, fmt.Sprint("item", i))
		}
		s := r.saga(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			_ = onceward.Each(ctx, items, self, func(ctx context.Context, item string) error {
				if item != "item0" {
					_ = onceward.Sleep(ctx, "sleep", day)
				}
				_ = s.step(ctx, "call", 0)
				return nil
			})
			return "done", s.step(ctx, "last", 0)
		})
		p := r.start()
		s.do(p, "start")
		p.settle()
		s.wantCalls("call")
		p.pass(25*time.Hour, time.Hour)
		s.wantResult(p, "done")
		want(r, "calls", len(s.calls), 151)
		want(r, "tries", fmt.Sprint(s.tries), "map[call:150 last:1]")
	})
}

func TestLongWorkflowIsWarnedAndRestartsWithItsSignals(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.saga(func(s *saga, ctx context.Context, job flowJob) (string, error) {
			if job.Data.Do == "again" {
				return script("a", "await")(s, ctx, job)
			}
			for i := range 5000 {
				onceward.Undo(ctx, fmt.Sprint(i), s.provider("never", 0))
			}
			_, _ = s.step(ctx, "a", 0), onceward.Sleep(ctx, "sleep", 100*day)
			return "", job.Restart(input{Key: "a", Do: "again"})
		})
		p := r.start()
		s.do(p, "start")
		p.settle()
		want(r, "warnings", r.logged("have it return Job.Restart"), 1)
		s.do(p, "pending")
		p.pass(100*day, 100*day)
		p.settle()
		s.wantResult(p, "heard pending")
		s.wantCalls("a a")
	})
}

func TestWorkflowCallsAreRefusedInAnOrdinaryJob(t *testing.T) {
	bubble(t, func(r *rig) {
		r.schedules(leased, func(ctx context.Context, _ flowJob) error { return onceward.Sleep(ctx, "nap", time.Hour) })
		p := r.start()
		p.deliver("e1", keyA)
		p.pass(2*time.Hour, 10*time.Minute)
		want(r, "the fix is named", strings.Contains(p.onlyJob(layout.Quarantined).Reason, "runtime.OnWorkflow"), true)
	})
}
