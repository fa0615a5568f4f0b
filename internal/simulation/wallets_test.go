package simulation

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
)

// wallets erases a wallet that is found empty, while deposits race the closing. It covers
// Partition.Erase: the owner's address must go, and no money may go with it.
type wallets struct {
	w        *world
	opened   []wallet
	deposits []walletDeposit
}

type wallet struct {
	ID      string
	Address string
	Zeroed  bool // It is opened with a balance of zero, where the others have no such row.
}

type walletDeposit struct {
	ID, Wallet string
	At         time.Duration `json:"-"`
	Script     script
}

type owner struct{ Address string }

const (
	walletTable onceward.Table = "wallets"

	walletOpened   onceward.EventType[wallet]        = "wallet.opened"
	walletPaid     onceward.EventType[walletDeposit] = "wallet.paid"
	walletCredited onceward.EventType[string]        = "wallet.credited"
	walletClosed   onceward.EventType[string]        = "wallet.closed"

	greetingDue onceward.JobType[wallet] = "wallet.greeting"
)

var audit = onceward.Table("audits").Partition("deposits")

func newWallets(w *world) feature { return &wallets{w: w} }

func (f *wallets) register(app *runtime.App, p *process) {
	runtime.OnEvent(app, "OpenWallet", walletOpened, receipt, onData(f.open))
	runtime.OnEvent(app, "CloseWallet", walletClosed, receipt, onData(f.close))
	runtime.OnJob(app, "Greet", greetingDue, receipt, func(ctx context.Context, job onceward.Job[wallet]) error {
		_, err := onceward.Commit(ctx, job.Partition, "greet", func(tx *onceward.Tx) error {
			tx.Put("greeted", owner{job.Data.Address})
			return nil
		})
		return err
	})
	runtime.OnEvent(app, "PayIn", walletPaid, receipt, onData(func(ctx context.Context, d walletDeposit) error {
		_, err := onceward.Commit(ctx, walletTable.Partition(d.Wallet), "pay in", func(tx *onceward.Tx) error {
			walletCredited.Publish(tx, d.ID)
			return errors.Join(p.play(d.ID, d.Script), add(tx, "balance", 1), add(tx, d.ID, 1))
		})
		return err
	}))
	runtime.OnEvent(app, "AuditDeposit", walletCredited, receipt, onData(func(ctx context.Context, id string) error {
		return count(ctx, audit, "audit", id)
	}))
}

func (f *wallets) open(ctx context.Context, opened wallet) error {
	_, _, err := onceward.CommitResult(ctx, walletTable.Partition(opened.ID), "open", func(tx *onceward.Tx) (string, error) {
		tx.Put("owner", owner{opened.Address})
		greetingDue.Schedule(tx, time.Now().Add(time.Second), opened)
		if opened.Zeroed {
			return opened.Address, add(tx, "balance", 0)
		}
		return opened.Address, nil
	})
	return err
}

func (f *wallets) close(ctx context.Context, id string) error {
	home := walletTable.Partition(id)
	_, err := onceward.Commit(ctx, home, "close", func(tx *onceward.Tx) error {
		var o owner
		err := tx.Get("owner", &o)
		if errors.Is(err, onceward.ErrNotFound) {
			return onceward.Snooze(5 * time.Second)
		}
		balance, readErr := read(tx, "balance")
		if err == nil && readErr == nil && balance == 0 {
			home.Erase(tx, o.Address)
		}
		return errors.Join(err, readErr)
	})
	return err
}

func (f *wallets) plan(d dice) {
	for _, a := range arrivals(d, "wallet", 4) {
		opened := wallet{ID: a.id, Address: a.id + "@example.com", Zeroed: d.chance(0.5)}
		f.opened = append(f.opened, opened)
		send(f.w, a.at, walletOpened, a.id+" opens", opened)
		closing := a.at + d.between(200*time.Millisecond, 2*time.Second)
		send(f.w, closing, walletClosed, a.id+" closes", a.id)
		for i := range d.IntN(3) {
			at := closing - f.w.latency + d.upTo(4*f.w.latency, time.Second, time.Minute)
			deposit := walletDeposit{ID: fmt.Sprintf("%s deposit %d", a.id, i), Wallet: a.id, At: at, Script: pick(d, nil, nil, script{snoozes})}
			f.deposits = append(f.deposits, deposit)
			send(f.w, at, walletPaid, deposit.ID, deposit)
		}
	}
}

func (f *wallets) check() {
	for _, opened := range f.opened {
		erasure, asked := f.erasureOf(opened)
		paidIn := f.checkMoney(opened, erasure)
		switch {
		case asked && erasure.text("state") == "done":
			f.checkGone(opened, erasure)
		case !paidIn && f.w.skew == 0: // Work from a clock that is ahead looks new, and holds the erasure.
			f.w.fail(opened.ID, "nothing was paid in, and yet it is not erased: %s", erasure.text("reason"))
		}
	}
}

func (f *wallets) erasureOf(opened wallet) (erasure row, asked bool) {
	for _, r := range f.w.storage.all() {
		if r.partition.Key == opened.ID && r.isTask() && r.text("kind") == "erasure" {
			return r, true
		}
	}
	return row{}, false
}

// checkMoney reports whether any deposit was sent to the wallet.
func (f *wallets) checkMoney(opened wallet, erasure row) (paidIn bool) {
	w := f.w
	home := walletTable.Partition(opened.ID)
	credits := 0
	for _, d := range f.deposits {
		if d.Wallet != opened.ID {
			continue
		}
		paidIn = true
		credited := w.stored(audit, d.ID)
		credits += credited
		w.expect(d.ID, "deposits in the wallet", w.stored(home, d.ID), credited)
		// An erasure drops an event that was already stored and unfinished, and tells that by the clock.
		mayBeDropped := erasure.isTask() && (w.skew > 0 || w.began.Add(d.At).Before(erasure.columns["created"].Time()))
		if credited > 1 || !mayBeDropped {
			w.expect(d.ID, "credits", credited, 1)
		}
	}
	w.expect(opened.ID, "the balance", w.stored(home, "balance"), credits)
	return paidIn
}

// checkGone looks for the address in every row. The docs excuse two: a duplicate that was stored after the
// erasure was asked for, and a write that reached the store long after its sender had given it up.
func (f *wallets) checkGone(opened wallet, erasure row) {
	asked := erasure.columns["created"].Time().Add(-2 * f.w.skew)
	for _, r := range f.w.storage.all() {
		duplicate := r.text("kind") == "replay" && r.columns["created"].Time().After(asked)
		late := r.key == "greeted" && f.w.odds.late > 0 && r.written.After(asked)
		if duplicate || late {
			continue
		}
		for name, value := range r.columns {
			if strings.Contains(value.Text(), opened.Address) {
				f.w.fail(opened.ID, "it is erased, but %v has the address in %s", r.place, name)
			}
		}
	}
}
