package simulation

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

// feature is a part of the simulated app, with the work that it is sent and the guarantees that it checks.
type feature interface {
	// register adds its functions to the app of a new process.
	register(app *runtime.App, p *process)
	// plan decides all the work that it will be sent, and when. It does not wait.
	plan(d dice)
	// check is called once all the work has ended.
	check()
}

// features are those that a seed chooses from.
var features = []func(*world) feature{
	newTransfers,
	newSeats,
	newJobs,
	newEffects,
	newLimits,
	newRequests,
	newMessages,
	newReadings,
	newSeries,
	newOrders,
}

// upkeep is the features that work on what is stored. A seed may have any of them beside its others.
var upkeep = []func(*world) feature{newWallets, newBonuses}

var (
	receipt    = idempotency.Receipt("it only commits")
	leased     = idempotency.Leased("it may be repeated")
	converges  = idempotency.Converges("it only reads")
	singleShot = idempotency.SingleShot("the provider takes no key")
)

func onData[T any](handle func(context.Context, T) error) func(context.Context, onceward.Event[T]) error {
	return func(ctx context.Context, e onceward.Event[T]) error { return handle(ctx, e.Data) }
}

func onPayload[T any](handle func(context.Context, T) error) func(context.Context, onceward.Job[T]) error {
	return func(ctx context.Context, job onceward.Job[T]) error { return handle(ctx, job.Data) }
}

// arrivals returns the ids of some pieces of work, each with its time. Most come in bursts, so that they contend.
func arrivals(d dice, name string, most int) (all []arrival) {
	at := d.upTo(busyFor / 2)
	for i := range 1 + d.IntN(most) {
		at = min(at+d.upTo(0, 50*time.Millisecond, time.Second, 20*time.Second), busyFor)
		all = append(all, arrival{id: fmt.Sprintf("%s-%02d", name, i), at: at})
	}
	return all
}

type arrival struct {
	id string
	at time.Duration
}

// number is the one kind of row that the features keep.
type number struct{ N int }

// add changes the number at a key. A commit adds one under its work's id, so that a second application shows.
func add(tx *onceward.Tx, key string, n int) error {
	return onceward.Update(tx, key, func(row *number) error {
		row.N += n
		return nil
	})
}

// count is a commit that adds one at a key.
func count(ctx context.Context, p onceward.Partition, name, key string) error {
	_, err := onceward.Commit(ctx, p, name, func(tx *onceward.Tx) error { return add(tx, key, 1) })
	return err
}

// read returns the number at a key, or zero if there is none.
func read(tx *onceward.Tx, key string) (int, error) {
	var row number
	err := tx.Get(key, &row)
	if errors.Is(err, onceward.ErrNotFound) {
		return 0, nil
	}
	return row.N, err
}

// stored returns the number that the store holds at a key.
func (w *world) stored(p onceward.Partition, key string) int {
	r := w.storage.row(place{store.Partition{Table: string(p.Table), Key: p.Key}, key})
	return int(r.columns["N"].Int())
}

// act is how a handler misbehaves on one run.
type act string

const (
	fails    act = "fails"
	panics   act = "panics"
	snoozes  act = "snoozes"
	rejects  act = "rejects"  // The operator retries it.
	lingers  act = "lingers"  // It takes some seconds.
	overruns act = "overruns" // It ignores its deadline.
)

// script is what a handler does on its first runs for a piece of work. Later ones behave.
type script []act

func planScript(d dice) (s script) {
	for len(s) < 2 && d.chance(0.25) {
		s = append(s, pick(d, fails, fails, panics, snoozes, snoozes, rejects, lingers, lingers, overruns))
	}
	return s
}

// next returns the next of the planned things under a name, or the zero value once they are used up.
func next[T any](w *world, name string, planned []T) (thing T) {
	i := w.tries.add(name) - 1
	if i < len(planned) {
		thing = planned[i]
	}
	return thing
}

// play does the next act of a piece of work's script, and returns the error for its handler to return.
func (p *process) play(id string, s script) error {
	if len(s) == 0 {
		return nil
	}
	a := next(p.w, "play "+id, s)
	if a != "" {
		p.tell("%s %s", id, a)
	}
	switch a {
	case fails:
		return errors.New("the script says to fail")
	case panics:
		panic("the script says to panic")
	case snoozes:
		return onceward.Snooze(7 * time.Second)
	case rejects:
		p.w.rejections.add(id)
		return onceward.Reject(errors.New("the script says to reject"))
	case lingers:
		time.Sleep(6 * time.Second)
	case overruns:
		p.w.disturb(50 * time.Second)
		time.Sleep(50 * time.Second)
	}
	return nil
}
