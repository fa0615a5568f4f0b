package task

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/engine/hold"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
)

// A stored message that has a key runs only when it is first in that key's hold. Whoever ends
// the first wakes the next. If that process dies, the next one's own watchdog finds it first.

// How long a place in a hold waits for a message that is not stored.
const (
	// storingFor is the longest that a delivery takes to store its first message.
	storingFor = 5 * time.Minute
	// redeliveryFor applies if that delivery stored some of its messages. It was not acknowledged,
	// so the service will bring the rest again, and those that are stored must not overtake them.
	redeliveryFor = pace.Day
)

// FirstHeld returns the stored message that the rest of a hold waits for, and clears away the
// places of those that have ended. It returns nil if the key is not held. If that message
// has a place but is not stored yet, the result's Exists is false.
func (ts *Tasks) FirstHeld(ctx context.Context, holdID string) (*layout.Task, error) {
	ctx, cancel := context.WithTimeout(ctx, pace.RequestTimeout)
	defer cancel()
	holds := hold.In(ts.DB)
	for {
		front, err := holds.Front(ctx, holdID)
		if front == nil {
			return nil, err
		}
		t, err := ts.Load(ctx, ts.DB.Table.Task(front.TaskID))
		if err != nil {
			return nil, err
		}
		awaited, err := ts.isAwaited(ctx, front.HeldMessage, t)
		if err != nil {
			return nil, err
		}
		if awaited {
			return &t, nil
		}
		err = holds.Remove(ctx, front)
		if err != nil {
			return nil, err
		}
	}
}

// isAwaited reports whether the messages behind a place must still wait for its task.
func (ts *Tasks) isAwaited(ctx context.Context, place layout.HeldMessage, t layout.Task) (bool, error) {
	age := time.Since(place.At)
	switch {
	case t.Exists():
		return t.Watched(), nil
	case age < storingFor:
		return true, nil
	case age >= redeliveryFor:
		return false, nil
	}
	lead, err := ts.Load(ctx, ts.DB.Table.Task(place.Lead))
	return lead.Exists(), err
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
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	parked := w
	parked.Due = ts.Clock.In(parkFor)
	parked.Parked = true
	parked.Tries = 0
	return true, ts.Wakeups.Move(ctx, w, parked)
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
	w.Parked = first.IsDue() // so the time that it spent behind others does not make it overdue
	err := ts.Wakeups.Set(ctx, w)
	if err == nil {
		ts.Wakeups.Announce(ctx, w)
	}
	return err
}
