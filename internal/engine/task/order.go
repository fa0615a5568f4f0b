package task

import (
	"context"

	"github.com/onceward/onceward/internal/engine/hold"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
)

// A stored message that has a key runs only when it is first in that key's hold. Whoever ends
// the first wakes the next. If that process dies, the next one's own watchdog finds it first.

// FirstHeld returns the stored message that the rest of a hold waits for, as [hold.Holds.First] does.
func (ts *Tasks) FirstHeld(ctx context.Context, holdID string) (*layout.Task, error) {
	return hold.In(ts.db).First(ctx, holdID, ts.Load)
}

// ParkIfBehind reports whether a task must wait for an earlier message of its key. If so, it moves the wake-up aside.
func (ts *Tasks) ParkIfBehind(ctx context.Context, w layout.Wakeup, t layout.Task) (bool, error) {
	if t.Hold == "" {
		return false, nil
	}
	first, err := ts.FirstHeld(ctx, t.Hold)
	if first == nil || first.Ref == t.Ref {
		return false, err
	}
	return true, ts.wakeups.Park(ctx, w)
}

// PassOn follows a change to a task. If that has ended a message which held its key, it wakes the next.
func (ts *Tasks) PassOn(ctx context.Context, changed layout.Task) error {
	if changed.Hold == "" || changed.Watched() {
		return nil
	}
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	next, err := ts.FirstHeld(ctx, changed.Hold)
	if next == nil {
		return err
	}
	return ts.Wake(ctx, *next)
}

// Wake has the first message of a hold run when it is due, wherever its watchdog has been parked.
func (ts *Tasks) Wake(ctx context.Context, first layout.Task) error {
	if !first.Waiting() {
		return nil
	}
	w := ts.WatchdogOf(first)
	w.Parked = first.IsDue() // This keeps the time that it spent behind others from making it overdue.
	err := ts.wakeups.Set(ctx, w)
	if err == nil {
		ts.wakeups.Announce(ctx, w)
	}
	return err
}
