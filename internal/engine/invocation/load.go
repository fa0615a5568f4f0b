package invocation

import (
	"sync"

	"github.com/onceward/onceward/internal/config/manifest"
)

// Amount is an amount of work: how many requests or handlers, and the bytes that they hold.
type Amount struct{ Count, Bytes int64 }

// Room is the most work that a process takes on at once. Both fit an instance of 512 MiB.
var Room = Amount{Count: 2048, Bytes: 128 << 20}

// sweepRoom is the sweep's own, which no other function can take.
var sweepRoom = Amount{Count: 64, Bytes: 16 << 20}

// Plus returns the sum of two amounts.
func (a Amount) Plus(b Amount) Amount { return Amount{a.Count + b.Count, a.Bytes + b.Bytes} }

// Negated returns the amount that cancels this one.
func (a Amount) Negated() Amount { return Amount{-a.Count, -a.Bytes} }

func (a Amount) within(limit Amount) bool { return a.Count <= limit.Count && a.Bytes <= limit.Bytes }

// Load is the work that a process has taken on, by function. The zero value is empty.
type Load struct {
	mu    sync.Mutex
	total Amount
	held  map[string]Amount
}

// Take adds to a function's work, and reports false if there is no room for it.
// A function may have three quarters of the Room that the others leave, so one
// that is flooded always leaves some for the rest.
func (l *Load) Take(function string, more Amount) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	own := l.held[function]
	left := Room.Plus(l.total.Negated()).Plus(own)
	share := Amount{left.Count * 3 / 4, left.Bytes * 3 / 4}
	if function == manifest.SweepFunction {
		share = sweepRoom
	}
	wanted := own.Plus(more)
	if more.Count == 0 { // Work that was let in is not turned away because others have come since.
		wanted.Count = 0
		share.Count = 0
	}
	if !wanted.within(share) {
		return false
	}
	l.add(function, more)
	return true
}

// Add counts work that cannot be refused, or with a negative amount, work that has ended.
func (l *Load) Add(function string, more Amount) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.add(function, more)
}

func (l *Load) add(function string, more Amount) {
	if l.held == nil {
		l.held = map[string]Amount{}
	}
	l.total = l.total.Plus(more)
	l.held[function] = l.held[function].Plus(more)
}
