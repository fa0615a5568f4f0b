package wrong

import (
	"context"
	"database/sql"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward"
	h "github.com/onceward/onceward/internal/tools/lint/testdata/helpers"
	"github.com/onceward/onceward/runtime"
)

func registerWorkflows(app *runtime.App) {
	runtime.OnWorkflow(app, "Fulfil", onceward.Workflow[h.Order, h.Cart]("fulfil"), h.Fulfil) // want `in h.Fulfil, cart is set in a step's closure`
	runtime.OnWorkflow(app, "Total", onceward.Workflow[h.Order, int]("total"), func(ctx context.Context, job onceward.Job[h.Order]) (int, error) {
		var cart h.Cart
		_, err := onceward.Commit(ctx, job.Partition, "load", func(tx *onceward.Tx) error {
			return tx.Get("cart", &cart) // want `cart is set in a step's closure.*CommitResult`
		})
		return cart.Total, err
	})
}

func cartInto(cart *h.Cart) func(*onceward.Tx) error {
	return func(tx *onceward.Tx) error { return tx.Get("cart", cart) }
}

func fillCart(ctx context.Context, p onceward.Partition, into *h.Cart) error {
	_, err := onceward.Commit(ctx, p, "fill", func(tx *onceward.Tx) error {
		return h.Load(tx, "cart", into) // want `into is set in a step's closure`
	})
	return err
}

func forgetsRows(ctx context.Context, job onceward.Job[h.Order]) (int, error) {
	var first, second, third h.Cart
	if _, err := onceward.Commit(ctx, job.Partition, "first", cartInto(&first)); err != nil { // want `first is set in a step's closure`
		return 0, err
	}
	pointer := &second
	load := func(tx *onceward.Tx) error { return tx.Get("cart", pointer) } // want `second is set in a step's closure`
	if _, err := onceward.Commit(ctx, job.Partition, "second", load); err != nil {
		return 0, err
	}
	if err := fillCart(ctx, job.Partition, &third); err != nil {
		return 0, err
	}
	fourth, err := h.LoadCart(ctx, job.Partition) // want `in h.LoadCart, cart is set in a step's closure`
	if err != nil {
		return 0, err
	}
	return first.Total + second.Total + third.Total + fourth.Total, nap(ctx, "wait")
}

func forgetsResults(ctx context.Context, decoder *xml.Decoder) (receipt string, err error) {
	var booking, cursor string
	var element h.Line
	onceward.Undo(ctx, "cancel", func(ctx context.Context, _ string) error { return h.Mail(ctx, booking) })
	for page := range 3 {
		if cursor == "end" {
			break
		}
		err = h.Do(ctx, fmt.Sprint("page ", page), func(context.Context) error {
			booking = "b-1"                             // want `booking is set in a step's closure`
			cursor = "end"                              // want `cursor is set in a step's closure`
			return decoder.DecodeElement(&element, nil) // want `element is set in a step's closure`
		})
		if err != nil {
			return "", err
		}
	}
	if element.Count == 0 {
		return "", onceward.Reject(h.ErrRefused)
	}
	_, err = onceward.Once(ctx, "charge", func(_ context.Context, key string) (bool, error) {
		receipt = key // want `receipt is set in a step's closure`
		return true, nil
	})
	return
}

type trip struct{ room, seat string }

func (t *trip) bookRoom(_ context.Context, key string) (bool, error) {
	t.room = key
	return true, nil
}

func (t *trip) bookSeat(ctx context.Context) error {
	return h.Do(ctx, "seat", func(context.Context) error {
		t.seat = "12a" // want `t.seat is set in a step's closure`
		return nil
	})
}

func (t *trip) run(ctx context.Context) (string, error) {
	if _, err := onceward.Step(ctx, "room", t.bookRoom); err != nil { // want `t.room is set in a step's closure`
		return "", err
	}
	if err := t.bookSeat(ctx); err != nil {
		return "", err
	}
	return t.room + t.seat, nil
}

func unlock(ctx context.Context) error {
	_, err := onceward.Commit(ctx, h.Of("locks"), "unlock", nothing)
	return err
}

func takesStepsOutOfTurn(ctx context.Context) (err error) {
	defer func() { err = errors.Join(err, unlock(ctx)) }() // want `a step is deferred.*onceward.Undo`
	defer h.Do(ctx, "tidy", h.Nothing)                     // want `a step is deferred`

	var wg sync.WaitGroup
	errs := make(chan error, 2)
	wg.Go(func() { errs <- nap(ctx, "one") }) // want `a step is taken from a goroutine.*onceward.Each`
	go func() { errs <- nap(ctx, "two") }()   // want `a step is taken from a goroutine`
	wg.Wait()

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return unlock(ctx) }) // want `a step is taken from a goroutine`
	return errors.Join(group.Wait(), <-errs, <-errs)
}

type subscription struct {
	Customer string
	Month    int
}

func startBill(tx *onceward.Tx, key string) {
	h.Bill.Start(tx, key, "") // want `this key is the same after the Restart on line \d+.*Call`
}

