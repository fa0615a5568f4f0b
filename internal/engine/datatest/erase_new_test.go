package datatest_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// slowPages is a store in which a page is 10 ms old by the time that it has been read.
type slowPages struct{ *memory.Store }

func (s slowPages) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	return func(yield func(store.Row, error) bool) {
		s.Store.Range(ctx, p, r)(yield)
		if p.Table == string(customers) {
			time.Sleep(10 * time.Millisecond)
		}
	}
}

const (
	merged   onceward.EventType[deposit] = "merged"
	promised onceward.EventType[person]  = "promised"
)

func newTill() *runtime.App {
	app := runtime.New()
	receipt := idempotency.Receipt("commits")
	runtime.OnEvent(app, "Deposit", deposited, receipt, func(ctx context.Context, e onceward.Event[deposit]) error {
		_, err := onceward.Commit(ctx, ada.home(), "deposit", func(tx *onceward.Tx) error {
			if e.Data.Cents < 0 {
				return errors.New("refused")
			}
			return add(tx, "balance", e.Data.Cents)
		})
		if err != nil && e.Data.Cents < 0 {
			return commit(ctx, billing.Partition("run"), "note the refusal", func(tx *onceward.Tx) { tx.Put("refused", e.Data) })
		}
		return err
	})
	runtime.OnEvent(app, "Leave", left, receipt, func(ctx context.Context, _ onceward.Event[person]) error {
		err := commit(ctx, ada.home(), "leave", func(tx *onceward.Tx) { ada.home().Erase(tx) })
		time.Sleep(time.Millisecond)
		return errors.Join(err, commit(ctx, ada.home(), "mark", func(tx *onceward.Tx) { tx.Put("closed", ada) }))
	})
	runtime.OnEvent(app, "Rebate", left, receipt, func(ctx context.Context, _ onceward.Event[person]) error {
		return commit(ctx, ada.home(), "rebate", func(tx *onceward.Tx) { tx.Put("balance", balance{5000}) })
	})
	runtime.OnEvent(app, "Merge", merged, receipt, func(ctx context.Context, e onceward.Event[deposit]) error {
		return commit(ctx, ada.home(), "merge", func(tx *onceward.Tx) {
			tx.Put("balance", balance{e.Data.Cents})
			customers.Partition(e.Data.Account).Erase(tx)
		})
	})
	runtime.OnEvent(app, "Promise", promised, receipt, func(ctx context.Context, e onceward.Event[person]) error {
		return commit(ctx, ada.home(), "promise", func(tx *onceward.Tx) { remind.Schedule(tx, time.Now().Add(30*time.Second), e.Data) })
	})
	runtime.OnEvent(app, "Join", joined, receipt, func(ctx context.Context, e onceward.Event[person]) error {
		return commit(ctx, ada.home(), "join", func(tx *onceward.Tx) {
			remind.Start(tx, "often", e.Data, onceward.Recur(onceward.Recurrence{Schedule: "* * * * * *"}))
		})
	})
	runtime.OnJob(app, "Remind", remind, idempotency.Leased("one commit"), func(ctx context.Context, job onceward.Job[person]) error {
		time.Sleep(500 * time.Millisecond)
		return commit(ctx, job.Partition, "remind", func(tx *onceward.Tx) { tx.Put("reminded "+job.ID, job.Data) })
	})
	runtime.OnHTTP(app, "Close", "POST /api/close", receipt, committing(func(tx *onceward.Tx) { ada.home().Erase(tx) }))
	runtime.OnHTTP(app, "Pay", "POST /api/pay", receipt, committing(func(tx *onceward.Tx) { tx.Put("balance", balance{5000}) }))
	return app
}

// committing returns a handler of requests that makes one commit in Ada's partition.
func committing(stage func(*onceward.Tx)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		err := commit(r.Context(), ada.home(), "request", stage)
		if err != nil {
			http.Error(w, "try again", http.StatusServiceUnavailable)
		}
	}
}

