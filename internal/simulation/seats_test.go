package simulation

import (
	"context"
	"sync"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
)

// seats books a hall by scanning for what is taken and writing a row of its own, so that no two commits
// write the same row. It covers the guard row, deletes, and the results that duplicates get.
type seats struct {
	w       *world
	sent    []string
	answers sync.Map // the first result of each booking
}

type booking struct {
	ID    string
	Frees string // the booking whose seat it gives up, in place of taking one
}

const (
	halls onceward.Table = "halls"

	bookingAsked onceward.EventType[booking] = "booking.asked"
)

// capacity is how many seats the hall has.
const capacity = 2

var hall = halls.Partition("main")

func newSeats(w *world) feature { return &seats{w: w} }

func (f *seats) register(app *runtime.App, _ *process) {
	runtime.OnEvent(app, "Book", bookingAsked, receipt, func(ctx context.Context, e onceward.Event[booking]) error {
		seated, _, err := onceward.CommitResult(ctx, hall, "book", func(tx *onceward.Tx) (bool, error) { return f.book(tx, e.Data) })
		if err != nil {
			return err
		}
		// This commit acts on the result, so from here on the result must stand.
		err = count(ctx, halls.Partition("letters"), "write", e.ID)
		if err != nil {
			return err
		}
		first, _ := f.answers.LoadOrStore(e.ID, seated)
		if first != seated {
			f.w.fail(e.ID, "one delivery's result was %t, and another's %t", first, seated)
		}
		return nil
	})
}

func (f *seats) book(tx *onceward.Tx, b booking) (seated bool, _ error) {
	if b.Frees != "" {
		tx.Delete("seat " + b.Frees)
		return false, nil
	}
	taken := 0
	for _, err := range tx.Scan(onceward.Range{Prefix: "seat "}, &number{}) {
		if err != nil {
			return false, err
		}
		taken++
	}
	if taken >= capacity {
		return false, nil
	}
	tx.Put("seat "+b.ID, number{1})
	return true, add(tx, "booked "+b.ID, 1)
}

func (f *seats) plan(d dice) {
	for _, a := range arrivals(d, "booking", 10) {
		b := booking{ID: a.id}
		if len(f.sent) > capacity && d.chance(0.3) {
			b.Frees = pick(d, f.sent...)
		}
		f.sent = append(f.sent, b.ID)
		send(f.w, a.at, bookingAsked, b.ID, b)
	}
}

func (f *seats) check() {
	w := f.w
	taken := 0
	for _, id := range f.sent {
		taken += w.stored(hall, "seat "+id)
		seated, _ := f.answers.Load(id)
		w.expect(id, "bookings", w.stored(hall, "booked "+id), oneIf(seated == true))
		w.expect(id, "letters", w.stored(halls.Partition("letters"), id), 1)
	}
	if taken > capacity {
		w.fail("halls/main", "%d seats are taken of %d", taken, capacity)
	}
}
