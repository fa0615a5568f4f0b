package engine_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

// countRequests counts the storage requests that some work causes, including those
// that follow it in the background. Reads of the settings that all work shares are left out.
// Chance decides which wake-ups share a shard, so unless mayShare is set, each that is dropped counts as a request.
func (p *process) countRequests(mayShare bool, work func()) (all, expiryNotes int64) {
	var n, notes atomic.Int64
	p.always(func(q request) bool { return q.backbone == "" && q.partition.Key != "control" }, func(q request, do func() error) error {
		if n.Add(1); q.partition.Key == "expiry-0" {
			notes.Add(1)
		} else if !mayShare && q.has(store.Delete, layout.WakeupPrefix) && !isWakeup(q) {
			n.Add(int64(len(q.ops) - 1))
		}
		time.Sleep(5 * time.Millisecond)
		return do()
	})
	defer p.mend()
	work()
	for range 2 {
		synctest.Wait()
		due := p.takeJobDue()
		together(len(due), func(i int) { p.runJob(due[i]) })
		time.Sleep(2500 * time.Millisecond)
	}
	return n.Load(), notes.Load()
}

func TestTenStepsTakeFifteenRequests(t *testing.T) {
	for _, native := range []bool{false, true} {
		bubble(t, func(r *rig) {
			r.native = native
			s := r.saga(func(s *saga, ctx context.Context, job flowJob) (string, error) {
				for i := range 5 {
					_, _ = onceward.Commit(ctx, job.Partition, fmt.Sprint("commit ", i), func(tx *onceward.Tx) error {
						tx.Put(fmt.Sprint(i), counter{})
						return nil
					})
					_ = s.step(ctx, fmt.Sprint("call ", i), 0)
				}
				return "done", nil
			})
			p := r.start()
			all, notes := p.countRequests(false, func() { s.do(p, "start") })
			s.wantResult(p, "done")
			want(r, "expiry notes, of which a partition needs one a day", notes, 1)
			want(r, "the other requests of one workflow", all-notes, 15)

			const many = 20
			all, _ = p.countRequests(true, func() {
				together(many, func(i int) { p.deliver(fmt.Sprint("e", i), fmt.Sprintf(`{"Key":"p%d","Do":"start"}`, i)) })
			})
			want(r, "ended", len(p.jobs(layout.Done)), many+1)
			want(r, fmt.Sprint(all, " requests, expiry notes included, are at most 15 each"), all <= 15*many, true)
		})
	}
}

func TestResumingCostsTheSameAfterAnyNumberOfSteps(t *testing.T) {
	requests := map[int]int64{}
	for _, steps := range []int{10, 1000} {
		bubble(t, func(r *rig) {
			s := r.saga(func(s *saga, ctx context.Context, _ flowJob) (string, error) {
				for i := range steps {
					_ = s.add(ctx, fmt.Sprint(i), []string{"a", "b", fmt.Sprint("p", i)}[i%3], 1)
				}
				return ping.Await(ctx, "await", day)
			})
			p := r.start()
			s.do(p, "start")
			p.settle()
			clear(s.tries)
			other := r.start()
			all, notes := other.countRequests(false, func() { s.do(other, "go on") })
			s.wantResult(other, "go on")
			want(r, "closures that ran again", len(s.tries), 0)
			requests[steps] = all - notes
		})
	}
	if requests[10] != requests[1000] {
		t.Errorf("requests to resume, by finished steps: %v", requests)
	}
}

func TestWorkflowOnRealStores(t *testing.T) {
	onRealStores(t, func(r *rig) {
		r.native = true
		home, stock, waiting, ended := counters.Partition(rand.Text()), rand.Text(), make(chan struct{}, 100), make(chan struct{})
		s := &saga{rig: r, keys: map[string]bool{}, tries: map[string]int{}}
		runtime.OnWorkflow(r.app, "Flow", flow, func(ctx context.Context, _ flowJob) (string, error) {
			onceward.Undo(ctx, "last", func(context.Context, string) error { close(ended); return nil })
			_, _ = s.add(ctx, "own", home.Key, 1), s.add(ctx, "reserve", stock, 1)
			onceward.Undo(ctx, "release", func(ctx context.Context, _ string) error { return s.add(ctx, "take", stock, -1) })
			_ = onceward.Each(ctx, []string{"x", "y"}, self, s.undoable)
			heard, _ := ping.Await(ctx, "first", day)
			if _, err := ping.Await(ctx, "second", day); heard == "hello" && err != nil {
				waiting <- struct{}{}
			}
			return "", nil
		})
		runtime.OnEvent(r.app, "Handle", added, receipt, func(ctx context.Context, e onceward.Event[input]) error {
			_, err := onceward.Commit(ctx, counters.Partition(e.Data.Key), "do", func(tx *onceward.Tx) error {
				switch e.ID {
				case "start":
					flow.Start(tx, awkwardKey, e.Data)
				case "signal":
					ping.Send(tx, home, awkwardKey, "hello")
				default:
					return tx.CancelJob(awkwardKey)
				}
				return nil
			})
			return err
		})
		p := r.start()
		p.deliver("signal", `{"Key":"`+stock+`"}`)
		p.deliver("start", `{"Key":"`+home.Key+`"}`)
		p.sweepUntil(waiting)
		p.deliver("cancel", `{"Key":"`+home.Key+`"}`)
		p.sweepUntil(ended)
		r.must(p.in.Close(r.Context()))
		want(r, "counts", fmt.Sprint(r.count(home.Key), r.count(stock), len(s.calls)), "1 0 4")

		job, err := p.in.Engine.Tasks.Get(r.Context(), layout.TaskRef{Partition: layout.UserPartition(string(home.Table), home.Key), ID: layout.EscapeKey(awkwardKey)})
		r.must(err)
		want(r, "state", job.State, layout.Cancelled)
	})
}

func (p *process) sweepUntil(done <-chan struct{}) {
	for limit := time.After(time.Minute); ; {
		select {
		case <-done:
			return
		case <-time.After(200 * time.Millisecond):
			p.sweep()
		case <-limit:
			want(p.rig, "it happened within a minute", false, true)
		}
	}
}

func TestStepsAreListedForPeople(t *testing.T) {
	bubble(t, func(r *rig) {
		s, p := r.saga(script("a", "sleep", "await")), r.start()
		listed := func(state layout.State) string {
			steps, err := inspect.Steps(r.Context(), p.in.Engine, p.onlyJob(state))
			r.must(err)
			var lines []string
			for _, step := range steps {
				text, _, _ := strings.Cut(step.Detail, " until")
				lines = append(lines, strings.TrimSpace(step.Name+" "+step.State+" "+text))
			}
			return strings.Join(lines, "; ")
		}
		s.do(p, "start")
		p.pass(26*time.Hour, time.Hour)
		want(r, "steps", listed(layout.Pending), `a done "a"; una standing by; sleep done; await waiting for the signal "ping"`)
		s.do(p, "cancel")
		p.settle()
		want(r, "steps", listed(layout.Cancelled), `a done "a"; una done; sleep done; await abandoned`)
	})
}