// openAccount runs a test once Ada has an empty balance, and so many other rows before it.
func openAccount(t *testing.T, otherRows int, test func(s *site)) {
	synctest.Test(t, func(t *testing.T) {
		rows := memory.New()
		for i := range otherRows {
			put(t, rows, "customers", ada.ID, fmt.Sprint("address-", i), store.Columns{"address": store.String(ada.Address)})
		}
		s := start(t, newTill(), servicesOn(slowPages{rows}))
		s.deposit("opening", 0)
		time.Sleep(time.Second)
		test(s)
	})
}

// closingAccount runs a test just after a handler has found Ada's balance empty, and asked for her erasure.
func closingAccount(t *testing.T, test func(s *site)) {
	openAccount(t, 0, func(s *site) {
		s.leave()
		test(s)
	})
}

func (s *site) leave() { s.deliver("Leave", cloudEvent("leave", left, ada)) }

var heldErasures = operator.Filter{Kinds: []layout.Kind{layout.Erasure}, States: []layout.State{layout.Quarantined}}

func (s *site) deposit(id string, cents int) {
	s.deliver("Deposit", cloudEvent(id, deposited, deposit{ada.ID, cents}))
}

// standing returns the states of the erasures, and Ada's balance.
func (s *site) standing() string {
	time.Sleep(time.Minute)
	columns := s.columns("customers", ada.ID, "balance")
	if columns == nil {
		return fmt.Sprint(s.erasures(), " no balance")
	}
	return fmt.Sprint(s.erasures(), " ", columns["Cents"].Int())
}

func TestErasureDeletesNoDepositThatCameAfterItWasAskedFor(t *testing.T) {
	for _, otherRows := range []int{0, 1100} {
		seen := map[string]bool{}
		for after := time.Duration(0); after < 200*time.Millisecond; after += 5 * time.Millisecond {
			openAccount(t, otherRows, func(s *site) {
				s.leave()
				time.Sleep(after)
				s.deposit("late", 5000)
				standing := s.standing()
				seen[standing] = true
				if standing != "[quarantined] 5000" && standing != "[done] 5000" {
					t.Errorf("with %d other rows and a deposit %s later: got %s", otherRows, after, standing)
				}
			})
		}
		if len(seen) != 2 {
			t.Errorf("the deposits did not come both during the erasure and after it: %v", seen)
		}
	}
}

func TestHeldErasureLeavesNoJobWithoutItsWakeup(t *testing.T) {
	for after := time.Duration(0); after < 200*time.Millisecond; after += 5 * time.Millisecond {
		closingAccount(t, func(s *site) {
			time.Sleep(after)
			s.deliver("Promise", cloudEvent("promise", promised, ada))
			time.Sleep(time.Minute)
			for key, row := range everyRow(s, s.on.Store, "customers") {
				if layout.StateOf(row.Columns) == layout.Pending {
					t.Errorf("a job that was scheduled %s later has not run: %s", after, key)
				}
			}
		})
	}
}

func TestCommitThatErasesAnotherPartitionIsNewWorkInItsOwn(t *testing.T) {
	for account, want := range map[string]string{bo.ID: "5000", ada.ID: "[done done] no balance"} {
		closingAccount(t, func(s *site) {
			s.deliver("Merge", cloudEvent("merge", merged, deposit{account, 5000}))
			standing := s.standing()
			if !strings.HasSuffix(standing, want) {
				t.Errorf("after a commit that erases %s: got %s, want %s", account, standing, want)
			}
		})
	}
}

func TestRequestThatSharesOnlyItsKeyWithTheClosureIsNewWork(t *testing.T) {
	openAccount(t, 0, func(s *site) {
		s.call("POST", "/api/close", "1", "")
		time.Sleep(time.Millisecond)
		s.call("POST", "/api/pay", "1", "")
		wantText(s, "afterwards", s.standing(), "[quarantined] 5000")
	})
}

func TestErasureIsNotStoppedByThePartitionsOwnJobs(t *testing.T) {
	for after := time.Duration(0); after < time.Second; after += 70 * time.Millisecond {
		openAccount(t, 0, func(s *site) {
			s.deliver("Join", joining(ada))
			time.Sleep(3*time.Second + after)
			s.leave()
			wantText(s, "afterwards", s.standing(), "[done] no balance")
			s.wantNowhere("afterwards", ada.Address)
		})
	}
}

