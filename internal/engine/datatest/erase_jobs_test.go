package datatest_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store/memory"
)

// newJobShop is an app in which Ada's joining starts a job in her partition.
func newJobShop(job func(context.Context, onceward.Job[person]) error) *runtime.App {
	app := runtime.New()
	runtime.OnEvent(app, "Join", joined, idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[person]) error {
		return commit(ctx, ada.home(), "join", func(tx *onceward.Tx) { remind.Schedule(tx, time.Now(), e.Data) })
	})
	runtime.OnJob(app, "Remind", remind, idempotency.Leased("one commit"), job)
	return app
}

func TestSecondErasureFindsAnEventThatAJobOfThePartitionPublished(t *testing.T) {
	app := newJobShop(func(ctx context.Context, job onceward.Job[person]) error {
		return commit(ctx, job.Partition, "tell", func(tx *onceward.Tx) { welcomed.Publish(tx, person{Address: job.Data.Address}) })
	})
	runtime.OnEvent(app, "Welcome", welcomed, idempotency.Receipt("nothing"), func(context.Context, onceward.Event[person]) error { return nil })
	onFakeClock(t, app, func(s *site) {
		must(s, s.operator().Pause(s.Context(), "Welcome"))
		s.deliver("Join", joining(ada))
		time.Sleep(time.Minute)
		wantText(s, "things left", fmt.Sprint(len(s.erase(ada.ID).Left)), "1")
		wantText(s, "things left by a second erasure", fmt.Sprint(len(s.erase(ada.ID).Left)), "1")
		must(s, s.operator().Resume(s.Context(), "Welcome"))
		time.Sleep(time.Minute)
		s.erase(ada.ID)
		s.wantNowhere("once the event has ended", ada.Address)
	})
}

// chain is a job that takes ten seconds, and then puts a row and schedules the next.
func chain(gap time.Duration) func(context.Context, onceward.Job[person]) error {
	return func(ctx context.Context, job onceward.Job[person]) error {
		time.Sleep(10 * time.Second)
		_, err := onceward.Once(ctx, "look up", echo(job.Data))
		if err != nil {
			return err
		}
		return commit(ctx, job.Partition, "remind", func(tx *onceward.Tx) {
			tx.Put("reminded", job.Data)
			remind.Schedule(tx, time.Now().Add(gap), job.Data)
		})
	}
}

func TestErasureStopsAChainOfJobsOrNamesIt(t *testing.T) {
	for gap := time.Duration(0); gap < 15*time.Second; gap += time.Second {
		onFakeClock(t, newJobShop(chain(gap)), func(s *site) {
			s.deliver("Join", joining(ada))
			time.Sleep(time.Second)
			named := len(s.erase(ada.ID).Left) > 0
			time.Sleep(time.Minute)
			if named {
				must(s, s.operator().Pause(s.Context(), "Remind"))
				time.Sleep(time.Minute)
				wantText(s, "left once it is paused", fmt.Sprint(s.erase(ada.ID).Left), "map[]")
			}
			s.wantNowhere(fmt.Sprintf("with jobs %s apart", gap), ada.Address)
		})
	}
}

func TestErasureDropsNoSignalThatARunningJobSends(t *testing.T) {
	app := newJobShop(func(ctx context.Context, job onceward.Job[person]) error {
		time.Sleep(10 * time.Second)
		return commit(ctx, job.Partition, "pay", func(tx *onceward.Tx) { answer.Send(tx, billing.Partition("run"), "refund", bo) })
	})
	synctest.Test(t, func(t *testing.T) {
		rows := &billingOutage{Store: memory.New()}
		s := start(t, app, servicesOn(rows))
		rows.down.Store(true)
		time.AfterFunc(15*time.Minute, func() { rows.down.Store(false) })
		s.deliver("Join", joining(ada))
		time.Sleep(time.Second)
		s.erase(ada.ID)
		time.Sleep(time.Hour)
		if len(s.placesOf(bo.Address)) == 0 {
			t.Error("the signal was lost")
		}
	})
}
