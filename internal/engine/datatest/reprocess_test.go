package datatest_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/runtime"
)

func (s *site) operator() *operator.Operator {
	return &operator.Operator{Engine: s.Engine, App: s.Manifest}
}

// reprocess returns how many events met each verdict, once the app has had time to run them.
func (s *site) reprocess(r operator.Reprocessing, events ...string) string {
	s.Helper()
	var originals []operator.Original
	for _, ev := range events {
		originals = append(originals, operator.Original{Event: []byte(ev)})
	}
	verdicts := map[operator.Verdict]int{}
	must(s, s.operator().Reprocess(s.Context(), r, seq.Of(originals, nil), func(r operator.Reprocessed) { verdicts[r.Verdict]++ }))
	time.Sleep(time.Minute)
	return fmt.Sprint(verdicts)
}

// newTeller returns an app whose function counts each run in a row named after its label, and mails once.
func newTeller(declared idempotency.Declaration, mails *atomic.Int64, options ...runtime.Option) *runtime.App {
	app := runtime.New()
	runtime.OnEvent(app, "Deposit", deposited, declared, func(ctx context.Context, e onceward.Event[deposit]) error {
		_, err := onceward.Once(ctx, "mail", func(context.Context, string) (int64, error) { return mails.Add(1), nil })
		if err != nil {
			return err
		}
		_, err = onceward.Commit(ctx, accounts.Partition(e.Data.Account), "deposit", func(tx *onceward.Tx) error {
			tx.Put("entry-"+onceward.StableID(ctx, "entry"), e.Data)
			return add(tx, "runs:"+onceward.Reprocessing(ctx), 1)
		})
		return err
	}, options...)
	return app
}

func (s *site) runsAndEntries() string {
	counts := map[string]int64{}
	for _, row := range everyRow(s, s.on.Store, "accounts") {
		if strings.HasPrefix(row.Key, "runs:") {
			counts[row.Key] = row.Columns["Cents"].Int()
		} else if strings.HasPrefix(row.Key, "entry-") {
			counts["entries"]++
		}
	}
	return fmt.Sprint(counts)
}

func TestEventRunsOnceUnderEachLabelAndRepeatsNoOnce(t *testing.T) {
	byAccount := runtime.BusinessKey(func(d deposit) string { return d.Account })
	var mails atomic.Int64
	for name, app := range map[string]*runtime.App{
		"Receipt":      newTeller(idempotency.Receipt("one commit"), &mails),
		"business key": newTeller(idempotency.Receipt("one commit"), &mails, byAccount),
		"Leased":       newTeller(idempotency.Leased("one commit"), &mails),
	} {
		mails.Store(0)
		onFakeClock(t, app, func(s *site) {
			paid := dated(time.Now(), cloudEvent("1", deposited, deposit{"a", 5}))
			s.deliver("Deposit", paid)
			fix := operator.Reprocessing{Function: "Deposit", Label: "fix", DryRun: true}
			wantText(s, name+": dry run", s.reprocess(fix, paid), "map[queued:1]")
			fix.DryRun = false
			wantText(s, name, s.reprocess(fix, paid, paid, cloudEvent("2", approved, "a")), "map[not for this function:1 queued:1 queued before:1]")
			wantText(s, name+": again", s.reprocess(fix, paid), "map[queued before:1]")
			fix.Label = "second fix"
			s.reprocess(fix, paid)
			s.deliver("Deposit", paid)
			wantText(s, name, fmt.Sprint(s.runsAndEntries(), mails.Load()), "map[entries:1 runs::1 runs:fix:1 runs:second fix:1]1")
		})
	}
}

func TestReprocessingThatCouldRepeatAnEffectNeedsForce(t *testing.T) {
	timeless := cloudEvent("1", deposited, deposit{"a", 5})
	old := dated(time.Date(1999, 1, 1, 0, 0, 0, 0, time.UTC), timeless)
	for _, c := range []struct {
		declared idempotency.Declaration
		event    string
		options  []runtime.Option
	}{
		{idempotency.Receipt("one commit"), old, nil},
		{idempotency.Receipt("one commit"), old, []runtime.Option{runtime.AnyAge()}},
		{idempotency.Receipt("one commit"), timeless, nil},
		{idempotency.Unsafe("it counts"), dated(time.Now(), timeless), nil},
	} {
		onFakeClock(t, newTeller(c.declared, new(atomic.Int64), c.options...), func(s *site) {
			fix := operator.Reprocessing{Function: "Deposit", Label: "fix"}
			wantText(s, "unforced", s.reprocess(fix, c.event, `{"no":"event"}`)+s.runsAndEntries(), "map[refused:2]map[]")
			fix.Force = true
			wantText(s, "forced", s.reprocess(fix, c.event)+s.runsAndEntries(), "map[queued:1]map[entries:1 runs:fix:1]")
		})
	}
	onFakeClock(t, newTeller(idempotency.SingleShot("it pays"), new(atomic.Int64)), func(s *site) {
		forced := operator.Reprocessing{Function: "Deposit", Label: "fix", Force: true}
		wantError(s, s.operator().Reprocess(s.Context(), forced, nil, nil), "SingleShot")
	})
}

func TestStoredEventIsReprocessedByItsID(t *testing.T) {
	onFakeClock(t, newTeller(idempotency.Receipt("one commit"), new(atomic.Int64)), func(s *site) {
		fix := operator.Reprocessing{Function: "Deposit", Label: "fix"}
		byID := func() error {
			return s.operator().Reprocess(s.Context(), fix, s.operator().Originals(s.Context(), operator.Filter{Function: "Deposit", IDs: []string{"1"}}), func(operator.Reprocessed) {})
		}
		must(s, s.operator().Pause(s.Context(), "Deposit"))
		s.deliver("Deposit", cloudEvent("1", deposited, deposit{"a", 5}))
		wantError(s, byID(), "yet to be handled")
		must(s, s.operator().Resume(s.Context(), "Deposit"))
		time.Sleep(time.Minute)
		for range 2 {
			must(s, byID())
			time.Sleep(time.Minute)
		}
		wantText(s, "runs", s.runsAndEntries(), "map[entries:1 runs::1 runs:fix:1]")
	})
}

func TestEventFromAFileIsRefusedWhileItsFirstRunIsOwed(t *testing.T) {
	onFakeClock(t, newTeller(idempotency.Receipt("one commit"), new(atomic.Int64)), func(s *site) {
		paid := dated(time.Now(), cloudEvent("1", deposited, deposit{"a", 5}))
		fix := operator.Reprocessing{Function: "Deposit", Label: "fix", Force: true}
		must(s, s.operator().Pause(s.Context(), "Deposit"))
		s.deliver("Deposit", paid)
		wantText(s, "while it is stored", s.reprocess(fix, paid), "map[refused:1]")
		must(s, s.operator().Resume(s.Context(), "Deposit"))
		time.Sleep(time.Minute)
		wantText(s, "runs", s.runsAndEntries(), "map[entries:1 runs::1]")
		wantText(s, "once it has run", s.reprocess(fix, paid), "map[queued:1]")
	})
}