// expireReceipts deletes the receipts in Ada's partition, as the sweep does once the retention is up.
func (s *site) expireReceipts() {
	home := layout.UserPartition("customers", ada.ID)
	receipts, err := seq.Collect(s.on.Store.Range(s.Context(), home, layout.WithPrefix(layout.ReceiptPrefix, 0)))
	must(s, err)
	for _, row := range receipts {
		_, err := s.on.Store.Apply(s.Context(), home, []store.Op{{Action: store.Delete, Key: row.Key}})
		must(s, err)
	}
}

func TestErasureThatMetNewWorkGoesOnOnlyIfForced(t *testing.T) {
	closingAccount(t, func(s *site) {
		s.deposit("late", 5000)
		wantText(s, "at first", s.standing(), "[quarantined] 5000")
		s.apply(heldErasures, operator.Action{})
		wantText(s, "after a retry", s.standing(), "[quarantined] 5000")
		s.expireReceipts()
		s.apply(heldErasures, operator.Action{})
		wantText(s, "after a retry that finds no receipt", s.standing(), "[quarantined] 5000")
		s.apply(heldErasures, forced)
		wantText(s, "after a forced retry", s.standing(), "[done] no balance")
	})
}

func TestErasureIsNotStoppedByARefusalOrByTheHandlerThatAsked(t *testing.T) {
	closingAccount(t, func(s *site) {
		s.deposit("refused", -1)
		s.leave()
		wantText(s, "afterwards", s.standing(), "[done] no balance")
		s.wantNowhere("afterwards", ada.Address)
	})
}

func TestErasureJobRunsOnEveryStore(t *testing.T) {
	for kind := range stores {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := start(t, newTill(), servicesOn(openStore(t, kind)))
			s.deposit("opening", 0)
			s.call("POST", "/api/close", "1", "")
			s.until("the erasure to end", func() bool { return fmt.Sprint(s.erasures()) == "[done]" })
			wantText(s, "columns of the balance", fmt.Sprint(len(s.columns("customers", ada.ID, "balance"))), "0")
		})
	}
}

var forced = operator.Action{Accept: task.RetryOptions{Force: true}}

// leavingAFile runs a test once Ada's erasure has ended, and is quarantined for a file that names her key.
func leavingAFile(t *testing.T, test func(s *site)) {
	openAccount(t, 0, func(s *site) {
		must(s, s.on.Blobs.Put(s.Context(), manifest.ArchiveContainer, "cut.json", strings.NewReader(`[{"data":{"id":"cust-1",`)))
		s.leave()
		wantText(s, "at first", s.standing(), "[quarantined] no balance")
		test(s)
	})
}

func TestForcingAnErasureDoesNotForceItsNextRetry(t *testing.T) {
	leavingAFile(t, func(s *site) {
		s.apply(heldErasures, forced)
		wantText(s, "after a forced retry", s.standing(), "[quarantined] no balance")
		s.deposit("late", 5000)
		s.apply(heldErasures, operator.Action{})
		wantText(s, "after a plain one", s.standing(), "[quarantined] 5000")
	})
}

func TestErasureThatHasOutlastedTheReceiptsGoesOnOnlyIfForced(t *testing.T) {
	leavingAFile(t, func(s *site) {
		s.deposit("late", 5000)
		s.stop()
		time.Sleep(60 * 24 * time.Hour)
		s.expireReceipts()
		s = start(s.TB, newTill(), s.on)
		s.apply(heldErasures, operator.Action{})
		wantText(s, "after a retry", s.standing(), "[quarantined] 5000")
		s.apply(heldErasures, forced)
		wantText(s, "after a forced retry", s.standing(), "[quarantined] no balance")
	})
}

func TestAnotherFunctionOfTheClosingEventIsNewWork(t *testing.T) {
	closingAccount(t, func(s *site) {
		s.deliver("Rebate", cloudEvent("leave", left, ada))
		wantText(s, "afterwards", s.standing(), "[quarantined] 5000")
	})
}
