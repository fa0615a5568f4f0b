package engine_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

// family returns a workflow that runs one code as the parent, and another as each of its children.
func family(parent, child code) code {
	return func(s *saga, ctx context.Context, job flowJob) (string, error) {
		if job.ID == "k" {
			return parent(s, ctx, job)
		}
		return child(s, ctx, job)
	}
}

func numbered(n int) (items []string) {
	for i := range n {
		items = append(items, fmt.Sprint(i))
	}
	return items
}

func TestFanOutOfChildrenKeepsItsLimitAndReportsFailures(t *testing.T) {
	bubble(t, func(r *rig) {
		var underWay, most atomic.Int32
		parent := func(_ *saga, ctx context.Context, _ flowJob) (string, error) {
			call := func(ctx context.Context, item string) (string, error) {
				return flow.Call(ctx, "bill", input{Key: item})
			}
			var failed []string
			for _, outcome := range onceward.EachResult(ctx, numbered(40), self, call, onceward.AtMost(5)) {
				if errors.Is(outcome.Err, onceward.ErrFailed) {
					failed = append(failed, outcome.Key)
				} else if outcome.Result != "billed "+outcome.Key {
					return "", outcome.Err
				}
			}
			return fmt.Sprint(failed), nil
		}
		child := func(s *saga, ctx context.Context, job flowJob) (string, error) {
			count := func(name string, n int32) {
				_, _ = onceward.Step(ctx, name, func(context.Context, string) (int, error) {
					most.Store(max(most.Load(), underWay.Add(n)))
					return 0, nil
				})
			}
			count("begin", 1)
			_ = onceward.Sleep(ctx, "sleep", time.Duration(len(job.Data.Key))*time.Minute)
			count("end", -1)
			switch job.Data.Key {
			case "7":
				return "", onceward.Reject(errInjected)
			case "23":
				return onceward.Step(ctx, "never", func(context.Context, string) (string, error) { return "", onceward.NotHappened(errInjected) })
			}
			return "billed " + job.Data.Key, nil
		}
		s, p := r.begun(family(parent, child), runtime.MaxAttempts(2))
		p.pass(30*time.Minute, 10*time.Second)
		s.wantResult(p, "[7 23]")
		want(r, "most at once", most.Load(), 5)
		want(r, "ended", len(p.jobs(layout.Done)), 41)
		want(r, "wake-ups", len(r.keys("w|")), 0)
	})
}

func TestChildSurvivesDeathAtEveryStepAndIsUndoneBeforeItsParent(t *testing.T) {
	parent := func(s *saga, ctx context.Context, _ flowJob) (string, error) {
		_ = s.undoable(ctx, "parent")
		return flow.Call(ctx, "child", input{Key: "a"})
	}
	child := func(s *saga, ctx context.Context, _ flowJob) (string, error) {
		_ = s.undoable(ctx, "child")
		return "billed", onceward.Sleep(ctx, "sleep", 25*time.Second)
	}
	for _, cancels := range []bool{false, true} {
		eachDeath(t, func(r *rig, arm func(*process)) {
			s := r.saga(family(parent, child))
			victim := r.start()
			survivor := r.start()
			s.do(survivor, "start")
			arm(victim)
			victim.pass(20*time.Second, 10*time.Second)
			if cancels {
				s.do(survivor, "cancel")
			}
			victim.pass(50*time.Second, 10*time.Second)
			victim.mend()
			survivor.pass(8*time.Minute, time.Minute)
			calls := fmt.Sprint(s.calls)
			if s.do(survivor, "result"); s.answer == "billed" { // a cancel may come too late to stop the child
				want(r, "calls", calls, "[parent child]")
				return
			}
			want(r, "it was cancelled", cancels && s.answer == onceward.ErrCancelled.Error(), true)
			want(r, calls, slices.Contains([]string{"[]", "[parent unparent]", "[parent child unchild unparent]"}, calls), true)
			want(r, "unfinished", len(survivor.jobs(layout.Pending, layout.Claimed, layout.Quarantined)), 0)
		})
	}
}

func TestWorkflowThatRestartsHasANewChildEachRound(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.begun(family(func(_ *saga, ctx context.Context, job flowJob) (string, error) {
			_, _ = flow.Call(ctx, "bill", job.Data)
			_ = onceward.Sleep(ctx, "month", day)
			return "", job.Restart(job.Data)
		}, script("bill")))
		p.pass(2*day+12*time.Hour, time.Hour)
		s.wantCalls("bill bill bill")
	})
}

// rowCounter counts the rows that ranges yield from one partition.
type rowCounter struct {
	store.Store
	rows atomic.Int64
}

func (c *rowCounter) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	return func(yield func(store.Row, error) bool) {
		for row, err := range c.Store.Range(ctx, p, r) {
			if p.Key == "a" {
				c.rows.Add(1)
			}
			if !yield(row, err) {
				return
			}
		}
	}
}

func TestItemsThatWakeOneByOneDoNotRereadTheJournal(t *testing.T) {
	const items = 120
	bubble(t, func(r *rig) {
		counted := &rowCounter{Store: r.store}
		r.store = counted
		s, p := r.begun(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
			all := numbered(items)
			return "done", onceward.Each(ctx, all, self, func(ctx context.Context, item string) error {
				_ = onceward.Sleep(ctx, "sleep", time.Duration(slices.Index(all, item))*time.Minute)
				return s.step(ctx, "call", 0)
			})
		})
		p.pass(items*time.Minute, time.Minute)
		s.wantResult(p, "done")
		want(r, fmt.Sprint(counted.rows.Load(), " rows read are at most one for each item"), counted.rows.Load() <= items, true)
	})
}
