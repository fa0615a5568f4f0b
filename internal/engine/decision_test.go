package engine_test

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

func addOne(tx *onceward.Tx) error {
	_, err := increment(tx)
	return err
}

func addTo(ctx context.Context, partition, name string) error {
	_, err := onceward.Commit(ctx, counters.Partition(partition), name, addOne)
	return err
}

type shortage struct{ Missing int64 }

func (s *shortage) Error() string { return "out of stock" }

// takeStock counts in the partition "taken" if its row "free" is there, and otherwise ends with without.
func takeStock(ctx context.Context, without error) (taken bool, err error) {
	taken, _, err = onceward.CommitResult(ctx, counters.Partition("taken"), "take", func(tx *onceward.Tx) (bool, error) {
		if tx.Get("free", &counter{}) != nil {
			return false, without
		}
		return true, addOne(tx)
	})
	return taken, err
}

// deliverBeforeAndAfterRestocking delivers one event twice, and only the second delivery could find stock.
func (r *rig) deliverBeforeAndAfterRestocking() {
	r.Helper()
	p := r.start()
	p.deliver("e1", keyA)
	r.put("taken", "free", 1)
	p.deliver("e1", keyA)
}

// wantOnlyTheRefusal checks that no stock was taken, and that the handler acted on the refusal once.
func (r *rig) wantOnlyTheRefusal() {
	r.Helper()
	want(r, "outcomes", [2]int{r.count("taken"), r.count("refused")}, [2]int{0, 1})
}

func TestRefusalThatWasActedOnStaysARefusal(t *testing.T) {
	announce := func(ctx context.Context) error { return addTo(ctx, "refused", "refuse") }
	for name, c := range map[string]struct {
		refusal error
		matches func(error) bool
		act     func(context.Context) error
	}{
		"Is": {fmt.Errorf("tea: %w", errRefused), func(err error) bool { return errors.Is(err, errRefused) }, announce},
		"As": {&shortage{3}, func(err error) bool {
			s, ok := errors.AsType[*shortage](err)
			return ok && s.Missing == 3
		}, announce},
		"Succeeding": {errRefused, func(err error) bool { return errors.Is(err, errRefused) }, func(context.Context) error { return nil }},
		"Once": {errRefused, func(err error) bool { return errors.Is(err, errRefused) }, func(ctx context.Context) error {
			_, err := onceward.Once(ctx, "mail", func(context.Context, string) (int, error) { return 1, nil })
			return cmp.Or(err, errInjected)
		}},
		"InAFanOut": {errRefused, func(err error) bool { return errors.Is(err, errRefused) }, func(ctx context.Context) error {
			return cmp.Or(onceward.Each(ctx, []string{"x"}, strings.Clone, func(ctx context.Context, _ string) error { return announce(ctx) }), errInjected)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				refusals := 0
				r.handle(receipt, func(ctx context.Context, _ input) error {
					if _, err := takeStock(ctx, c.refusal); !c.matches(err) {
						return err
					}
					refusals++
					return c.act(ctx)
				})
				p := r.start()
				p.send("e1", keyA)
				r.put("taken", "free", 1)
				p.send("e1", keyA)
				p.send("e1", keyA)
				want(r, "refusals", refusals, 3)
				want(r, "taken", r.count("taken"), 0)
			})
		})
	}
}

func TestDecisionIsMadeAfreshWhenTheHandlerAsksForAnotherTry(t *testing.T) {
	notYet := errors.New("not yet")
	for name, c := range map[string]struct {
		refusal error
		acts    bool
		returns error
	}{
		"NoChangeThenSnooze":    {nil, false, onceward.Snooze(0)},
		"NoChangeThenError":     {nil, false, notYet},
		"RefusalReturned":       {errRefused, false, errRefused},
		"ClosuresSnoozeActedOn": {onceward.Snooze(0), true, onceward.Snooze(0)},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				r.handle(receipt, func(ctx context.Context, _ input) error {
					if taken, _ := takeStock(ctx, c.refusal); taken {
						return nil
					}
					if c.acts {
						r.must(addTo(ctx, "waiting", "wait"))
					}
					return c.returns
				})
				p := r.start()
				p.send("e1", keyA)
				p.send("e1", keyA)
				r.put("taken", "free", 1)
				p.deliver("e1", keyA)
				p.deliver("e1", keyA)
				want(r, "taken", r.count("taken"), 1)
				want(r, "waiting", r.count("waiting") == 1, c.acts)
			})
		})
	}
}

