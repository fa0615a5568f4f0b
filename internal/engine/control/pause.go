package control

import (
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// unparkWidth is how many wake-ups are moved at once. Their writes share requests.
const unparkWidth = 200

// IsPaused reports whether the function was paused at most Delay ago.
func (cs *Controls) IsPaused(ctx context.Context, fn *work.Function) (bool, error) {
	known, err := cs.current(ctx)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(known.paused, func(name string) bool { return cs.functions.ByName[name] == fn }), nil
}

// Paused reads the names of the paused functions.
func (cs *Controls) Paused(ctx context.Context) ([]string, error) {
	known, err := cs.read(ctx)
	return known.paused, err
}

// Pause makes a function's deliveries and tasks wait, using no attempts. It takes
// effect everywhere within Delay.
func (cs *Controls) Pause(ctx context.Context, function string) error {
	defer cs.forget()
	row := layout.Encode(&pauseRow{Function: function, At: time.Now()})
	return cs.db.Writes.Write(ctx, cs.db.Table.Control(), store.Op{Action: store.Upsert, Key: layout.PausePrefix + function, Columns: row})
}

// Await returns once every instance has noticed the pauses and resumes so far.
func (cs *Controls) Await(ctx context.Context) error {
	return pace.Await(ctx, time.After(cs.clock.Scaled(Delay)))
}

// Resume ends a pause, and makes the tasks that it parked due. An instance that has not
// noticed yet may park more. Those wait until wakeup.ParkFor is up or Unpark is called.
func (cs *Controls) Resume(ctx context.Context, function string) error {
	for _, name := range cs.namesOf(function) {
		err := cs.db.Writes.Write(ctx, cs.db.Table.Control(), store.Op{Action: store.Delete, Key: layout.PausePrefix + name})
		if db.UnlessConflict(err) != nil {
			return err
		}
	}
	cs.forget()
	return cs.Unpark(ctx, function, cs.clock.In(Delay))
}

// namesOf returns every name under which a function may have been paused.
func (cs *Controls) namesOf(function string) []string {
	fn := cs.functions.ByName[function]
	if fn == nil {
		return []string{function}
	}
	return append([]string{fn.Name}, fn.Formerly...)
}

// ParkIfPaused reports whether a wake-up's function is paused, or held by the roster.
// If it is, the wake-up is parked, and Resume brings it back.
func (cs *Controls) ParkIfPaused(ctx context.Context, w layout.Wakeup, fn *work.Function) (bool, error) {
	if fn == nil {
		return false, nil
	}
	held := errors.Is(cs.roster.Admit(ctx, fn), roster.ErrHeld)
	if !held {
		paused, err := cs.IsPaused(ctx, fn)
		if !paused {
			return false, err
		}
	}
	w.Function = fn.Name // Resume finds the wake-up by it.
	return true, cs.wakeups.Park(ctx, w)
}

// Unpark brings a function's parked tasks forward to a time.
func (cs *Controls) Unpark(ctx context.Context, function string, due time.Time) error {
	names := cs.namesOf(function)
	shards := cs.db.Table.Shards(layout.TaskLanes...)
	lastParked := time.Now().Add(wakeup.ParkFor + time.Minute)
	var moves errgroup.Group
	moves.SetLimit(unparkWidth)
	for w, err := range cs.wakeups.In(ctx, shards, lastParked, 0) {
		moves.Go(func() error {
			if err != nil || !w.Parked || !w.Due.After(due) || !slices.Contains(names, w.Function) {
				return err
			}
			woken := w
			woken.Due = due
			return cs.wakeups.Move(ctx, w, woken)
		})
	}
	return moves.Wait()
}
