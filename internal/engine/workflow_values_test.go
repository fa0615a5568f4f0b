package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

type declined struct{ Code string }

func (d *declined) Error() string  { return "declined: " + d.Code }
func (d *declined) Reason() string { return d.Code }

type sealed struct{ code string }

func (s sealed) Error() string { return s.code }

func rejects(ctx context.Context, cause error) error {
	_, err := onceward.Step(ctx, "charge", func(context.Context, string) (int, error) { return 7, onceward.Reject(cause) })
	return err
}

func TestEveryRunSeesTheSameValues(t *testing.T) {
	bubble(t, func(r *rig) {
		views := map[string]int{}
		s, p := r.begun(func(s *saga, ctx context.Context, job flowJob) (string, error) {
			var before, after, row counter
			absent := job.Partition.Get(ctx, "counter", &before)
			_ = s.add(ctx, "first", "a", 1)
			_ = job.Partition.Get(ctx, "counter", &after)
			var scanned []int64
			for range job.Partition.Scan(ctx, onceward.Range{}, &row) {
				scanned = append(scanned, row.N)
			}
			info, _ := job.Partition.Job(ctx, "k")
			_ = s.add(ctx, "second", "a", 1)
			err := rejects(ctx, fmt.Errorf("%w: %w", errInjected, &declined{"stolen"}))
			card, _ := errors.AsType[*declined](err)
			views[fmt.Sprint(errors.Is(absent, onceward.ErrNotFound), after.N, scanned, errors.Is(err, errInjected), card.Code,
				"|", job.Due.UnixMicro(), info.Due.UnixMicro(), fmt.Sprintf("%T", err))]++
			return script("sleep 1", "sleep 2")(s, ctx, job)
		})
		p.pass(3*day, 5*time.Hour)
		s.wantResult(p, "heard")
		want(r, fmt.Sprint("views ", views), len(views), 1)
		for view, runs := range views {
			want(r, "runs", runs, 3)
			want(r, view, strings.HasPrefix(view, "true 1 [1] truestolen|"), true)
		}
	})
}

func TestWhatCannotBeTheSameOnAResumeIsHeld(t *testing.T) {
	for reason, mistake := range map[string]func(*saga, context.Context){
		"the field code of engine_test.sealed is not exported": func(s *saga, ctx context.Context) {
			_, _ = onceward.Step(ctx, "quote", func(ctx context.Context, key string) ([]sealed, error) { return nil, s.provider("quote", 0)(ctx, key) })
		},
		"match its concrete type": func(_ *saga, ctx context.Context) {
			var reasoned interface{ Reason() string }
			errors.As(rejects(ctx, &declined{"stolen"}), &reasoned)
		},
		"exported fields of a engine_test.sealed": func(_ *saga, ctx context.Context) {
			_, _ = errors.AsType[sealed](rejects(ctx, sealed{"stolen"}))
		},
		"use onceward.Each and not goroutines": func(_ *saga, ctx context.Context) {
			var group sync.WaitGroup
			for _, name := range []string{"hotel", "flight"} {
				group.Go(func() {
					_, _ = onceward.Step(ctx, name, func(context.Context, string) (int, error) {
						time.Sleep(time.Second) // on the bubble's clock
						return 0, nil
					})
				})
			}
			group.Wait()
		},
		"over the limit of 1048576": func(_ *saga, ctx context.Context) {
			_, _ = onceward.Step(ctx, "list", func(context.Context, string) (string, error) { return strings.Repeat("x", 1<<20), nil })
		},
	} {
		t.Run(reason, func(t *testing.T) {
			bubble(t, func(r *rig) {
				s, p := r.begun(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
					_ = s.undoable(ctx, "a")
					mistake(s, ctx)
					return "", s.step(ctx, "after", 0)
				})
				p.wantHeld(reason)
				s.wantCalls("a")
			})
		})
	}
}

func TestStableIDIsTheSameInAStepAndItsUndo(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			_ = onceward.Each(ctx, []string{"x", "y"}, self, func(ctx context.Context, _ string) error {
				note := func(ctx context.Context, _ string) error {
					s.try(onceward.StableID(ctx, "booking"))
					return nil
				}
				_, err := onceward.Step(ctx, "book", func(ctx context.Context, key string) (int, error) { return 0, note(ctx, key) })
				onceward.Undo(ctx, "cancel", note)
				return errors.Join(err, note(ctx, ""))
			})
			return "", onceward.Reject(errInjected)
		})
		s.wantResult(p, onceward.ErrFailed.Error())
		want(r, "ids", len(s.tries), 2)
		for _, uses := range s.tries {
			want(r, "uses of an item's id", uses, 3)
		}
	})
}

type stay struct{ Until time.Time }

func (s stay) Validate() error {
	if time.Now().After(s.Until) {
		return errors.New("it is over")
	}
	return nil
}

