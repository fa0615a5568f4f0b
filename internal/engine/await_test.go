package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/runtime"
)

const checkOut onceward.Signal[int] = "check out"

// fillCart notes each ping until it is told to check out.
func fillCart(d *desk, ctx context.Context, _ flowJob) (string, error) {
	for turn := 0; ; turn++ {
		var item *string
		var till *int
		err := onceward.AwaitFirst(ctx, fmt.Sprint("turn ", turn), time.Hour, checkOut.Into(&till), ping.Into(&item))
		switch {
		case errors.Is(err, onceward.ErrTimedOut):
			return fmt.Sprint("left after ", turn, " ", item, " ", till), nil
		case err != nil:
			return "", err
		case till != nil:
			return fmt.Sprint(turn, " at till ", *till, " ", item), onceward.Sleep(ctx, "queue", time.Minute)
		}
		err = d.note(ctx, *item)
		if err != nil {
			return "", err
		}
	}
}

func TestFirstOfSeveralSignalsIsTheOneThatCameFirst(t *testing.T) {
	for _, from := range []string{"a", "elsewhere"} {
		bubble(t, func(r *rig) {
			d := r.desk(fillCart)
			d.begin()
			d.ping(from, "tea")
			d.p.settle()
			d.commitIn(counters.Partition(from), func(tx *onceward.Tx) error {
				ping.Send(tx, deskHome, "k", "rye")
				checkOut.Send(tx, deskHome, "k", 0)
				ping.Send(tx, deskHome, "k", "late")
				return nil
			})
			d.p.recover()
			want(r, "taken", d.notes()+": "+d.result(), "tea rye: 2 at till 0 <nil>")
			d.wantListed("listed", "late")
		})
	}
	bubble(t, func(r *rig) {
		d := r.desk(fillCart)
		d.begin()
		d.ping("a", "tea")
		d.p.pass(2*time.Hour, 10*time.Minute)
		want(r, "after the timeout", d.result(), "left after 1 <nil> <nil>")
	})
}

func TestSignalThatComesBetweenTwoReadsOvertakesNoOther(t *testing.T) {
	bubble(t, func(r *rig) {
		const other onceward.Signal[int] = "other"
		d := r.desk(fillCart)
		sender, reads := r.start(), 0
		d.p.always(func(q request) bool { return strings.HasPrefix(q.read, "!ow:r:s:") }, func(_ request, do func() error) error {
			reads++
			if reads == 2 { // the first has found no "check out"
				d.next = func(ctx context.Context) error {
					_, err := onceward.Commit(ctx, deskHome, "both", func(tx *onceward.Tx) error {
						checkOut.Send(tx, deskHome, "k", 1)
						ping.Send(tx, deskHome, "k", "late")
						return nil
					})
					return err
				}
				sender.deliver("between", keyA)
			}
			return do()
		})
		d.commitIn(deskHome, func(tx *onceward.Tx) error {
			flow.Start(tx, "k", input{Key: "a"})
			other.Send(tx, deskHome, "k", 0) // so that the mailbox is read at all
			return nil
		})
		d.p.recover()
		want(r, "result", d.result(), "0 at till 1 <nil>")
	})
}

func TestDeployThatDropsTheSignalThatWasTakenHoldsTheWorkflow(t *testing.T) {
	bubble(t, func(r *rig) {
		code := fillCart
		d := r.desk(func(d *desk, ctx context.Context, job flowJob) (string, error) { return code(d, ctx, job) })
		d.begin()
		d.ping("a", "1")
		d.p.settle()
		code = func(_ *desk, ctx context.Context, _ flowJob) (string, error) {
			return onceward.Signal[string](checkOut).Await(ctx, "turn 0", time.Hour)
		}
		d.p.pass(2*time.Hour, 10*time.Minute)
		reason := d.p.onlyJob(layout.Quarantined).Reason
		want(r, reason, strings.Contains(reason, `took the signal "ping"`), true)
	})
}

func TestSignalOfAMegabyteIsTakenOrListedWhole(t *testing.T) {
	large := strings.Repeat("x", 1<<20-len(`""`))
	for _, from := range []string{"a", "elsewhere"} {
		bubble(t, func(r *rig) {
			d := r.desk(func(_ *desk, ctx context.Context, _ flowJob) (string, error) {
				text, err := ping.Await(ctx, "large", time.Hour)
				if err != nil {
					return "", err
				}
				return fmt.Sprint(text == large), onceward.Sleep(ctx, "wait", time.Minute)
			})
			d.begin()
			d.ping(from, large, large)
			d.p.recover()
			want(r, "taken whole", d.result(), "true")
			listed, ids := d.listed()
			want(r, "listed whole", listed == large, true)
			d.operate(operator.Action{Cancel: true}, ids...)
			d.call(func(ctx context.Context) error {
				_, err := onceward.Commit(ctx, counters.Partition(from), "too large", func(tx *onceward.Tx) error {
					ping.Send(tx, deskHome, "k", large+"x")
					return nil
				})
				want(r, fmt.Sprint(err), strings.Contains(fmt.Sprint(err), "over the limit"), true)
				return nil
			})
			d.p.pass(80*day, 10*day)
			want(r, "rows left", fmt.Sprint(r.keys("!ow:")), "[]")
		})
	}
}

type paidInDollars struct{ Amount int }

func (paidInDollars) DataVersion() string { return "1" }

type paidInCents struct{ Amount int }

func (paidInCents) DataVersion() string { return "2" }

func (p paidInCents) Validate() error {
	if p.Amount < 0 {
		return errors.New("the amount is negative")
	}
	return nil
}

func TestSignalIsReadAsItsVersionMeantOrHoldsItsWorkflow(t *testing.T) {
	inCents := runtime.Upcast("1", func(old paidInDollars) paidInCents { return paidInCents{old.Amount * 100} })
	bubble(t, func(r *rig) {
		d := r.desk(func(_ *desk, ctx context.Context, _ flowJob) (string, error) {
			var amounts []int
			for i := range 3 {
				paid, err := onceward.Signal[paidInCents]("paid").Await(ctx, fmt.Sprint("payment ", i), day)
				if err != nil {
					return "", err
				}
				amounts = append(amounts, paid.Amount)
			}
			return fmt.Sprint(amounts), onceward.Sleep(ctx, "wait", time.Minute)
		}, inCents)
		d.begin()
		d.commitIn(counters.Partition("elsewhere"), func(tx *onceward.Tx) error {
			onceward.Signal[paidInDollars]("paid").Send(tx, deskHome, "k", paidInDollars{7})
			onceward.Signal[paidInCents]("paid").Send(tx, deskHome, "k", paidInCents{5})
			onceward.Signal[struct{ Amount int }]("paid").Send(tx, deskHome, "k", struct{ Amount int }{8})
			onceward.Signal[paidInDollars]("paid").Send(tx, deskHome, "k", paidInDollars{-1})
			onceward.Signal[paidInCents]("paid").Send(tx, deskHome, "k", paidInCents{9})
			return nil
		})
		d.p.recover()
		reason := d.p.onlyJob(layout.Quarantined).Reason
		want(r, reason, strings.Contains(reason, `it has version ""`), true)

		d.operate(operator.Action{Accept: task.RetryOptions{Force: true}}, "counters/a/k")
		d.p.recover()
		want(r, "result", d.result(), "[700 5 9]")
		d.wantListed("set aside", `{"Amount":-1} {"Amount":8}`)
	})
}
