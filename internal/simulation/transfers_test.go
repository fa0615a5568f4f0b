package simulation

import (
	"context"
	"errors"
	"slices"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
)

// transfers moves money between partitions with events. It covers receipts, the outbox, busy rows,
// refusals that are acted on, Emit, the tail, and a function that a deploy renames.
type transfers struct {
	w     *world
	sent  []transfer
	tails tally
}

type transfer struct {
	ID, From, To string
	Amount       int
	Script       script
}

const (
	accounts onceward.Table = "accounts"
	// overdraft is how far below zero a balance may go.
	overdraft = 100

	transferAsked    onceward.EventType[transfer] = "transfer.asked"
	transferDebited  onceward.EventType[transfer] = "transfer.debited"
	transferDeclined onceward.EventType[transfer] = "transfer.declined"
)

var (
	holders    = []string{"ann", "bob", "cy"}
	errNoFunds = errors.New("the account lacks the funds")
)

func newTransfers(w *world) feature { return &transfers{w: w} }

func (f *transfers) register(app *runtime.App, p *process) {
	name, options := p.rename("Debit", "Withdraw")
	runtime.OnEvent(app, name, transferAsked, receipt, func(ctx context.Context, e onceward.Event[transfer]) error {
		err := f.debit(ctx, e.Data)
		if errors.Is(err, errNoFunds) {
			err = transferDeclined.Emit(ctx, "decline", e.Data)
			if slices.Contains(e.Data.Script, snoozes) { // That would ask for the refusal to be decided afresh.
				return err
			}
		}
		if err != nil {
			return err
		}
		return p.play(e.ID, e.Data.Script)
	}, options...)
	runtime.OnEvent(app, "Credit", transferDebited, receipt, func(ctx context.Context, e onceward.Event[transfer]) error {
		_, err := onceward.Commit(ctx, accounts.Partition(e.Data.To), "credit", func(tx *onceward.Tx) error {
			return errors.Join(add(tx, "balance", e.Data.Amount), add(tx, "credited "+e.Data.ID, 1))
		})
		return err
	})
	runtime.OnEvent(app, "Decline", transferDeclined, receipt, func(ctx context.Context, e onceward.Event[transfer]) error {
		return count(ctx, accounts.Partition(e.Data.To), "note", "declined "+e.Data.ID)
	})
}

func (f *transfers) debit(ctx context.Context, t transfer) error {
	tail, err := onceward.Commit(ctx, accounts.Partition(t.From), "debit", func(tx *onceward.Tx) error {
		balance, err := read(tx, "balance")
		if err != nil {
			return err
		}
		if balance-t.Amount < -overdraft {
			return errNoFunds
		}
		tx.Put("balance", number{balance - t.Amount})
		transferDebited.Publish(tx, t)
		return add(tx, "debited "+t.ID, 1)
	})
	tail.Do("count", "a tail goes uncounted", func(context.Context) error {
		f.tails.add(t.ID)
		return nil
	})
	return err
}

func (f *transfers) plan(d dice) {
	for _, a := range arrivals(d, "transfer", 16) {
		t := transfer{ID: a.id, From: pick(d, "ann", "ann", pick(d, holders...)), To: pick(d, holders...), Amount: 1 + d.IntN(70), Script: planScript(d)}
		f.sent = append(f.sent, t)
		send(f.w, a.at, transferAsked, t.ID, t)
	}
}

func (f *transfers) check() {
	w := f.w
	balances := map[string]int{}
	for _, t := range f.sent {
		debits := w.stored(accounts.Partition(t.From), "debited "+t.ID)
		to := accounts.Partition(t.To)
		w.expect(t.ID, "debits and declines", debits+w.stored(to, "declined "+t.ID), 1)
		w.expect(t.ID, "credits", w.stored(to, "credited "+t.ID), debits)
		if f.tails.of(t.ID) > debits || w.faultless() {
			w.expect(t.ID, "tails", f.tails.of(t.ID), debits)
		}
		balances[t.From] -= debits * t.Amount
		balances[t.To] += debits * t.Amount
	}
	for _, holder := range holders {
		balance := w.stored(accounts.Partition(holder), "balance")
		w.expect("accounts/"+holder, "the balance", balance, balances[holder])
		if balance < -overdraft {
			w.fail("accounts/"+holder, "the balance is %d", balance)
		}
	}
}
