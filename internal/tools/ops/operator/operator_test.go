package operator_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

var (
	call        = work.Call{ID: "test", Log: zap.NewNop()}
	poisoned    = manifest.Function{Name: "Poisoned", Declaration: "Receipt", Filter: manifest.Filter{Types: []string{"t"}}}
	quarantined = operator.Filter{States: []layout.State{layout.Quarantined}}
)

// dying fails deletes, as if the process were killed between a task's write and its removal from the list.
type dying struct {
	store.Store
	now atomic.Bool
}

func (d *dying) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	if d.now.Load() && ops[0].Action == store.Delete {
		return nil, errors.New("killed")
	}
	return d.Store.Apply(ctx, p, ops)
}

// withQuarantine runs a test on a fake clock, with the events e0, e1 and so on in quarantine.
func withQuarantine(t *testing.T, n int, test func(*testing.T, *operator.Operator, *dying)) {
	synctest.Test(t, func(t *testing.T) {
		rows := &dying{Store: memory.New()}
		o := operator.New(&services.Services{Store: rows}, manifest.Manifest{Functions: []manifest.Function{poisoned}})
		for i := range n {
			must(t, o.Engine.Tasks.Quarantine(t.Context(), call, poisoned.Name, fmt.Appendf(nil, `{"id":"e%d","type":"t"}`, i), fmt.Errorf("row %d is bad", i)))
		}
		time.Sleep(time.Second)
		test(t, o, rows)
		must(t, o.Close())
	})
}

func TestForceIsOfferedForACheckThatOnlyItPasses(t *testing.T) {
	for _, check := range []error{work.ErrIDReused, work.ErrPartitionChanged, task.ErrEventTooOld} {
		withQuarantine(t, 0, func(t *testing.T, o *operator.Operator, _ *dying) {
			must(t, o.Engine.Tasks.Quarantine(t.Context(), call, poisoned.Name, []byte(`{"id":"e","type":"t"}`), fmt.Errorf("commit: %w", check)))
			var got []operator.Result
			for _, force := range []bool{false, true} {
				for result, err := range o.Apply(t.Context(), quarantined, operator.Action{Accept: task.RetryOptions{Force: force}}) {
					must(t, err)
					got = append(got, result)
				}
			}
			if len(got) != 2 || got[0].Verdict != operator.Refused || !strings.Contains(got[0].Why, "--force") || got[1].Verdict != operator.Queued {
				t.Errorf("%v: got %+v, want a refusal that offers --force, and then a replay", check, got)
			}
		})
	}
}

func tally(t *testing.T, o *operator.Operator, f operator.Filter, action operator.Action) (operator.Tally, error) {
	counts := operator.Tally{}
	for result, err := range o.Apply(t.Context(), f, action) {
		if err != nil {
			return counts, err
		}
		counts[result.Verdict]++
	}
	return counts, nil
}

func TestAListingHasEveryTaskOnce(t *testing.T) {
	withQuarantine(t, 90, func(t *testing.T, o *operator.Operator, _ *dying) {
		_, retryErr := tally(t, o, operator.Filter{Reason: "0 is", States: quarantined.States}, operator.Action{})
		_, cancelErr := tally(t, o, operator.Filter{Reason: "1 is", States: quarantined.States}, operator.Action{Cancel: true})
		must(t, errors.Join(retryErr, cancelErr))
		for want, states := range map[int][]layout.State{90: nil, 81: operator.Unfinished, 72: quarantined.States, 9: {layout.Cancelled}} {
			var ids []string
			for found, err := range o.Tasks(t.Context(), operator.Filter{States: states}) {
				must(t, err)
				ids = append(ids, found.EventID)
			}
			if slices.Sort(ids); len(ids) != want || len(slices.Compact(ids)) != want {
				t.Errorf("%v: want %d, each once: %v", states, want, ids)
			}
		}
	})
}

func TestAListingHasATaskOnceThoughItMovesMeanwhile(t *testing.T) {
	withQuarantine(t, 20, func(t *testing.T, o *operator.Operator, _ *dying) {
		listed := 0
		for found, err := range o.Tasks(t.Context(), operator.Filter{States: operator.Unfinished}) {
			must(t, err)
			listed++
			_, err = tally(t, o, operator.Filter{IDs: []string{found.Ref.String()}}, operator.Action{})
			must(t, err)
		}
		if listed != 20 {
			t.Errorf("%d tasks were listed, of 20", listed)
		}
	})
}

