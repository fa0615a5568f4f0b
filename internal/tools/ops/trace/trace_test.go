package trace_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/tools/ops/trace"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

func TestChainIsFollowedFromAnyOfItsIDs(t *testing.T) {
	inShop(t, func(s *shop) {
		s.commits("Reserve", placed, func(tx *onceward.Tx, o order) {
			reserved.Publish(tx, o)
			remind.Schedule(tx, time.Now().Add(time.Hour), o)
		})
		var providerKey string
		runtime.OnEvent(s.app, "Charge", reserved, receipt, func(ctx context.Context, e onceward.Event[order]) error {
			_, err := onceward.Once(ctx, "card", func(_ context.Context, key string) (int, error) { providerKey = key; return 1, nil })
			return errors.Join(err, commit(ctx, e.Data, "paid", nil))
		})
		runtime.OnEvent(s.app, "Chart", reserved, idempotency.Converges("a test"), func(context.Context, onceward.Event[order]) error { return nil })
		runtime.OnJob(s.app, "Remind", remind, leased, func(ctx context.Context, job onceward.Job[order]) error {
			if job.Attempt == 1 {
				return errors.New("no mail")
			}
			err := commit(ctx, job.Data, "reminded", nil)
			time.Sleep(time.Millisecond)
			return err
		})
		s.start()
		s.deliver("Reserve", placed, "other", "o2")
		s.deliver("Reserve", placed, "e1", "a/b")
		s.deliver("Reserve", placed, "e1", "a/b")
		s.pass(3, time.Hour)

		caused := s.want("e1", `
event placed
  Reserve commit reserve orders/a/b applied
    published event reserved
      Charge once card done
      Charge commit paid orders/a/b applied
      Chart takes this type,
    scheduled job remind
      Remind scheduled done
      Remind attempt failed no mail
      Remind commit reminded orders/a/b applied
      Remind attempt applied
`).Work[0].Entries[0].Caused
		for _, id := range []string{caused[0].ID, providerKey} {
			cause := s.want(id, `
event reserved
  caused by Reserve reserve event
  Charge once card done
  Charge commit paid orders/a/b applied
  Chart takes this type,
`).Work[0].CausedBy
			if cause.ID != "e1" {
				s.Errorf("the cause is %q", cause.ID)
			}
		}
		bare := caused[1].ID[strings.LastIndex(caused[1].ID, "/")+1:]
		for _, id := range []string{caused[1].ID, bare, "ORDERS/a%2Fb/" + bare} {
			job := s.trace(id)
			if len(job.Work) != 1 || len(job.Work[0].Entries) != 4 || job.Work[0].Entries[2].Attempt != 2 || job.Work[0].CausedBy.ID != "e1" {
				s.Errorf("the trace of %s is\n%s", id, sketch(job.Work, ""))
			}
		}
	})
}

