package main

import (
	"net/http"
	"testing"
	"time"

	"github.com/onceward/onceward/oncetest"
)

func TestEachOldInvoiceIsConvertedOnce(t *testing.T) {
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		w.Put(Invoices.Partition("ada"), "invoice-1", Invoice{Amount: 7})
		w.Put(Invoices.Partition("ada"), "total", Invoice{Amount: 7})
		w.Put(Invoices.Partition("bo"), "invoice-2", Invoice{Amount: 50, Currency: "SEK"})
		w.Backfill("ToCents")
		want(t, oncetest.Get[Invoice](w, Invoices.Partition("ada"), "invoice-1"), "{700 EUR}")
		want(t, oncetest.Get[Invoice](w, Invoices.Partition("ada"), "total"), "{7 }")
		want(t, oncetest.Get[Invoice](w, Invoices.Partition("bo"), "invoice-2"), "{50 SEK}")
	}, oncetest.Parallel())
}

func TestOneOfTwoGetsTheName(t *testing.T) {
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		first := w.Call("POST", "/api/names/Ada", nil)
		second := w.Call("POST", "/api/names/ada", nil)
		want(t, first.Status+second.Status, "609") // 200 and 409, in either order
		if first.Status != http.StatusOK {
			first = second
		}
		winner := oncetest.Decode[Signup](first)
		want(t, oncetest.Get[Signup](w, Names.Partition("ada"), "owner").User, winner.User)
		want(t, oncetest.Get[Signup](w, Users.Partition(winner.User), "profile").Name, winner.Name)
	}, oncetest.Parallel())
}

func TestIndexFollowsATicketInAnyOrder(t *testing.T) {
	listed := func(w *oncetest.World, agent string) []string {
		return oncetest.Decode[[]string](w.Call("GET", "/api/agents/"+agent+"/tickets", nil))
	}
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		oncetest.Send(w, Assigned, Assignment{"t1", "ada"})
		w.Settle()
		oncetest.Send(w, Assigned, Assignment{"t1", "bo"})
		want(t, [][]string{listed(w, "ada"), listed(w, "bo")}, "[[] [t1]]")
	}, oncetest.Parallel())
	oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
		oncetest.Send(w, IndexStale, Entry{Assignment: Assignment{"t1", "ada"}, Revision: 1, Listed: true})
		oncetest.Send(w, IndexStale, Entry{Assignment: Assignment{"t1", "ada"}, Revision: 2})
		want(t, listed(w, "ada"), "[]")
	}, oncetest.Parallel(), oncetest.AnyOrder())
}

func TestTransferNeitherMakesNorLosesMoney(t *testing.T) {
	for name, c := range map[string]struct {
		transfers []Transfer
		want      string
	}{
		"two that the balance covers only one of": {[]Transfer{{"a", "b", 70}, {"a", "b", 70}}, "[30 70 1]"},
		"to a wallet that is not open":            {[]Transfer{{"a", "closed", 70}}, "[100 0 1]"},
	} {
		t.Run(name, func(t *testing.T) {
			oncetest.Explore(t, newApp, func(t testing.TB, w *oncetest.World) {
				w.Put(Wallets.Partition("a"), "balance", Wallet{Cents: 100, Open: true})
				w.Put(Wallets.Partition("b"), "balance", Wallet{Open: true})
				for _, transfer := range c.transfers {
					oncetest.Send(w, TransferOrdered, transfer)
				}
				cents := func(wallet string) int { return oncetest.Get[Wallet](w, Wallets.Partition(wallet), "balance").Cents }
				want(t, []int{cents("a"), cents("b"), len(published(w, TransferDeclined))}, c.want)
			}, oncetest.Parallel())
		})
	}
}

func TestClosedAccountIsErasedAndItsTrialNeverEnds(t *testing.T) {
	oncetest.Run(t, newApp, func(t testing.TB, w *oncetest.World) {
		w.Put(Invoices.Partition("ada"), "invoice-1", Invoice{Amount: 7})
		w.Put(Invoices.Partition("bo"), "invoice-2", Invoice{Amount: 8})
		w.Call("POST", "/api/customers/ada/trial", nil).Want(http.StatusOK)
		w.Settle()
		oncetest.Send(w, AccountClosed, Closure{Customer: "ada", Email: "ada@example.com"})
		w.Advance(15 * 24 * time.Hour)
		want(t, []int{len(w.Keys(Invoices.Partition("ada"))), len(w.Keys(Invoices.Partition("bo"))), len(published(w, TrialEnded))}, "[0 1 0]")
	})
}
