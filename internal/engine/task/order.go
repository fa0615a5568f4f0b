package task

import (
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/hold"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
)

// A stored message that has a key runs only when it is first in that key's hold. Whoever ends
// the first wakes the next. If that process dies, the next one's own watchdog finds it first.

// How long a place in a hold waits for a message that is not stored.
const (
	// storingFor is the longest that a delivery takes to store its messages.
	storingFor = 5 * time.Minute
	// redeliveryFor applies if that delivery stored later messages. It was not acknowledged,
	// so the service will bring this one again, and those must not overtake it.
	redeliveryFor = pace.Day
)

// FirstHeld returns the stored message that the rest of a hold waits for, and clears away the
// places of those that have ended. It returns nil if the key is not held. If that message
// has a place but is not stored yet, the result's Exists is false.
func (ts *Tasks) FirstHeld(ctx context.Context, holdID string) (*layout.Task, error) {
	ctx, cancel := context.WithTimeout(ctx, pace.RequestTimeout)
	defer cancel()
	holds := hold.In(ts.db)
	var storedNothing string // an invocation none of whose remaining places has to be waited for
	for {
		front, err := holds.Front(ctx, holdID)
		if front == nil {
			return nil, err
		}
		t, err := ts.Load(ctx, ts.db.Table.Task(front.TaskID))
		if err != nil {
			return nil, err
		}
		awaited := t.Exists() && t.Watched()
		if !t.Exists() && front.Invocation != storedNothing {
			awaited, err = ts.awaitsUnstored(ctx, holds, front)
			storedNothing = front.Invocation
		}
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

// awaitsUnstored reports whether a hold must wait for a first message that is not stored. If its invocation
// has stored none behind it, the place may have landed late, after another delivery had handled the message.
func (ts *Tasks) awaitsUnstored(ctx context.Context, holds hold.Holds, front *hold.Front) (bool, error) {
	age := time.Since(front.At)
	if age < storingFor || age >= redeliveryFor {
		return age < storingFor, nil
	}
	placed := map[string][]string{} // the tasks behind it, by the invocation that took their places
	for place, err := range holds.Behind(ctx, front) {
		if err != nil {
			return false, err
		}
		placed[place.Invocation] = append(placed[place.Invocation], place.TaskID)
	}
	followers := placed[front.Invocation]
	for invocation, tasks := range placed {
		// A delivery that had to store a follower, but not this message, has handled it.
		if invocation != front.Invocation && slices.Contains(followers, tasks[0]) {
			return false, nil
		}
	}
	storedByIt := func(a layout.Attempt) bool { return a.Invocation == front.Invocation }
	for _, id := range followers {
		later, err := ts.Load(ctx, ts.db.Table.Task(id))
		if err != nil {
			return false, err
		}
		if later.Watched() && slices.ContainsFunc(later.History, storedByIt) {
			return true, nil
		}
	}
	return false, nil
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
	w.Parked = first.IsDue() // so the time that it spent behind others does not make it overdue
	err := ts.wakeups.Set(ctx, w)
	if err == nil {
		ts.wakeups.Announce(ctx, w)
	}
	return err
}
