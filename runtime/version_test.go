package runtime_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

type creditV1 struct{ Amount int }

type credit struct{ Cents int }

func (*credit) DataVersion() string { return "2" }

func (c credit) Validate() error {
	if c.Cents < 0 {
		return errors.New("a credit cannot be negative")
	}
	return nil
}

func inCents(old creditV1) credit { return credit{Cents: old.Amount * 100} }

const (
	credited    onceward.EventType[credit] = "credited"
	booked      onceward.EventType[credit] = "booked"
	creditLater onceward.JobType[credit]   = "credit later"
)

func TestEachDataVersionIsReadAsItWasMeantOrQuarantined(t *testing.T) {
	newApp := func() *runtime.App {
		app := runtime.New()
		runtime.OnEvent(app, "Credit", credited, idempotency.Receipt("a test"), func(ctx context.Context, e onceward.Event[credit]) error {
			_, err := onceward.Commit(ctx, onceward.Table("credits").Partition("all"), "credit", func(tx *onceward.Tx) error {
				creditLater.Schedule(tx, time.Now(), e.Data)
				return nil
			})
			return err
		}, runtime.Upcast("1", inCents))
		runtime.OnJob(app, "Book", creditLater, idempotency.Leased("a test"), func(ctx context.Context, job onceward.Job[credit]) error {
			_, err := onceward.Commit(ctx, job.Partition, "book", func(tx *onceward.Tx) error {
				booked.Publish(tx, job.Data)
				return nil
			})
			return err
		})
		return app
	}
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		old := onceward.EventType[creditV1](credited)
		oncetest.Send(w, credited, credit{Cents: 5})
		w.Advance(time.Minute)
		oncetest.Send(w, old, creditV1{Amount: 7}, oncetest.DataVersion("1"))
		oncetest.Send(w, old, creditV1{Amount: -1}, oncetest.DataVersion("1"))
		oncetest.Send(w, old, creditV1{Amount: 8})
		oncetest.Send(w, old, creditV1{Amount: 9}, oncetest.DataVersion("3"))
		w.Advance(time.Minute)
		var got []string
		for _, e := range oncetest.Published(w, booked) {
			got = append(got, fmt.Sprint(e.Data.Cents, " v", e.DataVersion))
		}
		if fmt.Sprint(got) != "[5 v2 700 v2]" {
			t.Errorf("booked %v", got)
		}
		held := fmt.Sprint(w.Quarantined())
		for _, says := range []string{"cannot be negative", `unknown data version ""`, `unknown data version "3": the function reads ["2" "1"]`} {
			if !strings.Contains(held, says) {
				t.Errorf("nothing was quarantined with %q: %s", says, held)
			}
		}
	})
}

func TestVersionsAsTheHostDeliversThem(t *testing.T) {
	type unversioned struct{ Cents, Account int }
	var got []int
	a := runtime.New()
	runtime.OnEvent(a, "Versioned", credited, harmless, func(_ context.Context, e onceward.Event[credit]) error {
		got = append(got, e.Data.Cents)
		return nil
	}, runtime.Upcast("1", inCents))
	runtime.OnEvent(a, "Plain", "credited", harmless, func(_ context.Context, e onceward.Event[unversioned]) error {
		got = append(got, e.Data.Cents)
		return nil
	})
	h := startHost(t, a)
	deliver := func(function, version, data string) (log string) {
		_, lines := h.invoke(function, `{"Data":{"event":{"id":"e1","eventType":"credited","dataVersion":"`+version+`","data":`+data+`}}}`)
		return strings.Join(lines, "\n") + h.stderr.String()
	}
	deliver("Versioned", "1", `{"amount":7}`)
	equal(t, "log for an added field", deliver("Plain", "3", `{"cents":5,"account":1,"note":""}`), "")
	contains(t, deliver("Plain", "1", `{"amount":7,"account":1}`), "may have a renamed field", "amount", "Cents")
	contains(t, deliver("Plain", "4", `{"amount":7}`), "shares no field")
	equal(t, "cents", fmt.Sprint(got), "[700 5 0]")

	a = runtime.New()
	runtime.OnEvent(a, "Bad", "credited", harmless, func(context.Context, onceward.Event[unversioned]) error { return nil },
		runtime.Upcast("1", func(creditV1) unversioned { return unversioned{} }))
	_, err := a.Open()
	contains(t, fmt.Sprint(err), "give it a method DataVersion")
}

// staleCredit is how an earlier build of the app encoded a credit.
type staleCredit creditV1

func (staleCredit) DataVersion() string { return "1" }

func TestWorkflowThatWasUpcastRestartsWithTheNewVersion(t *testing.T) {
	const save onceward.Workflow[credit, int] = "save"
	newApp := func() *runtime.App {
		app := runtime.New()
		runtime.OnEvent(app, "Start", credited, oneCommit, func(ctx context.Context, _ onceward.Event[credit]) error {
			_, err := onceward.Commit(ctx, onceward.Table("credits").Partition("all"), "start", func(tx *onceward.Tx) error {
				onceward.Workflow[staleCredit, int](save).Start(tx, "key", staleCredit{Amount: 7})
				return nil
			})
			return err
		})
		runtime.OnWorkflow(app, "Save", save, func(ctx context.Context, job onceward.Job[credit]) (int, error) {
			if job.Data.Cents == 700 {
				return 0, job.Restart(credit{Cents: 701})
			}
			return 0, booked.Emit(ctx, "book", job.Data)
		}, runtime.Upcast("1", inCents))
		return app
	}
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		oncetest.Send(w, credited, credit{})
		w.Advance(time.Minute)
		if got := oncetest.Published(w, booked); len(got) != 1 || got[0].Data.Cents != 701 {
			t.Errorf("booked %v", got)
		}
	})
}