// A Leased handler acts outside the store, where nothing shows that it has.
func TestLeasedHandlersRefusalStandsUnlessItIsPassedOn(t *testing.T) {
	for name, c := range map[string]struct {
		crashes bool
		returns error
		taken   int
	}{
		"a crash":          {true, errRefused, 0},
		"another error":    {false, errInjected, 0},
		"the refusal":      {false, fmt.Errorf("taking: %w", errRefused), 1},
		"nothing happened": {false, onceward.NotHappened(errInjected), 1},
	} {
		bubble(t, func(r *rig) {
			var first *process
			again := false
			r.handle(leased, func(ctx context.Context, _ input) error {
				_, err := takeStock(ctx, errRefused)
				if err == nil || again {
					return nil // the second delivery accepts either outcome
				}
				first.dead.Store(c.crashes)
				return c.returns
			})
			first = r.start()
			first.send("e1", keyA)
			again = true
			r.put("taken", "free", 1)
			time.Sleep(time.Hour) // on the bubble's clock, until the claim has lapsed
			r.start().deliver("e1", keyA)
			want(r, "taken after "+name, r.count("taken"), c.taken)
		})
	}
}

func TestOneItemsSnoozeKeepsAnothersRefusal(t *testing.T) {
	bubble(t, func(r *rig) {
		r.handle(receipt, func(ctx context.Context, _ input) error {
			return onceward.Each(ctx, []string{"takes", "snoozes"}, strings.Clone, func(ctx context.Context, item string) error {
				if item == "snoozes" {
					return onceward.Snooze(time.Hour)
				}
				if _, err := takeStock(ctx, errRefused); !errors.Is(err, errRefused) {
					return err
				}
				return addTo(ctx, "refused", "refuse")
			})
		})
		r.deliverBeforeAndAfterRestocking()
		r.wantOnlyTheRefusal()
	})
}

func TestRefusalThatADuplicateOvertakesIsNotActedOn(t *testing.T) {
	bubble(t, func(r *rig) {
		r.handle(receipt, func(ctx context.Context, _ input) error {
			if _, err := takeStock(ctx, errRefused); !errors.Is(err, errRefused) {
				return err
			}
			return addTo(ctx, "refused", "refuse")
		})
		slow, other := r.start(), r.start()
		open := slow.gate(isCommit)
		wait := background(func() { want(r, "acknowledged", slow.send("e1", keyA), false) })
		r.put("taken", "free", 1)
		other.deliver("e1", keyA)
		open()
		wait()
		slow.deliver("e1", keyA)
		want(r, "outcomes", [2]int{r.count("taken"), r.count("refused")}, [2]int{1, 0})
	})
}

func TestRefusedCommitCanBeTriedAgainInTheSameInvocation(t *testing.T) {
	bubble(t, func(r *rig) {
		r.handle(receipt, func(ctx context.Context, _ input) error {
			if _, err := takeStock(ctx, errRefused); !errors.Is(err, errRefused) {
				return err
			}
			_, err := onceward.Commit(ctx, counters.Partition("taken"), "restock", func(tx *onceward.Tx) error {
				tx.Put("free", counter{1})
				return nil
			})
			if err == nil {
				_, err = takeStock(ctx, errRefused)
			}
			return err
		})
		p := r.start()
		p.deliver("e1", keyA)
		p.deliver("e1", keyA)
		want(r, "taken", r.count("taken"), 1)
	})
}

