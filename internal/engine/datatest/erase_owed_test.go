package datatest_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

func (s *site) apply(f operator.Filter, action operator.Action) {
	s.Helper()
	for _, err := range s.operator().Apply(s.Context(), f, action) {
		must(s, err)
	}
}

// billingOutage is a store whose billing table takes no write while down is set.
type billingOutage struct {
	*memory.Store
	down atomic.Bool
}

func (b *billingOutage) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	if p.Table == string(billing) && b.down.Load() {
		return nil, errors.New("the table is out of reach")
	}
	return b.Store.Apply(ctx, p, ops)
}

func TestErasureDropsNoSignalThatIsOnItsWayToAnotherPartition(t *testing.T) {
	app := runtime.New()
	receipt := idempotency.Receipt("one commit")
	runtime.OnEvent(app, "Join", joined, receipt, func(ctx context.Context, e onceward.Event[person]) error {
		return commit(ctx, billing.Partition("run"), "join", func(tx *onceward.Tx) { onboard.Start(tx, "refund", e.Data) })
	})
	runtime.OnWorkflow(app, "Refund", onboard, func(ctx context.Context, job onceward.Job[person]) (person, error) {
		leaver, err := answer.Await(ctx, "closed", 1000*time.Hour)
		if err != nil {
			return leaver, err
		}
		return leaver, commit(ctx, job.Partition, "refund", func(tx *onceward.Tx) { tx.Put("refund", balance{5}) })
	})
	runtime.OnEvent(app, "Leave", left, receipt, func(ctx context.Context, e onceward.Event[person]) error {
		return commit(ctx, e.Data.home(), "leave", func(tx *onceward.Tx) {
			answer.Send(tx, billing.Partition("run"), "refund", e.Data)
			e.Data.home().Erase(tx)
		})
	})
	synctest.Test(t, func(t *testing.T) {
		rows := &billingOutage{Store: memory.New()}
		s := start(t, app, servicesOn(rows))
		s.deliver("Join", joining(bo))
		time.Sleep(time.Second)
		rows.down.Store(true)
		s.deliver("Leave", cloudEvent("leave", left, ada))
		time.Sleep(time.Minute)
		wantText(s, "while the signal is tried again", fmt.Sprint(s.erasures()), "[pending]")
		time.Sleep(3 * time.Hour)
		wantText(s, "once it is out of attempts", fmt.Sprint(s.erasures()), "[quarantined]")

		rows.down.Store(false)
		s.apply(operator.Filter{Kinds: []layout.Kind{layout.Mailbag}}, operator.Action{})
		s.apply(heldErasures, operator.Action{})
		time.Sleep(time.Minute)
		wantText(s, "the erasure", fmt.Sprint(s.erasures()), "[done]")
		wantText(s, "the refund", fmt.Sprint(s.columns("billing", "run", "refund")["Cents"].Int()), "5")
	})
}

func TestErasureLeavesATransferThatABugHasRejected(t *testing.T) {
	var mended atomic.Bool
	credit := func(ctx context.Context) error {
		if !mended.Load() {
			return onceward.Reject(errors.New("a bug"))
		}
		return commit(ctx, bo.home(), "credit", func(tx *onceward.Tx) { tx.Put("balance", balance{Cents: 5}) })
	}
	app := runtime.New()
	runtime.OnEvent(app, "Debit", left, idempotency.Receipt("one commit"), func(ctx context.Context, _ onceward.Event[person]) error {
		return commit(ctx, ada.home(), "debit", func(tx *onceward.Tx) { deposited.Publish(tx, deposit{bo.ID, 5}) })
	})
	runtime.OnEvent(app, "Credit", deposited, idempotency.Receipt("one commit"), func(ctx context.Context, _ onceward.Event[deposit]) error { return credit(ctx) })
	runtime.OnEvent(app, "Both", moved, idempotency.Receipt("two commits"), func(ctx context.Context, _ onceward.Event[person]) error {
		_, err := onceward.Commit(ctx, ada.home(), "debit", func(tx *onceward.Tx) error { return add(tx, "balance", -5) })
		return errors.Join(err, credit(ctx))
	})
	for function, eventType := range map[string]onceward.EventType[person]{"Debit": left, "Both": moved} {
		for _, room := range []int{0, 1} {
			mended.Store(false)
			onFakeClock(t, app, func(s *site) {
				s.room = room
				for n := range 5 { // With little room, their receipts make for several rounds.
					s.deliver(function, cloudEvent(fmt.Sprint(n), eventType, person{}))
				}
				time.Sleep(time.Minute)
				erased := s.erase(ada.ID)
				wantText(s, function+": left and dropped", fmt.Sprint(len(erased.Left), erased.Erased.Events), "5 0")
				mended.Store(true)
				s.apply(operator.Filter{Kinds: operator.DeadLetters}, operator.Action{})
				time.Sleep(time.Minute)
				wantText(s, function+": the other's balance", fmt.Sprint(s.columns("customers", bo.ID, "balance")["Cents"].Int()), "5")
			})
		}
	}
}

