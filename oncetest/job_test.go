package oncetest_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

// onFollowUp returns an app in which each order starts a job.
func onFollowUp(declared idempotency.Declaration, handler func(context.Context, order) error) func() *runtime.App {
	return appOf(func(app *runtime.App) {
		runtime.OnEvent(app, "Accept", placed, receipt, func(ctx context.Context, e onceward.Event[order]) error {
			return commit(ctx, orders.Partition(e.Data.ID), func(tx *onceward.Tx) error {
				followUp.Start(tx, "follow up", e.Data)
				return nil
			})
		})
		runtime.OnJob(app, "FollowUp", followUp, declared, func(ctx context.Context, job onceward.Job[order]) error { return handler(ctx, job.Data) })
	})
}

func TestExploreHoldsAJobToReceipt(t *testing.T) {
	countAndEmailOnce := func(ctx context.Context, o order) error {
		err := count(ctx, "jobs")
		if err != nil {
			return err
		}
		return emailOnce(ctx, o)
	}
	oncetest.Explore(t, onFollowUp(receipt, countAndEmailOnce), withNothingHeld(thenWant(oneOrder, "jobs", counter{1})))

	story := oncetest.Examine(t, onFollowUp(receipt, email), oneOrder).Shortest
	if !strings.HasSuffix(story, `2 "email" effects, want 1`) {
		t.Errorf("a bare effect in a Receipt job has the story %q", story)
	}
}

var errSoldOut = errors.New("sold out")

// takeFromStock is refused until the totals have a row for the stock.
func takeFromStock(ctx context.Context) error {
	return commit(ctx, totals, func(tx *onceward.Tx) error {
		if errors.Is(tx.Get("stock", new(counter)), onceward.ErrNotFound) {
			return errSoldOut
		}
		_, err := add(tx, "taken")
		return err
	})
}

func TestAReceiptJobThatFailsAfterARefusalIsDecidedAfresh(t *testing.T) {
	handler := func(ctx context.Context, _ order) error {
		if takeFromStock(ctx) != nil {
			return errors.New("not yet") // under Leased, an error of its own would leave the refusal standing
		}
		return nil
	}
	oncetest.Run(t, onFollowUp(receipt, handler), func(t testing.TB, w *oncetest.World) {
		oneOrder(t, w)
		w.Put(totals, "stock", counter{1})
		w.Advance(time.Minute)
		want(t, "taken", oncetest.Rows[counter](w, totals, "taken"), counter{1})
	})
}

func TestAJobKeepsItsReceiptsAndRefusalsWhenItsDeclarationChanges(t *testing.T) {
	handler := func(ctx context.Context, o order) error {
		err := takeFromStock(ctx)
		if errors.Is(err, errSoldOut) {
			err = count(ctx, "declined")
		}
		if err != nil {
			return err
		}
		return put(ctx, orders.Partition(o.ID), "close", "closed", o)
	}
	for name, builds := range map[string][2]idempotency.Declaration{"to Receipt": {leased, receipt}, "to Leased": {receipt, leased}} {
		t.Run(name, func(t *testing.T) {
			oncetest.Run(t, onFollowUp(builds[0], handler), func(t testing.TB, w *oncetest.World) {
				mend := w.Break(`commit "close"`)
				oneOrder(t, w)
				want(t, "declined", oncetest.Rows[counter](w, totals, "declined"), counter{1})

				mend()
				w.Put(totals, "stock", counter{1})
				w.Deploy(onFollowUp(builds[1], handler))
				w.Settle()
				want(t, "declined", oncetest.Rows[counter](w, totals, "declined"), counter{1})
				want(t, "taken", oncetest.Rows[counter](w, totals, "taken"))
				want(t, "closed", oncetest.Rows[order](w, orders.Partition("o1"), "closed"), order{ID: "o1", Count: 1})
			})
		})
	}
}

func TestJobThatIsDueAtOnceRunsWithinTheActionThoughTheClockIsBetweenMicroseconds(t *testing.T) {
	oncetest.Run(t, onFollowUp(receipt, func(ctx context.Context, _ order) error { return count(ctx, "jobs") }), func(t testing.TB, w *oncetest.World) {
		w.Advance(time.Nanosecond)
		oneOrder(t, w)
		want(t, "jobs", oncetest.Rows[counter](w, totals, "jobs"), counter{1})
	})
}

func TestFailedCheckNamesWorkThatIsQuarantined(t *testing.T) {
	wantText(t, failing(t, "held", "^TestMeantToFail$"), "a possible cause: work of FollowUp is quarantined", "sold out")
}
