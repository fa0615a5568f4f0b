package onceward_test

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/oncetest"
	"github.com/onceward/onceward/runtime"
)

const (
	Sellers     onceward.Table                    = "sellers"
	PayoutAsked onceward.EventType[Payout]        = "payout.asked"
	PayOut      onceward.Workflow[Payout, string] = "payout.pay"
)

type Payout struct{ Cents int }

type Funds struct{ Cents int }

var errDeclined = errors.New("the bank has declined the transfer")

// bank takes an idempotency key. It notes what it has paid under each.
type bank struct {
	limit int
	paid  map[string]int
}

func (b *bank) transfer(_ context.Context, key string, p Payout) (string, error) {
	if p.Cents > b.limit {
		return "", onceward.Reject(errDeclined)
	}
	b.paid[key] = p.Cents
	return "paid", nil
}

// payOut takes a step that cannot be undone, but that can be declined.
func (b *bank) payOut(ctx context.Context, job onceward.Job[Payout]) (string, error) {
	move := func(ctx context.Context, name string, cents int) error {
		_, err := onceward.Commit(ctx, job.Partition, name, func(tx *onceward.Tx) error {
			return onceward.Update(tx, "funds", func(f *Funds) error {
				f.Cents += cents
				return nil
			})
		})
		return err
	}
	err := move(ctx, "reserve", -job.Data.Cents)
	if err != nil {
		return "", err
	}
	onceward.Undo(ctx, "release", func(ctx context.Context, _ string) error { return move(ctx, "put back", job.Data.Cents) })

	err = onceward.PointOfNoReturn(ctx)
	if err != nil {
		return "", err
	}
	outcome, err := onceward.Step(ctx, "transfer", func(ctx context.Context, key string) (string, error) {
		return b.transfer(ctx, key, job.Data)
	})
	if errors.Is(err, errDeclined) { // No Undo runs past that point, so release the money here.
		return "declined", move(ctx, "release after a decline", job.Data.Cents)
	}
	return outcome, err
}

func TestPayoutIsMadeOrReleased(t *testing.T) {
	for cents, wantLeft := range map[int]int{30: 70, 80: 100} {
		var b bank
		newApp := func() *runtime.App {
			app := runtime.New()
			runtime.OnWorkflow(app, "PayOut", PayOut, b.payOut)
			runtime.OnEvent(app, "Ask", PayoutAsked, idempotency.Receipt("one commit"), func(ctx context.Context, e onceward.Event[Payout]) error {
				_, err := onceward.Commit(ctx, Sellers.Partition("ada"), "ask", func(tx *onceward.Tx) error {
					PayOut.Start(tx, "payout", e.Data)
					return nil
				})
				return err
			})
			return app
		}
		oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
			b = bank{limit: 50, paid: map[string]int{}}
			left := func() int { return oncetest.Get[Funds](w, Sellers.Partition("ada"), "funds").Cents }
			w.Put(Sellers.Partition("ada"), "funds", Funds{Cents: 100})
			w.Invariant(func() error {
				total := left()
				for _, paid := range b.paid {
					total += paid
				}
				if total != 100 {
					return fmt.Errorf("%d cents are left or paid, of 100", total)
				}
				return nil
			})
			oncetest.Send(w, PayoutAsked, Payout{Cents: cents})
			if left() != wantLeft {
				t.Errorf("%d cents are left after a payout of %d, want %d", left(), cents, wantLeft)
			}
		})
	}
}
