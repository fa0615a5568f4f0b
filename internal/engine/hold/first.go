package hold

import (
	"context"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/store"
)

// mostInABatch is more than the places that one delivery takes.
const mostInABatch = 20_000

// How long a place in a hold waits for a message that is not stored.
const (
	// storingFor is the longest that a delivery takes to store its messages.
	storingFor = 5 * time.Minute
	// redeliveryFor applies if that delivery stored later messages. It was not acknowledged,
	// so the service will bring this one again, and those must not overtake it.
	redeliveryFor = pace.Day
)

// Loader reads a task. For one that is not stored, the result's Exists is false.
type Loader func(context.Context, layout.TaskRef) (layout.Task, error)

// First returns the stored message that the rest of a hold waits for, and clears away the
// places of those that have ended. It returns nil if the key is not held. If that message
// has a place but is not stored yet, the result's Exists is false.
func (h Holds) First(ctx context.Context, id string, load Loader) (*layout.Task, error) {
	ctx, cancel := context.WithTimeout(ctx, pace.RequestTimeout)
	defer cancel()
	var storedNothing string // This names an invocation none of whose remaining places has to be waited for.
	for {
		front, err := h.front(ctx, id)
		if front == nil {
			return nil, err
		}
		t, err := load(ctx, h.db.Table.Task(front.TaskID))
		if err != nil {
			return nil, err
		}
		awaited := t.Exists() && t.Watched()
		if !t.Exists() && front.Invocation != storedNothing {
			awaited, err = h.awaitsUnstored(ctx, front, load)
			storedNothing = front.Invocation
		}
		if err != nil {
			return nil, err
		}
		if awaited {
			return &t, nil
		}
		err = h.remove(ctx, front)
		if err != nil {
			return nil, err
		}
	}
}

// awaitsUnstored reports whether a hold must wait for a first message that is not stored. If its invocation
// has stored none behind it, the place may have landed late, after another delivery had handled the message.
func (h Holds) awaitsUnstored(ctx context.Context, front *frontPlace, load Loader) (bool, error) {
	age := time.Since(front.At)
	if age < storingFor || age >= redeliveryFor {
		return age < storingFor, nil
	}
	placed := map[string][]string{} // This holds the tasks behind the front, by the invocation that took their places.
	for later, err := range h.behind(ctx, front) {
		if err != nil {
			return false, err
		}
		placed[later.Invocation] = append(placed[later.Invocation], later.TaskID)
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
		later, err := load(ctx, h.db.Table.Task(id))
		if err != nil {
			return false, err
		}
		if later.Watched() && slices.ContainsFunc(later.History, storedByIt) {
			return true, nil
		}
	}
	return false, nil
}

// FirstID returns the id of the task that has a hold's first place, or nothing if the key is not
// held. Unlike First it only reads, so that task may have ended.
func (h Holds) FirstID(ctx context.Context, id string) (string, error) {
	front, err := h.front(ctx, id)
	if front == nil {
		return "", err
	}
	return front.TaskID, nil
}

// frontPlace is the first place in a hold, as one read found it.
type frontPlace struct {
	place

	holdID   string
	version  store.Version
	followed bool // There was a place behind it.
}

// front returns a hold's first place, or nil if the key is not held.
func (h Holds) front(ctx context.Context, id string) (*frontPlace, error) {
	var front *frontPlace
	for row, err := range h.db.Range(ctx, h.home(id), layout.WithPrefix(placePrefix+id, 2)) {
		if err != nil {
			return nil, fmt.Errorf("read the hold on a key: %w", err)
		}
		if front != nil {
			front.followed = true
			break
		}
		first, err := layout.Decode[place](row)
		if err != nil {
			return nil, err
		}
		front = &frontPlace{place: first, holdID: id, version: row.Version}
	}
	return front, nil
}

// behind yields the places that follow a hold's first, as far as one batch could reach.
func (h Holds) behind(ctx context.Context, front *frontPlace) iter.Seq2[place, error] {
	rest := layout.WithPrefix(placePrefix+front.holdID, mostInABatch)
	rest.From = placeKey(front.holdID, front.Number+1)
	return layout.Records[place](h.db.Range(ctx, h.home(front.holdID), rest))
}

// remove takes the first place out of its hold, and ends the hold if that was the last.
// It does nothing if the hold has changed in the meantime, so the caller must look again.
func (h Holds) remove(ctx context.Context, front *frontPlace) error {
	ops := []store.Op{{Action: store.Delete, Key: placeKey(front.holdID, front.Number), Version: front.version}}
	if !front.followed {
		hold, version, err := h.read(ctx, front.holdID)
		if err != nil {
			return err
		}
		if hold.Next == front.Number+1 {
			ops = append(ops, store.Op{Action: store.Delete, Key: headPrefix + front.holdID, Version: version})
		}
	}
	return db.UnlessConflict(h.db.Writes.Write(ctx, h.home(front.holdID), ops...))
}