func TestKeysAreFoundAndNeverStored(t *testing.T) {
	const secret = "ann@example.com"
	inShop(t, func(s *shop) {
		broken := true
		runtime.OnEvent(s.app, "Welcome", placed, receipt, func(ctx context.Context, e onceward.Event[order]) error {
			if broken {
				return onceward.Reject(errNoStock)
			}
			defer time.Sleep(time.Millisecond)
			return commit(ctx, e.Data, "welcome", nil)
		}, runtime.BusinessKey(func(o order) string { return o.ID + secret }))
		runtime.OnHTTP(s.app, "Order", "POST /api/orders", receipt, func(w http.ResponseWriter, r *http.Request) {
			if commit(r.Context(), order{"o"}, "order", nil) != nil || broken {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			time.Sleep(time.Millisecond)
		})
		s.start()
		s.deliver("Welcome", placed, "first", "o")
		s.post("/api/orders", "", "Idempotency-Key", secret)
		s.want(secret, `
request
  Order commit order orders/o applied
  Order request open
`)
		stored := s.want("o"+secret, `
event placed
  Welcome replay quarantined
  Welcome attempt refused no stock
`).Work[0].Entries[0].Task

		broken = false
		s.deliver("Welcome", placed, "second", "o")
		s.post("/api/orders", "", "Idempotency-Key", secret)
		quarantined, err := s.Engine.Tasks.Get(s.Context(), s.Engine.DB.Table.ParseRef(stored))
		must(s, err)
		_, err = s.Engine.Tasks.Retry(s.Context(), quarantined, task.RetryOptions{})
		must(s, err)
		s.pass(2, time.Minute)
		s.want("o"+secret, `
event placed
  Welcome replay done
  Welcome attempt refused no stock
  Welcome attempt retried
  Welcome attempt duplicate
event placed
  Welcome commit welcome orders/o applied
`)
		if last := s.trace(secret).Work[0].Entries[1]; last.State != "answered" || last.Attempt != 2 {
			s.Errorf("the request is %+v", last)
		}

		rows := s.on.Store.(listed).Store
		for _, p := range rows.Partitions() {
			for row := range rows.Range(s.Context(), p, store.Range{}) {
				for name, value := range row.Columns {
					if strings.Contains(value.Text(), secret) {
						s.Errorf("the key is in the column %s of %s", name, row.Key)
					}
				}
			}
		}
	})
}

func TestARequestIsReachedFromWhatItCaused(t *testing.T) {
	inShop(t, func(s *shop) {
		runtime.OnHTTP(s.app, "Order", "POST /api/orders", receipt, func(_ http.ResponseWriter, r *http.Request) {
			must(s, commit(r.Context(), order{"o"}, "order", func(tx *onceward.Tx) { fulfil.Start(tx, "o-1", order{"o"}) }))
		})
		runtime.OnWorkflow(s.app, "Fulfil", fulfil, func(context.Context, onceward.Job[order]) (int, error) { return 1, nil })
		s.start()
		s.post("/api/orders", "", "Idempotency-Key", "a secret")
		cause := s.trace("o-1").Work[0].CausedBy
		got := sketch(s.trace(cause.ID).Work, "")
		if !strings.HasPrefix(got, "request\n  Order commit order") || cause.For() != "a request, in invocation" {
			s.Errorf("%s %q leads to\n%s", cause.For(), cause.ID, got)
		}
	})
}

func TestEventsThatShareAnIDAreNotTakenForOne(t *testing.T) {
	inShop(t, func(s *shop) {
		s.commits("Reserve", placed, nil)
		s.commits("Ship", reserved, nil)
		s.start()
		s.deliver("Reserve", placed, "14", "o")
		s.deliver("Ship", reserved, "14", "p")
		s.want("14", `
event placed
  Reserve commit reserve orders/o applied
  Ship commit ship orders/p applied
  Several events have this
`)
	})
}

func TestWorkflowIsFoundByItsKey(t *testing.T) {
	inShop(t, func(s *shop) {
		s.commits("Begin", placed, func(tx *onceward.Tx, o order) { fulfil.Start(tx, "o'1", o, onceward.ReuseKey()) })
		s.commits("Ship", reserved, func(tx *onceward.Tx, _ order) { shipped.Send(tx, orders.Partition("o"), "o'1", 1) })
		runtime.OnWorkflow(s.app, "Fulfil", fulfil, func(ctx context.Context, _ onceward.Job[order]) (int, error) {
			if err := commit(ctx, order{"elsewhere"}, "hold", nil); err != nil {
				return 0, err
			}
			time.Sleep(time.Millisecond)
			defer time.Sleep(time.Millisecond)
			return shipped.Await(ctx, "shipping", time.Hour)
		})
		s.start()
		s.deliver("Begin", placed, "e1", "o")
		s.pass(1, time.Minute)
		for _, id := range []string{"o'1", "orders/o/o'1"} {
			if got := sketch(s.trace(id).Work, ""); !strings.HasPrefix(got, `workflow fulfil
  caused by Begin begin event
  Fulfil scheduled pending
  Fulfil commit hold orders/elsewhere applied
  Fulfil step shipping waiting
`) {
				s.Errorf("the trace of %s is\n%s", id, got)
			}
		}
		s.deliver("Ship", reserved, "e2", "depot")
		s.pass(2, time.Minute)
		if got := sketch(s.trace("e2").Work, ""); !strings.Contains(got, "changed workflow fulfil") || !strings.Contains(got, "Fulfil step shipping done") {
			s.Errorf("the signal does not lead to its workflow:\n%s", got)
		}

		// Another workflow takes the key. Its steps are no part of the first event's trace.
		s.deliver("Begin", placed, "e3", "o")
		s.pass(1, time.Minute)
		s.want("e1", `
event placed
  Begin commit begin orders/o applied
    scheduled workflow fulfil
      Fulfil commit hold orders/elsewhere applied
      Fulfil step shipping done
      It has no row
`)
	})
}

func TestStepsAreDatedAndToldTruly(t *testing.T) {
	inShop(t, func(s *shop) {
		large := onceward.Workflow[order, string]("large")
		s.commits("Begin", placed, func(tx *onceward.Tx, o order) {
			large.Start(tx, "key", o)
			for i := range 60 {
				tx.Put(fmt.Sprint("line/", 1000+i), o)
			}
			tx.Delete("line/1000")
		})
		runtime.OnWorkflow(s.app, "Large", large, func(ctx context.Context, job onceward.Job[order]) (string, error) {
			_ = job.Partition.Get(ctx, "absent", new(order))
			time.Sleep(time.Millisecond)
			onceward.Added(ctx, "a nap")
			time.Sleep(time.Millisecond)
			return strings.Repeat("x", 50_000), onceward.Sleep(ctx, "nap", time.Hour)
		})
		s.start()
		s.deliver("Begin", placed, "e1", "o")
		s.pass(3, 31*time.Minute)

		begin := s.trace("e1").Work[0].Entries[0]
		if !slices.Equal(begin.Rows[:2], []string{"begin", "line/1001"}) || begin.MoreRows == 0 || len(begin.Rows)+begin.MoreRows != 60 {
			s.Errorf("the commit names %q and %d more", begin.Rows, begin.MoreRows)
		}
		steps := 0
		for _, e := range begin.Caused[0].Entries {
			if e.Kind == "step" {
				steps++
			}
			wrong := e.Kind == "inbox" || e.Error != "" || e.Kind == "step" && e.State != "done" || e.Name == "nap" && e.At.Sub(begin.At) < time.Hour
			if wrong {
				s.Errorf("the trace says %+v", e)
			}
		}
		if status := begin.Caused[0].Entries[0].Status(); steps != 3 || status != "now succeeded" {
			s.Errorf("it has %d steps, and is %s", steps, status)
		}
	})
}

func TestDebounceAndRecurrenceLeadToTheirJobs(t *testing.T) {
	inShop(t, func(s *shop) {
		s.commits("Edit", placed, func(tx *onceward.Tx, o order) {
			remind.Start(tx, "quiet", o, onceward.Debounce(time.Minute, time.Hour))
		})
		s.commits("Subscribe", reserved, func(tx *onceward.Tx, o order) {
			remind.Start(tx, "hourly", o, onceward.Recur(onceward.Recurrence{Schedule: "0 * * * *"}))
		})
		runtime.OnJob(s.app, "Remind", remind, leased, func(ctx context.Context, job onceward.Job[order]) error {
			return commit(ctx, job.Data, "reminded", nil)
		})
		s.start()
		s.deliver("Edit", placed, "put off", "edited")
		s.deliver("Edit", placed, "last", "edited")
		s.deliver("Subscribe", reserved, "subscribed", "recurring")
		s.pass(7, 20*time.Minute)
		for id, want := range map[string]string{"put off": "edited", "last": "edited", "quiet": "edited", "subscribed": "recurring", "hourly": "recurring"} {
			if got := sketch(s.trace(id).Work, ""); strings.Count(got, "Remind commit reminded orders/"+want) != 1 {
				s.Errorf("the trace of %s is\n%s", id, got)
			}
		}
	})
}

func TestTickIsFoundByItsInvocation(t *testing.T) {
	inShop(t, func(s *shop) {
		runtime.OnTimer(s.app, "Nightly", "0 0 * * *", idempotency.Converges("a test"), func(ctx context.Context) error {
			_, err := onceward.Once(ctx, "mail", func(context.Context, string) (int, error) { return 1, nil })
			return errors.Join(err, commit(ctx, order{"o"}, "close", nil))
		})
		s.start()
		s.post("/Nightly", `{"Data":{"timer":{}}}`, "X-Azure-Functions-Invocationid", "call-1")
		s.want("call-1", `
run
  Nightly once mail done
  Nightly commit close orders/o applied
`)
	})
}

func TestRedeliveredMessageKeepsItsCount(t *testing.T) {
	inShop(t, func(s *shop) {
		runtime.OnServiceBus(s.app, "Take", "inbox", receipt, func(ctx context.Context, e onceward.Event[order]) error {
			return commit(ctx, e.Data, "take", nil)
		})
		s.start()
		fn := s.Manifest.Functions[0]
		s.post("/Take", string(trigger.Of(fn).Write(fn, trigger.Message{ID: "m1", Body: []byte(`{"ID":"o"}`), Time: time.Now(), Deliveries: 4})))
		if got := s.trace("m1").Work[0].Entries; !slices.ContainsFunc(got, func(e *trace.Entry) bool { return e.Kind == "commit" && e.Attempt == 4 }) {
			s.Errorf("no commit is of attempt 4:\n%s", sketch(s.trace("m1").Work, ""))
		}
	})
}

type downTopic struct{}

func (downTopic) Publish(context.Context, []event.Event) error { return errors.New("down") }

func TestRefusalStrandedEffectAndOutboxAreShown(t *testing.T) {
	inShop(t, func(s *shop) {
		s.on.Native, s.on.Publishers = false, map[string]event.Publisher{"eventgrid": downTopic{}}
		runtime.OnEvent(s.app, "Reserve", placed, receipt, func(ctx context.Context, e onceward.Event[order]) error {
			if _, err := onceward.Commit(ctx, orders.Partition("stock"), "take", func(*onceward.Tx) error { return errNoStock }); !errors.Is(err, errNoStock) {
				return err
			}
			if err := commit(ctx, e.Data, "decline", func(tx *onceward.Tx) { reserved.Publish(tx, e.Data) }); err != nil {
				return err
			}
			time.Sleep(time.Millisecond)
			defer time.Sleep(time.Millisecond)
			_, err := onceward.Once(ctx, "refund", func(context.Context, string) (int, error) { return 0, errors.New("timed out") })
			return err
		})
		s.start()
		s.deliver("Reserve", placed, "e1", "o")
		if got := sketch(s.trace("e1").Work, ""); !strings.HasPrefix(got, `event placed
  Reserve commit take orders/stock refused no stock
  Reserve commit decline orders/o applied
    published event reserved
      Its commit is still
      No function of this
  Reserve once refund stranded
  Reserve attempt refund failed timed out
  Reserve replay pending
`) {
			s.Errorf("the trace is\n%s", got)
		}
	})
}

func TestWhatCannotBeKnownIsSaid(t *testing.T) {
	inShop(t, func(s *shop) {
		s.commits("Reserve", placed, nil)
		s.start()
		s.deliver("Reserve", placed, "e1", "o")
		s.wantNote(s.want("E1", ""), "unknown, or older than what is kept, which is 35 days")
		s.pass(1, 34*24*time.Hour+time.Hour)
		s.wantNote(s.trace("e1"), "may have expired")
		s.pass(3, 24*time.Hour)
		s.want("e1", "")

		_, err := s.on.Store.Apply(s.Context(), layout.UserPartition("orders", "o"), []store.Op{
			{Action: store.Insert, Key: layout.ReceiptPrefix + "old", Columns: layout.Encode(&layout.Receipt{Run: "run", At: time.Now(), Function: "Reserve"})},
			{Action: store.Insert, Key: layout.ReceiptPrefix + "new", Columns: store.Columns{"format": store.Int32(2)}},
		})
		must(s, err)
		s.wantNote(s.want("e1", ""), "an earlier release wrote do not name their event or request, so no trace finds them. The store has 1.")
		s.wantNote(s.trace("e1"), "cannot read were left out. The store has 1.")
	})
}

func TestTraceAndReceiptAreBounded(t *testing.T) {
	inShop(t, func(s *shop) {
		s.commits("FanOut", placed, func(tx *onceward.Tx, o order) {
			for range 3000 {
				onceward.EventType[order]("noted").Publish(tx, o)
			}
		})
		s.commits("Begin", reserved, func(tx *onceward.Tx, o order) { remind.Schedule(tx, time.Now(), o) })
		runtime.OnJob(s.app, "Again", remind, leased, func(ctx context.Context, job onceward.Job[order]) error {
			return commit(ctx, job.Data, "again", func(tx *onceward.Tx) { remind.Schedule(tx, time.Now().Add(time.Minute), job.Data) })
		})
		s.start()
		awkward := strings.Repeat("\x01\"é", 5000)
		s.deliver("FanOut", placed, awkward, "o")
		if e := s.trace(awkward).Work[0].Entries[0]; len(e.Caused) == 0 || len(e.Caused)+e.Unlisted != 3000 || !strings.Contains(e.Summary, fmt.Sprint(e.Unlisted)) {
			s.Errorf("%d events are named: %s", len(e.Caused), e.Summary)
		}
		s.deliver("Begin", reserved, "endless", "o")
		s.pass(20, 2*time.Minute)
		if got := sketch(s.trace("endless").Work, ""); strings.Count(got, "Again commit") != 12 || !strings.Contains(got, "The trace stops here.") {
			s.Errorf("the trace is\n%s", got)
		}
	})
}
