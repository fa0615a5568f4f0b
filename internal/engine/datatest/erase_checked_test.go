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
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// farewell has several kinds of column, which must read back from each store as the commit left them.
type farewell struct {
	At    time.Time
	Share float64
	Note  string
	Photo []byte
	Tags  []string
}

// newClosing returns an app that reads a balance, the invoices and the first note, and erases their partition.
// Its deposits wait for a minute before they are applied.
func newClosing() *runtime.App {
	app := runtime.New()
	runtime.OnEvent(app, "Leave", left, idempotency.Receipt("one commit"), func(ctx context.Context, _ onceward.Event[person]) error {
		return commit(ctx, ada.home(), "leave", func(tx *onceward.Tx) {
			ada.home().Erase(tx, ada.ID)
			_ = tx.Get("balance", &balance{})
			for _, r := range []onceward.Range{{Prefix: "invoice "}, {Prefix: "note ", Limit: 1}} {
				for range tx.Scan(r, &balance{}) { // Only the reading matters.
				}
			}
			_ = onceward.Update(tx, "farewell", func(f *farewell) error {
				*f = farewell{At: time.Now(), Share: 2, Photo: []byte{0, 255}, Tags: []string{"ü"}}
				return nil
			})
		})
	})
	opens := time.Now().Add(time.Minute)
	runtime.OnEvent(app, "Deposit", deposited, idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[deposit]) error {
		_, err := onceward.Commit(ctx, ada.home(), "deposit", func(tx *onceward.Tx) error {
			if time.Now().Before(opens) {
				return onceward.Snooze(time.Until(opens))
			}
			return add(tx, "balance", e.Data.Cents)
		})
		return err
	})
	return app
}

// A row that is put straight into the store stands for a commit whose receipt has an earlier time than the erasure.
func TestErasureKeepsWhatItsCommitHadCheckedWhateverTheClocksSay(t *testing.T) {
	for key, want := range map[string]string{
		"balance":   "[quarantined] kept", // It was found absent.
		"farewell":  "[quarantined] kept",
		"invoice 1": "[quarantined] kept",
		"invoice 2": "[quarantined] kept", // It is new in a range that was scanned.
		"note 2":    "[done] erased",      // The scan had stopped at its limit.
		"unread":    "[done] erased",
	} {
		synctest.Test(t, func(t *testing.T) {
			s := start(t, newClosing(), servicesOn(slowPages{memory.New()}))
			for _, earlier := range []string{"invoice 1", "note 1"} {
				put(s, s.on.Store, "customers", ada.ID, earlier, store.Columns{"Cents": store.Int64(0)})
			}
			s.leave()
			put(s, s.on.Store, "customers", ada.ID, key, store.Columns{"Cents": store.Int64(5000)})
			time.Sleep(time.Minute)
			fate := "kept"
			if s.columns("customers", ada.ID, key) == nil {
				fate = "erased"
			}
			wantText(s, "after a write to "+key, fmt.Sprint(s.erasures(), " ", fate), want)
		})
	}
}

func TestErasureFindsItsCommitsRowsUnchangedOnEveryStore(t *testing.T) {
	for kind := range stores {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := start(t, newClosing(), servicesOn(openStore(t, kind)))
			put(s, s.on.Store, "customers", ada.ID, "invoice 1", store.Columns{"Cents": store.Int64(0)})
			s.leave()
			s.until("the erasure to end", func() bool { return fmt.Sprint(s.erasures()) == "[done]" })
			s.wantNowhere("afterwards", "invoice ")
		})
	}
}

func TestErasureDropsNoEventThatWasStoredAfterItWasAskedFor(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := start(t, newClosing(), servicesOn(slowPages{memory.New()}))
		s.leave()
		time.Sleep(time.Microsecond)
		s.deposit("late", 5000)
		time.Sleep(time.Minute)
		wantText(s, "afterwards", s.standing(), "[quarantined] 5000")
	})
}
