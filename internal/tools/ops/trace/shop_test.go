package trace_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"net/http"
	"net/http/httptest"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap/zapcore"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/testkit/inprocess"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/ops/operator/optest"
	"github.com/onceward/onceward/internal/tools/ops/trace"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

func TestMain(m *testing.M) { optest.Main(m) }

type order struct{ ID string }

const (
	orders   onceward.Table                = "orders"
	placed   onceward.EventType[order]     = "placed"
	reserved onceward.EventType[order]     = "reserved"
	remind   onceward.JobType[order]       = "remind"
	fulfil   onceward.Workflow[order, int] = "fulfil"
	shipped  onceward.Signal[int]          = "shipped"
)

var (
	must       = testenv.Must
	receipt    = idempotency.Receipt("a test")
	leased     = idempotency.Leased("a test")
	errNoStock = errors.New("no stock")
)

// listed is a memory store that can name its tables, as the stores of the command line can.
type listed struct{ *memory.Store }

func (l listed) Tables(context.Context) (names []string, _ error) {
	for _, p := range l.Store.Partitions() {
		names = append(names, p.Table)
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func (listed) Partitions(context.Context, string, store.Range) iter.Seq2[string, error] { return nil }

// shop is an app in a bubble, whose own subscribers get its events unless on says otherwise.
type shop struct {
	*testing.T
	*inprocess.Instance
	app *runtime.App
	on  *services.Services
}

func inShop(t *testing.T, test func(s *shop)) {
	synctest.Test(t, func(t *testing.T) {
		test(&shop{T: t, app: runtime.New(), on: &services.Services{Store: listed{memory.New()}, Native: true}})
	})
}

func (s *shop) start() {
	var err error
	s.Instance, err = inprocess.Start(s.app, s.on, io.Discard, io.Discard, zapcore.InfoLevel)
	must(s, err)
	s.Cleanup(func() { must(s, s.Close(context.Background())) })
}

// commit writes a row in the order's partition, and stages more. It takes a moment, so that entries have an order.
func commit(ctx context.Context, o order, name string, more func(*onceward.Tx)) error {
	time.Sleep(time.Millisecond) // on the bubble's clock
	_, err := onceward.Commit(ctx, orders.Partition(o.ID), name, func(tx *onceward.Tx) error {
		if tx.Put(name, order{onceward.StableID(ctx, name)}); more != nil {
			more(tx)
		}
		return nil
	})
	return err
}

// commits registers a function that makes one commit.
func (s *shop) commits(function string, on onceward.EventType[order], more func(*onceward.Tx, order), options ...runtime.Option) {
	runtime.OnEvent(s.app, function, on, receipt, func(ctx context.Context, e onceward.Event[order]) error {
		return commit(ctx, e.Data, strings.ToLower(function), func(tx *onceward.Tx) {
			if more != nil {
				more(tx, e.Data)
			}
		})
	}, options...)
}

func (s *shop) post(path, body string, header ...string) int {
	request, reply := httptest.NewRequest(http.MethodPost, path, strings.NewReader(body)), httptest.NewRecorder()
	for pair := range slices.Chunk(header, 2) {
		request.Header.Set(pair[0], pair[1])
	}
	s.ServeHTTP(reply, request)
	time.Sleep(time.Second)
	synctest.Wait()
	return reply.Code
}

func (s *shop) deliver(function string, eventType onceward.EventType[order], id, orderID string) {
	s.post("/"+function, fmt.Sprintf(`{"Data":{"event":{"specversion":"1.0","id":%s,"source":"/test","type":%q,"data":{"ID":%s}}}}`, wire.Quote(id), eventType, wire.Quote(orderID)))
}

func (s *shop) pass(sweeps int, apart time.Duration) {
	for range sweeps {
		time.Sleep(apart)
		s.post("/OncewardSweep", `{"Data":{"timer":{}}}`)
	}
}

// trace also checks that the answer does not depend on the index.
func (s *shop) trace(id string) *trace.Trace {
	s.Helper()
	t, err := trace.Follow(s.Context(), s.Engine, id, func(string, int) {})
	must(s, err)
	again, err := trace.FollowUnindexed(s.Context(), s.Engine, id)
	if must(s, err); !reflect.DeepEqual(t, again) {
		s.Fatalf("with an index:\n%s\nwithout:\n%s", sketch(t.Work, ""), sketch(again.Work, ""))
	}
	return t
}

// sketch leaves out times and ids, and all of a note but its start.
func sketch(all []*trace.Work, indent string) (text string) {
	line := func(indent string, words ...string) {
		text += indent + strings.Join(strings.Fields(strings.Join(words, " ")), " ") + "\n"
	}
	for _, w := range all {
		line(indent, w.Heading(), w.Type)
		if c := w.CausedBy; c != nil {
			line(indent+"  ", "caused by", c.Function, c.Commit, string(c.Kind))
		}
		for _, e := range w.Entries {
			line(indent+"  ", e.Function, e.Kind, e.Name, e.Partition, e.State, e.Error)
			text += sketch(e.Caused, indent+"    ")
		}
		for _, note := range w.Notes {
			line(indent+"  ", strings.Fields(note)[:4]...)
		}
	}
	return text
}

func (s *shop) want(id, sketched string) *trace.Trace {
	s.Helper()
	t := s.trace(id)
	if got, want := sketch(t.Work, ""), strings.TrimPrefix(sketched, "\n"); got != want || t.Found != (want != "") {
		s.Errorf("the trace of %q is\n%s\nwant\n%s", id, got, want)
	}
	return t
}

func (s *shop) wantNote(t *trace.Trace, text string) {
	s.Helper()
	if !strings.Contains(strings.Join(t.Notes, "\n"), text) {
		s.Errorf("no note says %q: %q", text, t.Notes)
	}
}
