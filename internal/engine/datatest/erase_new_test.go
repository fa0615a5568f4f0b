package datatest_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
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

// closingAccount runs a test just after a handler has found Ada's balance empty, and asked for her erasure.
func closingAccount(t *testing.T, test func(s *site)) {
	app := runtime.New()
	runtime.OnEvent(app, "Deposit", deposited, idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[deposit]) error {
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
	runtime.OnEvent(app, "Leave", left, idempotency.Receipt("two commits"), func(ctx context.Context, _ onceward.Event[person]) error {
		err := commit(ctx, ada.home(), "leave", func(tx *onceward.Tx) { ada.home().Erase(tx) })
		time.Sleep(time.Millisecond)
		return errors.Join(err, commit(ctx, ada.home(), "mark", func(tx *onceward.Tx) { tx.Put("closed", ada) }))
	})
	synctest.Test(t, func(t *testing.T) {
		s := start(t, app, servicesOn(slowPages{memory.New()}))
		s.deposit("opening", 0)
		time.Sleep(time.Second)
		s.deliver("Leave", cloudEvent("leave", left, ada))
		test(s)
	})
}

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
	seen := map[string]bool{}
	for after := time.Duration(0); after < 200*time.Millisecond; after += 5 * time.Millisecond {
		closingAccount(t, func(s *site) {
			time.Sleep(after)
			s.deposit("late", 5000)
			standing := s.standing()
			seen[standing] = true
			if standing != "[quarantined] 5000" && standing != "[done] 5000" {
				t.Errorf("with a deposit %s later: got %s", after, standing)
			}
		})
	}
	if len(seen) != 2 {
		t.Errorf("the deposits did not come both during the erasure and after it: %v", seen)
	}
}

func TestErasureThatMetNewWorkGoesOnOnlyIfForced(t *testing.T) {
	closingAccount(t, func(s *site) {
		s.deposit("late", 5000)
		wantText(s, "at first", s.standing(), "[quarantined] 5000")
		held := operator.Filter{Kinds: []layout.Kind{layout.Erasure}, States: []layout.State{layout.Quarantined}}
		s.apply(held, operator.Action{})
		wantText(s, "after a retry", s.standing(), "[quarantined] 5000")
		s.apply(held, operator.Action{Accept: task.RetryOptions{Force: true}})
		wantText(s, "after a forced retry", s.standing(), "[done] no balance")
	})
}

func TestErasureIsNotStoppedByARefusalOrByTheHandlerThatAsked(t *testing.T) {
	closingAccount(t, func(s *site) {
		s.deposit("refused", -1)
		s.deliver("Leave", cloudEvent("leave", left, ada))
		wantText(s, "afterwards", s.standing(), "[done] no balance")
		s.wantNowhere("afterwards", ada.Address)
	})
}
