package operator_test

import (
	"context"
	"errors"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/effect"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/store/memory"
)

type payment struct {
	ID    string `json:"id"`
	Cents int    `json:"cents"`
}

// stranding is an event whose Once always strands. Its handler runs only when it is delivered.
type stranding struct {
	*operator.Operator
	t       *testing.T
	deliver func() (result string)
}

// withStranded records no shape if it is given none, as an earlier release did not.
func withStranded(t *testing.T, shape codec.ResultShape, test func(stranding)) {
	synctest.Test(t, func(t *testing.T) {
		rows, got := memory.New(), ""
		fn := &work.Function{Function: poisoned, Decode: func(event.Event) (work.Unit, error) {
			return work.Unit{Run: func(ctx context.Context) error {
				result, err := effect.Once(ctx, "charge", shape, func(context.Context, string) (effect.Result, error) {
					return effect.Result{}, errors.New("timed out")
				})
				got = string(result.JSON)
				return err
			}}, nil
		}}
		app := engine.New(engine.Config{Store: rows, Functions: []*work.Function{fn}})
		s := stranding{Operator: operator.New(&services.Services{Store: rows}, manifest.Manifest{Functions: []manifest.Function{poisoned}}), t: t}
		s.deliver = func() string {
			time.Sleep(time.Second)
			must(t, app.Deliver(t.Context(), call, fn, []byte(`{"id":"e","type":"t","data":{"cents":1250}}`)))
			return got
		}
		s.deliver()
		test(s)
		must(t, errors.Join(s.Close(), app.Close(t.Context())))
	})
}

func (s stranding) show() operator.Detail {
	d, err := s.Show(s.t.Context(), operator.Filter{IDs: []string{"e"}, Kinds: []layout.Kind{layout.Effect}})
	must(s.t, err)
	return d
}

// decides checks that the refusal, or else what follows, has the words.
func (s stranding) decides(d operator.Decision, words string) {
	s.t.Helper()
	resolved, err := s.Resolve(s.t.Context(), "e", d)
	if err != nil {
		resolved.Next = err.Error()
	}
	if !strings.Contains(resolved.Next, words) {
		s.t.Errorf("%v %s: got %q, want %q", d.Happened, d.Result, resolved.Next, words)
	}
}

func happened(result string) operator.Decision {
	return operator.Decision{Happened: true, Result: []byte(result)}
}

func TestAResultIsCheckedAndDecidedOnce(t *testing.T) {
	withStranded(t, codec.ResultShapeOf[payment](), func(s stranding) {
		if d := s.show(); !strings.Contains(string(d.Payload), "1250") || d.ProviderKey != d.ID || d.Reason != "timed out" || !strings.HasPrefix(d.Work, "event ") {
			s.t.Errorf("a person cannot ask the provider with %+v", d)
		}
		for _, wrong := range []string{"", " ", "{}", "null", `"ch_1"`, `{"charge":"ch_1"}`, `{"id":"ch_1","cents":"12"}`} {
			s.decides(happened(wrong), `shape {"id":"string","cents":"integer"}`)
		}
		s.decides(happened(`{"id":`), "must be JSON")
		s.decides(operator.Decision{Result: []byte(`{"id":"ch_1"}`)}, "has no result")

		s.decides(happened(`{"id":"ch_1"}`), "leaves out cents")
		s.decides(happened(`{"id":"ch_1","cents":null}`), "leaves out cents")
		s.decides(happened(`{"id":"","cents":0}`), "nothing but zeros")
		tried, err := s.Resolve(s.t.Context(), "e", operator.Decision{Happened: true, Zeros: true, DryRun: true, Result: []byte(`{"ID":"ch_0"}`)})
		must(s.t, err)
		if string(tried.Result) != `{"id":"ch_0","cents":0}` || s.show().State != layout.Stranded {
			s.t.Errorf("a dry run shows %s, and leaves it %s", tried.Result, s.show().State)
		}

		s.decides(operator.Decision{Happened: true, Zeros: true, Result: []byte("\ufeff" + `{"id":"ch_1"}` + "\r\n")}, "goes on")
		s.decides(happened(`{ "id": "ch_1" }`), "goes on")
		s.decides(happened(`{"id":"ch_2"}`), `happened, with the result {"id":"ch_1"}`)
		s.decides(operator.Decision{}, "nothing was changed")
		if got := s.deliver(); got != `{"id":"ch_1"}` {
			s.t.Errorf("the handler got %s", got)
		}

		stale := s.show().Revision
		s.decides(operator.Decision{Happened: true, Correct: true, Result: []byte(`{"id":7}`)}, "does not have the shape")
		s.decides(operator.Decision{Happened: true, Correct: true, Revision: stale, Unchecked: true, Result: []byte(`{"id":7}`)}, "goes on")
		s.decides(operator.Decision{Correct: true, Revision: stale}, `with the result {"id":7}`)
		if history := s.show().History; !strings.Contains(history[len(history)-1].Error, "ch_1") {
			s.t.Errorf("the history has lost the first result: %+v", history)
		}
		if got := s.deliver(); got != `{"id":7}` {
			s.t.Errorf("after the correction the handler got %s", got)
		}
	})
}

func TestADecisionIsAboutTheRunThatWasSeen(t *testing.T) {
	withStranded(t, codec.ResultShapeOf[struct{}](), func(s stranding) {
		first := operator.Decision{Revision: s.show().Revision}
		s.decides(first, "goes on")
		s.deliver() // and strands again, perhaps with a charge this time
		s.decides(first, "did not happen, and now it is stranded")

		_, err := tally(s.t, s.Operator, operator.Filter{IDs: []string{s.show().Continues}}, operator.Action{Cancel: true})
		must(s.t, err)
		s.decides(happened(""), "discarded, so the handler does not go on")
	})
}

func TestOneOfManySimultaneousDecisionsWins(t *testing.T) {
	withStranded(t, codec.ResultShapeOf[int](), func(s stranding) {
		var people sync.WaitGroup
		won := make(chan string, 9)
		for _, digit := range "123456789" {
			people.Go(func() {
				_, err := s.Resolve(s.t.Context(), "e", happened(string(digit)))
				if _, refused := errors.AsType[*operator.DecidedError](err); !refused {
					won <- string(digit)
				}
			})
		}
		if people.Wait(); len(won) != 1 || <-won != s.deliver() {
			s.t.Error("want one winner, whose result the handler gets")
		}
	})
}

func TestAnEffectWithNoRecordedShapeStillNeedsAResult(t *testing.T) {
	withStranded(t, "", func(s stranding) {
		s.decides(happened(""), "type was not recorded")
		s.decides(happened(`{"any":"thing"}`), "goes on")
	})
}