func TestErasureLeavesATransferThatHasNotArrived(t *testing.T) {
	app := runtime.New()
	runtime.OnEvent(app, "Debit", left, idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[person]) error {
		return commit(ctx, e.Data.home(), "debit", func(tx *onceward.Tx) { deposited.Publish(tx, deposit{bo.ID, 5}) })
	})
	runtime.OnEvent(app, "Credit", deposited, idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[deposit]) error {
		_, err := onceward.Commit(ctx, customers.Partition(e.Data.Account), "credit", func(tx *onceward.Tx) error { return add(tx, "balance", 5) })
		return err
	})
	onFakeClock(t, app, func(s *site) {
		must(s, s.operator().Pause(s.Context(), "Credit"))
		s.deliver("Debit", cloudEvent("1", left, ada))
		time.Sleep(time.Minute)
		wantText(s, "things left", fmt.Sprint(len(s.erase(ada.ID).Left)), "1")
		must(s, s.operator().Resume(s.Context(), "Credit"))
		time.Sleep(time.Minute)
		wantText(s, "the other's balance", fmt.Sprint(s.columns("customers", bo.ID, "balance")["Cents"].Int()), "5")
		wantText(s, "left once it has arrived", fmt.Sprint(s.erase(ada.ID).Left), "map[]")
	})
}

func TestErasureLeavesADeadLetterThatNoFunctionHasSeen(t *testing.T) {
	onFakeClock(t, newShop(), func(s *site) {
		s.deliver("Join", joining(ada))
		time.Sleep(time.Minute)
		s.stop()
		must(s, s.on.Blobs.Put(s.Context(), manifest.DeadLetterContainer, "unread.json", strings.NewReader("["+joining(ada)+"]")))
		erased, err := s.eraseWith(operatorOf(s, s.on.Store), false, ada.ID)
		must(s, err)
		wantText(s, "dropped and left", fmt.Sprint(erased.Erased.DeadLetters, len(erased.Left)), "0 1")
		_, err = s.eraseWith(operatorOf(s, s.on.Store), false, ada.ID, ada.Address)
		must(s, err)
		s.wantNowhere("with a mention", ada.Address)
	})
}

func TestErasureTakesTheMentionsOfOneThatWasCancelled(t *testing.T) {
	onFakeClock(t, newShop(), func(s *site) {
		const damaged = "set-aside/cut.json"
		must(s, s.on.Blobs.Put(s.Context(), manifest.ArchiveContainer, damaged, strings.NewReader(`[{"data":{"to":"ada@example.com",`)))
		s.deliver("Leave", cloudEvent("leave", left, ada))
		time.Sleep(time.Minute)
		quarantined := operator.Filter{Kinds: []layout.Kind{layout.Erasure}, States: []layout.State{layout.Quarantined}}
		s.apply(quarantined, operator.Action{})
		time.Sleep(time.Minute)
		wantText(s, "after a retry, while the file holds the mention", fmt.Sprint(s.erasures()), "[quarantined]")
		s.apply(quarantined, operator.Action{Cancel: true})
		wantText(s, "the first erasure", fmt.Sprint(s.erasures()), "[cancelled]")
		must(s, s.on.Blobs.Put(s.Context(), manifest.ArchiveContainer, damaged, strings.NewReader("[]")))
		s.erase(ada.ID, ada.Address)
		s.wantNowhere("after the second", ada.Address)
	})
}

func TestEventThatAnErasureLeftCanStillBeFinished(t *testing.T) {
	var mended atomic.Bool
	app := runtime.New()
	runtime.OnEvent(app, "Gift", deposited, idempotency.Receipt("two commits"), func(ctx context.Context, _ onceward.Event[deposit]) error {
		_, err := onceward.Once(ctx, "look up", echo(ada))
		if err != nil {
			return err
		}
		_, _, err = onceward.CommitResult(ctx, ada.home(), "debit", func(tx *onceward.Tx) (person, error) { return ada, add(tx, "balance", -5) })
		if err != nil {
			return err
		}
		_, err = onceward.Commit(ctx, bo.home(), "credit", func(tx *onceward.Tx) error {
			if !mended.Load() {
				return onceward.Reject(errors.New("not yet"))
			}
			return add(tx, "balance", 5)
		})
		return err
	})
	onFakeClock(t, app, func(s *site) {
		s.deliver("Gift", cloudEvent("1", deposited, deposit{ada.ID, 5}))
		wantText(s, "things left", fmt.Sprint(len(s.erase(ada.ID).Left)), "1")
		mended.Store(true)
		s.apply(operator.Filter{IDs: []string{"1"}, Kinds: operator.DeadLetters}, operator.Action{})
		time.Sleep(time.Minute)
		wantText(s, "the other's balance", fmt.Sprint(s.columns("customers", bo.ID, "balance")["Cents"].Int()), "5")
		wantText(s, "left once it has ended", fmt.Sprint(s.erase(ada.ID).Left), "map[]")
		s.wantNowhere("after the second erasure", ada.Address)
	})
}