// billsListed commits under one name in every partition that the partition "accounts" lists.
func (r *rig) billsListed() {
	r.handle(receipt, func(ctx context.Context, _ input) error {
		for account, err := range counters.Partition("accounts").Scan(ctx, onceward.Range{}, &counter{}) {
			if err = cmp.Or(err, addTo(ctx, account, "bill")); err != nil {
				return err
			}
		}
		return nil
	})
}

func TestPartitionFromAReadThatChangesIsNotAppliedTwice(t *testing.T) {
	bubble(t, func(r *rig) {
		r.billsListed()
		r.put("accounts", "personal", 1)
		p := r.start()
		p.deliver("e1", keyA)
		p.deliver("e1", keyA)
		want(r, "quarantined", len(p.jobs(layout.Quarantined)), 0)

		_, err := r.store.Apply(r.Context(), store.Partition{Table: string(counters), Key: "accounts"},
			[]store.Op{{Action: store.Delete, Key: "personal"}, {Action: store.Insert, Key: "business"}})
		r.must(err)
		p.deliver("e1", keyA)
		want(r, "bills", [2]int{r.count("personal"), r.count("business")}, [2]int{1, 0})
		want(r, "the reason names the first partition", strings.Contains(p.onlyJob(layout.Quarantined).Reason, "counters/personal"), true)
	})
}

func TestOneNameInSeveralPartitionsGoesOnAfterAFailure(t *testing.T) {
	bubble(t, func(r *rig) {
		r.billsListed()
		for _, account := range []string{"x", "y", "z"} {
			r.put("accounts", account, 1)
		}
		p := r.start()
		p.once(func(q request) bool { return isCommit(q) && q.partition.Key == "y" }, failBefore)
		want(r, "acknowledged", p.send("e1", keyA), false)
		p.deliver("e1", keyA)
		p.deliver("e1", keyA)
		want(r, "bills", [3]int{r.count("x"), r.count("y"), r.count("z")}, [3]int{1, 1, 1})
		want(r, "quarantined", len(p.jobs(layout.Quarantined)), 0)
	})
}

func TestLaterFailureThatMentionsARefusalDoesNotWithdrawIt(t *testing.T) {
	bubble(t, func(r *rig) {
		outOfStock := errors.New("out of stock")
		r.handle(receipt, func(ctx context.Context, _ input) error {
			if _, err := takeStock(ctx, outOfStock); !errors.Is(err, outOfStock) {
				return err
			}
			return cmp.Or(addTo(ctx, "refused", "announce"), addTo(ctx, "report", "out of stock"))
		})
		p := r.start()
		p.once(func(q request) bool { return isCommit(q) && q.partition.Key == "report" }, failBefore)
		want(r, "acknowledged", p.send("e1", keyA), false)
		r.put("taken", "free", 1)
		p.deliver("e1", keyA)
		r.wantOnlyTheRefusal()
	})
}

func TestPartitionFromAMiddlewaresReadIsNotAppliedTwice(t *testing.T) {
	bubble(t, func(r *rig) {
		r.app.Use(func(next http.Handler) http.Handler {
			return http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
				var account counter
				r.must(counters.Partition("users").Get(q.Context(), "ann", &account))
				q.Header.Set("Payer", fmt.Sprint("account", account.N))
				next.ServeHTTP(w, q)
			})
		})
		runtime.OnHTTP(r.app, "Bill", "POST /api/bills", receipt, func(w http.ResponseWriter, q *http.Request) {
			if addTo(q.Context(), q.Header.Get("Payer"), "bill") != nil {
				w.WriteHeader(http.StatusInternalServerError)
			}
		})
		r.put("users", "ann", 1)
		dying := r.start()
		dying.once(isCommit, dying.dieAfter)
		dying.call("/api/bills", "k", "")
		r.put("users", "ann", 2)
		r.start().call("/api/bills", "k", "")
		want(r, "bills", [2]int{r.count("account1"), r.count("account2")}, [2]int{1, 0})
	})
}