func billsOnce(ctx context.Context, job onceward.Job[subscription]) (string, error) {
	key := job.ID + " bill"
	_, err := onceward.Commit(ctx, job.Partition, "bill", func(tx *onceward.Tx) error {
		h.Bill.Start(tx, key, "")                                                           // want `this key is the same after the Restart`
		_ = h.Bill.Start(tx, fmt.Sprint("c ", job.Data.Customer), "", onceward.At(job.Due)) // want `this key is the same after the Restart`
		startBill(tx, "monthly")
		return nil
	})
	if err != nil {
		return "", err
	}
	next := job.Data
	next.Month++
	return "", job.Restart(next)
}

func decidesByTheClock(ctx context.Context, job onceward.Job[h.Order]) (string, error) {
	if time.Now().After(job.Due.Add(time.Hour)) { // want `time.Now decides which steps are taken.*onceward.Step`
		return "", onceward.Reject(h.ErrRefused)
	}
	if wait := time.Until(job.Due); wait > 0 { // want `time.Until decides which steps are taken.*A Sleep needs no test`
		return "", onceward.Sleep(ctx, "wait", wait)
	}
	express := false
	if time.Now().Hour() < 12 {
		express = true
	}
	switch {
	case express: // want `time.Now decides which steps are taken`
		return "", nap(ctx, "express")
	case h.IsWeekend(): // want `time.Now decides which steps are taken`
		return "", nap(ctx, "weekend")
	}
	for turn := 0; ; turn++ {
		if err := nap(ctx, fmt.Sprint("poll ", turn)); err != nil {
			return "", err
		}
		if time.Since(job.Due) > time.Hour { // want `time.Since decides which steps are taken`
			break
		}
	}
	return "", nil
}

func decidesByChanceAndSettings(ctx context.Context, job onceward.Job[h.Order]) (string, error) {
	if rand.IntN(10) == 0 { // want `rand.IntN decides which steps are taken`
		return "", nap(ctx, "audit")
	}
	if !h.Enabled("MAIL") { // want `a setting \(os.Getenv\) decides which steps are taken`
		return "", nil
	}
	if job.Attempt > 2 { // want `the count of attempts \(Job.Attempt\) decides which steps are taken`
		return "", nap(ctx, "fallback")
	}
	return "", nap(ctx, "via "+os.Getenv("CARRIER")) // want `a setting \(os.Getenv\) decides which steps are taken`
}

func decidesByReads(ctx context.Context, job onceward.Job[h.Order]) (string, error) {
	db, err := onceward.DB(ctx)
	if err != nil {
		return "", err
	}
	var status string
	err = db.QueryRowContext(ctx, "SELECT status FROM orders").Scan(&status)
	if errors.Is(err, sql.ErrNoRows) { // want `a database \(sql.DB.QueryRowContext\) decides which steps are taken`
		return "", nil
	}
	if status == "paid" { // want `a database \(sql.DB.QueryRowContext\) decides which steps are taken`
		return "", nil
	}
	store, err := onceward.Blobs(ctx)
	if err != nil {
		return "", err
	}
	list, _, err := store.Open(ctx, "lists", job.ID)
	if err != nil {
		return "", err
	}
	var people []string
	if err := json.NewDecoder(list).Decode(&people); err != nil {
		return "", err
	}
	return "", onceward.Each(ctx, people, func(p string) string { return p }, nap, onceward.AtMost(2)) // want `the blob store \(blobs.Store.Open\) decides which steps are taken`
}

func misnamesSteps(ctx context.Context, job onceward.Job[[]string]) (string, error) {
	for _, customer := range job.Data {
		if _, err := h.Bill.Call(ctx, "bill", customer); err != nil { // want `takes a step of the same name`
			return "", err
		}
		if err := nap(ctx, onceward.Renamed(ctx, "nap", "rest")); err != nil { // want `takes a step of the same name`
			return "", err
		}
		if _, err := onceward.Commit(ctx, h.Of(customer), "credit", nothing); err != nil { // want `in a workflow means one step whatever the partition`
			return "", err
		}
	}
	_, _ = h.Bill.Call(ctx, "last bill", "")                       // want `the error of Call is dropped: if the step fails for good`
	return "", nap(ctx, onceward.Renamed(ctx, "today", h.Today())) // want `this step's name comes from time.Now`
}

func mailsFromItems(ctx context.Context, job onceward.Job[[]string]) (string, error) {
	if err := onceward.PointOfNoReturn(ctx); err != nil {
		return "", err
	}
	return "", onceward.Each(ctx, job.Data, func(p string) string { return p }, func(ctx context.Context, person string) error {
		return h.Mail(ctx, person) // want `h.Mail reaches the network outside a step`
	}, onceward.AtMost(5))
}

type checkout struct{ checksFraud bool }

func newCheckout() checkout { return checkout{checksFraud: h.Enabled("FRAUD")} }

func (c checkout) run(ctx context.Context) error {
	if c.checksFraud { // want `a setting \(os.Getenv\) decides which steps are taken`
		return nap(ctx, "check fraud")
	}
	return nil
}

func collectsBehindALock(ctx context.Context, job onceward.Job[[]string]) ([]string, error) {
	var mu sync.Mutex
	var sent []string
	err := onceward.Each(ctx, job.Data, func(p string) string { return p }, func(ctx context.Context, person string) error {
		return h.Do(ctx, "mail", func(context.Context) error {
			mu.Lock()
			defer mu.Unlock()
			sent = append(sent, person) // want `sent is set in a step's closure`
			return nil
		})
	})
	return sent, err
}