func TestPayloadIsValidatedOnlyBeforeTheFirstStep(t *testing.T) {
	const visit onceward.Workflow[stay, bool] = "visit"
	bubble(t, func(r *rig) {
		runtime.OnWorkflow(r.app, "Visit", visit, func(ctx context.Context, _ onceward.Job[stay]) (bool, error) {
			return true, onceward.Sleep(ctx, "stay", 2*time.Hour)
		})
		r.commits(func(tx *onceward.Tx) error {
			visit.Start(tx, "begins in time", stay{time.Now().Add(time.Hour)})
			visit.Start(tx, "begins too late", stay{time.Now().Add(time.Hour)}, onceward.At(time.Now().Add(2*time.Hour)))
			return nil
		})
		p := r.start()
		p.deliver("e1", keyA)
		p.pass(3*time.Hour, 20*time.Minute)
		want(r, "done", p.onlyJob(layout.Done).Ref.ID, "begins in time")
		p.wantHeld("it is over")
	})
}

func TestResultsOfAMegabyteSurviveAWaitAndExpire(t *testing.T) {
	large := strings.Repeat("x", 1<<20-2)
	bubble(t, func(r *rig) {
		s, _ := r.begun(func(s *saga, ctx context.Context, job flowJob) (string, error) {
			same := true
			for i, partition := range []string{"a", "b", "a", "b"} {
				called, _ := onceward.Step(ctx, fmt.Sprint("call ", i), func(context.Context, string) (string, error) { return large, nil })
				committed, _, _ := onceward.CommitResult(ctx, counters.Partition(partition), fmt.Sprint("commit ", i), func(tx *onceward.Tx) (string, error) {
					if i < 2 {
						tx.Put("counter", counter{1})
					}
					return large, nil
				})
				same = same && called == large && committed == large
			}
			return map[bool]string{true: large}[same], onceward.Sleep(ctx, "sleep", time.Hour)
		})
		p := r.start()
		p.pass(2*time.Hour, time.Hour)
		s.do(p, "result")
		want(r, "the result is whole", s.answer == large, true)
		p.pass(80*day, 5*day)
		want(r, "rows", strings.Join(r.keys("!ow:"), " "), strings.Join(r.pinned(), " "))
	})
}

func TestCommitOfAWholeBatchIsAStepToo(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(func(s *saga, ctx context.Context, job flowJob) (string, error) {
			_ = s.undoable(ctx, "a")
			_, err := onceward.Commit(ctx, job.Partition, "fill", func(tx *onceward.Tx) error {
				for i := range 99 {
					tx.Put(fmt.Sprint("row", i), counter{})
				}
				return nil
			})
			return "done", err
		})
		s.wantResult(p, "done")
		want(r, "rows", len(r.keys("row")), 99)
	})
}

func TestProgressIsPolledAndNeverGoesBack(t *testing.T) {
	const stage onceward.Progress[int] = "stage"
	bubble(t, func(r *rig) {
		var polled []int
		runtime.OnEvent(r.app, "Poll", onceward.EventType[input]("test.added"), receipt, func(ctx context.Context, _ onceward.Event[input]) error {
			n, err := stage.Get(ctx, counters.Partition("a"), "k")
			if errors.Is(err, onceward.ErrNotFound) {
				n = -1
			}
			polled = append(polled, n)
			return nil
		})
		var p *process
		poll := func() { p.post("Poll", "event", rawEvent(fmt.Sprint(len(polled)), keyA)) }
		s := r.saga(func(_ *saga, ctx context.Context, _ flowJob) (string, error) {
			for i := range 3 {
				_, _ = onceward.Step(ctx, fmt.Sprint("step ", i), func(context.Context, string) (int, error) {
					poll()
					return 0, nil
				})
				stage.Report(ctx, i+1)
				if i == 1 {
					_ = onceward.Sleep(ctx, "sleep", time.Hour)
				}
			}
			return "", nil
		})
		p = r.start()
		s.do(p, "start")
		p.pass(2*time.Hour, 20*time.Minute)
		poll()
		want(r, "polled", fmt.Sprint(polled), "[-1 1 2 3]")
	})
}

func TestReadThatTheHandlerHasNotActedOnIsMadeAgain(t *testing.T) {
	for name, tryLater := range map[string]func() error{
		"an error": func() error { return errInjected },
		"a snooze": func() error { return onceward.Snooze(time.Minute) },
	} {
		for _, cancelled := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				bubble(t, func(r *rig) {
					s, p := r.begun(func(s *saga, ctx context.Context, job flowJob) (string, error) {
						_ = s.undoable(ctx, "a")
						if job.Partition.Get(ctx, "ready", &counter{}) != nil {
							return "", tryLater()
						}
						return "done", nil
					})
					if cancelled {
						s.do(p, "cancel")
						p.recover()
						s.wantCalls("a una")
						return
					}
					_, err := r.store.Apply(r.Context(), layout.UserPartition(string(counters), "a"), []store.Op{{Action: store.Insert, Key: "ready", Columns: store.Columns{}}})
					r.must(err)
					p.recover()
					s.wantResult(p, "done")
				})
			})
		}
	}
}
