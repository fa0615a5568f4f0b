package datatest_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/backfill"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// newBonus returns the bank with a backfill that adds 1 to each balance. If check fails for a row, so does the backfill.
func newBonus(check func(onceward.Place) error) *runtime.App {
	app := newBank(new(atomic.Int64))
	runtime.OnBackfill(app, "Bonus", accounts, "balance", func(_ *onceward.Tx, at onceward.Place, b *balance) error {
		b.Cents++
		return check(at)
	})
	return app
}

func anyRow(onceward.Place) error { return nil }

func (s *site) bonus() backfill.Backfill {
	return s.Engine.Backfills.Of(s.Engine.Functions.ByName["Bonus"])
}

func (s *site) progress() backfill.Progress {
	p, err := s.bonus().Progress(s.Context())
	must(s, err)
	return p
}

func openAccounts(t testing.TB, rows store.Store, n int) {
	for i := range n {
		put(t, rows, "accounts", fmt.Sprint("a", i/3), fmt.Sprint("balance-", i%3), store.Columns{"Cents": store.Int64(10), "other": store.Bool(true)})
	}
}

// balances counts the rows by their cents.
func balances(t testing.TB, rows store.Store) string {
	counts := map[int64]int{}
	for _, row := range everyRow(t, rows, "accounts") {
		if strings.HasPrefix(row.Key, "balance-") && row.Columns["other"].Bool() {
			counts[row.Columns["Cents"].Int()]++
		}
	}
	return fmt.Sprint(counts)
}

func TestBackfillRunsOnEveryStore(t *testing.T) {
	for kind := range stores {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s := start(t, newBonus(anyRow), servicesOn(openStore(t, kind)))
			openAccounts(t, s.on.Store, 25)
			must(t, s.bonus().Start(t.Context(), 20))
			s.until("the backfill to end", func() bool { return s.progress().Done })
			wantText(t, "balances", balances(t, s.on.Store), "map[11:25]")
		})
	}
}

func TestBackfillReadsNoRowTwice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rows := &model{Store: memory.New()}
		openAccounts(t, rows, 90)
		s := start(t, newBonus(anyRow), servicesOn(rows))
		must(t, s.bonus().Start(t.Context(), 0))
		s.until("the backfill to end", func() bool { return s.progress().Done })
		wantText(t, "reads and balances", fmt.Sprint(rows.usersGets.Load(), " ", balances(t, rows)), "0 map[11:90]")
	})
}

func TestBackfillLosesNoWriteThatFollowsItsScan(t *testing.T) {
	rows := memory.New()
	var overtaken sync.Once
	overtake := func(onceward.Place) error {
		overtaken.Do(func() {
			for n := range 3 {
				put(t, rows, "accounts", "a0", fmt.Sprint("balance-", n), store.Columns{"Cents": store.Int64(20), "other": store.Bool(true)})
			}
		})
		return nil
	}
	synctest.Test(t, func(t *testing.T) {
		openAccounts(t, rows, 3)
		s := start(t, newBonus(overtake), servicesOn(rows))
		must(t, s.bonus().Start(t.Context(), 0))
		s.until("the backfill to end", func() bool { return s.progress().Done })
		wantText(t, "balances", balances(t, rows), "map[21:3]")
	})
}

func TestBackfillKeepsToItsRateAndNeverRunsAgain(t *testing.T) {
	onFakeClock(t, newBonus(anyRow), func(s *site) {
		openAccounts(s, s.on.Store, 100)
		must(s, s.bonus().Start(s.Context(), 2))
		time.Sleep(20 * time.Second)
		done := s.progress().Rows
		if done < 36 || done > 42 {
			s.Errorf("%d rows are done after 20 seconds at 2 a second", done)
		}
		must(s, s.bonus().Start(s.Context(), 0))
		time.Sleep(3 * time.Second)
		wantText(s, "with no limit", balances(s, s.on.Store), "map[11:100]")

		s.stop()
		time.Sleep(100 * 24 * time.Hour) // its job and its receipts expire
		s = start(s.TB, newBonus(anyRow), s.on)
		time.Sleep(time.Minute)
		must(s, s.bonus().Start(s.Context(), 0))
		time.Sleep(time.Minute)
		wantText(s, "after another start", balances(s, s.on.Store), "map[11:100]")
	})
}