func TestAReplayKeepsItsRateAndTakesEachEventOnce(t *testing.T) {
	withQuarantine(t, 100, func(t *testing.T, o *operator.Operator, rows *dying) {
		// The app is still broken, so it quarantines events again while the command reads on.
		var runs atomic.Int32
		app := engine.New(engine.Config{Store: rows, Functions: []*work.Function{{Function: poisoned, Decode: func(event.Event) (work.Unit, error) {
			runs.Add(1)
			return work.Unit{}, errors.New("still bad")
		}}}})
		start := time.Now()
		go func() {
			for range 30 {
				time.Sleep(time.Second)
				_ = app.Sweeper.Sweep(t.Context(), call)
			}
		}()
		counts, err := tally(t, o, quarantined, operator.Action{Rate: 10})
		took := time.Since(start)
		time.Sleep(time.Minute)
		must(t, errors.Join(err, app.Close(t.Context())))
		if counts[operator.Queued] != 100 || runs.Load() != 100 || took < 9900*time.Millisecond {
			t.Errorf("%s in %s, and %d runs", counts, took, runs.Load())
		}
	})
}

func TestRunningAgainFinishesForAKilledCommand(t *testing.T) {
	for name, f := range map[string]operator.Filter{"by state": quarantined, "by id": {IDs: []string{"e0"}}} {
		withQuarantine(t, 1, func(t *testing.T, o *operator.Operator, rows *dying) {
			if len(f.IDs) > 0 { // the task's own id leads past the list
				stored, err := o.One(t.Context(), f)
				must(t, err)
				f.IDs = []string{stored.Ref.ID}
			}
			rows.now.Store(true)
			if _, err := tally(t, o, f, operator.Action{}); err == nil {
				t.Fatal("it was not killed")
			}
			rows.now.Store(false)
			time.Sleep(time.Second)
			_, err := tally(t, o, f, operator.Action{})
			must(t, err)
			if status, err := o.Engine.Sweeper.Status(t.Context(), 0); err != nil || status.Quarantined != 0 {
				t.Errorf("%s: %+v, %v", name, status, err)
			}
		})
	}
}

func TestGroupsStayFewWhateverTheReasons(t *testing.T) {
	groups := operator.Groups{}
	for i := range 1500 {
		groups.Add(operator.Row{Reason: fmt.Sprintf("café %d of 3f2a-%x failed\ngoroutine %d", i, i, i)})
		groups.Add(operator.Row{Reason: strings.Repeat("x", i)})
	}
	sorted := groups.Sorted()
	if len(sorted) != 1001 || sorted[0].Reason != "café # of # failed" || sorted[0].Count != 1500 || !sorted[1].Mixed || sorted[1].Count != 501 {
		t.Errorf("%d groups, starting with %+v", len(sorted), sorted[:2])
	}
}

func TestGroupsKeepDifferentCausesApart(t *testing.T) {
	for _, c := range []struct {
		a, b  string
		apart bool
	}{
		{"charge 17: status 401", "charge 17: status 503", true},
		{"POST /v1/pay: 401", "POST /v1/pay: 503", true},
		{"got 404 Not Found", "got 410 Gone", true},
		{"insert failed (SQLSTATE 23505)", "insert failed (SQLSTATE 40P01)", true},
		{"GET https://blobs/a\nERROR CODE: BlobNotFound", "GET https://blobs/a\nERROR CODE: AuthorizationFailure", true},
		{"order 401 has no stock", "order 503 has no stock", false},
		{"charge 17: status 503", "charge 18: status 503", false},
		{"item 1 is bad\nitem 2 is bad", "item 7 is bad", false},
		{"panic: oh\ngoroutine 7 [running]:\na()", "panic: oh\ngoroutine 9 [running]:\nb()", false},
	} {
		groups := operator.Groups{}
		if apart := groups.Add(operator.Row{Reason: c.a}) != groups.Add(operator.Row{Reason: c.b}); apart != c.apart {
			t.Errorf("%q and %q are grouped as %+v", c.a, c.b, groups.Sorted())
		}
	}
}