func TestBackfillSurvivesDeathAtEveryWrite(t *testing.T) {
	for writes, died := 1, true; died; writes++ {
		synctest.Test(t, func(t *testing.T) {
			rows := memory.New()
			openAccounts(t, rows, 7)
			doomed := mortalAfter(rows, writes)
			s := start(t, newBonus(anyRow), servicesOn(doomed))
			_ = s.bonus().Start(t.Context(), 3) // the command may be what is killed
			time.Sleep(5 * time.Second)
			died = doomed.died()
			s.stop()
			s = start(t, newBonus(anyRow), servicesOn(rows))
			must(t, s.bonus().Start(t.Context(), 2))
			s.until("the backfill to end", func() bool { return s.progress().Done })
			wantText(t, fmt.Sprint("death at write ", writes), fmt.Sprint(balances(t, rows), s.progress().Rows), "map[11:7]7")
		})
	}
}

func TestBackfillStopsAtABadRowAndGoesOnOnceItIsMended(t *testing.T) {
	broken := func(at onceward.Place) error {
		if at.Partition.Key == "a2" && at.Key == "balance-1" {
			return onceward.Reject(errors.New("no currency"))
		}
		return nil
	}
	onFakeClock(t, newBonus(broken), func(s *site) {
		openAccounts(s, s.on.Store, 12)
		must(s, s.bonus().Start(s.Context(), 3))
		time.Sleep(time.Minute)
		job, err := s.bonus().Job(s.Context())
		must(s, err)
		if job.State != layout.Quarantined || !strings.Contains(job.Reason, `"a2/balance-1": no currency`) {
			s.Errorf("the job is %s: %s", job.State, job.Reason)
		}
		wantText(s, "before the mend", balances(s, s.on.Store), "map[10:4 11:8]")
		s.stop()
		s = start(s.TB, newBonus(anyRow), s.on)
		must(s, s.bonus().Start(s.Context(), 3))
		time.Sleep(time.Minute)
		wantText(s, "after it", balances(s, s.on.Store), "map[11:12]")
	})
}

func TestEachPageOfABackfillGetsAllItsAttempts(t *testing.T) {
	var calls atomic.Int64
	everyOther := func(onceward.Place) error {
		if calls.Add(1)%2 == 1 {
			return errors.New("a passing fault")
		}
		return nil
	}
	onFakeClock(t, newBonus(everyOther), func(s *site) {
		openAccounts(s, s.on.Store, 12)
		must(s, s.bonus().Start(s.Context(), 1))
		time.Sleep(5 * time.Minute)
		wantText(s, "balances", balances(s, s.on.Store), "map[11:12]")
	})
}

func TestBackfillThatFoundNoRowsCanBeCorrected(t *testing.T) {
	mistyped := newBank(new(atomic.Int64))
	runtime.OnBackfill(mistyped, "Bonus", accounts, "ballance", func(*onceward.Tx, onceward.Place, *balance) error { return nil })
	onFakeClock(t, mistyped, func(s *site) {
		openAccounts(s, s.on.Store, 3)
		must(s, s.bonus().Start(s.Context(), 0))
		s.until("the backfill to end", func() bool { return s.progress().Done })
		s.stop()
		s = start(s.TB, newBonus(anyRow), s.on)
		must(s, s.bonus().Start(s.Context(), 0))
		time.Sleep(time.Minute)
		wantText(s, "balances", balances(s, s.on.Store), "map[11:3]")
	})
}

func TestBackfillThatWasStuckForLongerThanItsReceiptsIsNotStartedAfterACancel(t *testing.T) {
	broken := func(at onceward.Place) error {
		if at.Key == "balance-1" {
			return onceward.Reject(errors.New("no currency"))
		}
		return nil
	}
	onFakeClock(t, newBonus(broken), func(s *site) {
		openAccounts(s, s.on.Store, 3)
		must(s, s.bonus().Start(s.Context(), 0))
		time.Sleep(time.Minute)
		s.stop()
		time.Sleep(100 * 24 * time.Hour)
		s = start(s.TB, newBonus(broken), s.on)
		must(s, s.bonus().Start(s.Context(), 0))
		time.Sleep(time.Minute)
		job, err := s.bonus().Job(s.Context())
		must(s, err)
		_, err = s.Engine.Tasks.Cancel(s.Context(), job)
		must(s, err)
		s.stop()
		time.Sleep(3 * 24 * time.Hour) // The next expiry in their partition may now take the receipts.
		s = start(s.TB, newBonus(anyRow), s.on)
		time.Sleep(time.Minute)
		wantError(s, s.bonus().Start(s.Context(), 0), "cannot tell which rows are done")
		time.Sleep(time.Minute)
		wantText(s, "balances", balances(s, s.on.Store), "map[10:1 11:2]")
	})
}
