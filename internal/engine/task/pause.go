package task

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

const (
	// PauseDelay is the longest that an instance takes to notice a pause or a
	// resume. Asking storage at each delivery would double the cost of one.
	PauseDelay = 5 * time.Second
	// parkFor is how long a paused function's task waits before it is looked at again.
	parkFor = 5 * time.Minute
	// unparkWidth is how many wake-ups are moved at once. Their writes share requests.
	unparkWidth = 200
)

// Pauses knows which functions are paused, and keeps their tasks waiting.
type Pauses struct {
	tasks *Tasks

	latest     atomic.Pointer[pausedAsOf]
	loading    singleflight.Group
	refreshing atomic.Bool
}

// NewPauses returns the pauses of an app's tasks. It does no I/O.
func NewPauses(tasks *Tasks) *Pauses { return &Pauses{tasks: tasks} }

type pausedAsOf struct {
	functions []string
	discards  knownDiscards
	at        time.Time
}

// IsPaused reports whether the function was paused at most PauseDelay ago.
func (ps *Pauses) IsPaused(ctx context.Context, fn *work.Function) (bool, error) {
	known, err := ps.current(ctx)
	if err != nil {
		return false, err
	}
	return slices.ContainsFunc(known.functions, func(name string) bool { return ps.tasks.functions.ByName[name] == fn }), nil
}

// current returns the pauses and the discards as they were at most PauseDelay ago.
func (ps *Pauses) current(ctx context.Context) (*pausedAsOf, error) {
	known := ps.latest.Load()
	delay := ps.tasks.clock.Scaled(PauseDelay)
	switch {
	case known == nil || time.Since(known.at) >= delay || ps.tasks.discarding.since(known.at):
		err := ps.refresh(ctx)
		if err != nil {
			return nil, fmt.Errorf("read which functions are paused: %w", err)
		}
		known = ps.latest.Load()
	case time.Since(known.at) >= delay*4/5 && ps.refreshing.CompareAndSwap(false, true):
		ps.tasks.background.Go(func() { // ahead of need, so that steady traffic never waits
			defer ps.refreshing.Store(false)
			_ = ps.refresh(ctx) // whoever finds it stale tries again, and reports
		})
	}
	return known, nil
}

func (ps *Pauses) refresh(ctx context.Context) error {
	_, err, _ := ps.loading.Do("", func() (any, error) {
		ctx, cancel := pace.Aside(ctx)
		defer cancel()
		known, err := ps.read(ctx)
		if err == nil {
			ps.latest.Store(&known)
		}
		return nil, err
	})
	return err
}

// Paused reads the names of the paused functions.
func (ps *Pauses) Paused(ctx context.Context) ([]string, error) {
	known, err := ps.read(ctx)
	return known.functions, err
}

func (ps *Pauses) read(ctx context.Context) (pausedAsOf, error) {
	last := cmp.Or(ps.latest.Load(), &pausedAsOf{})
	known := pausedAsOf{at: time.Now()}
	for row, err := range ps.tasks.db.Range(ctx, ps.tasks.db.Table.Control(), layout.WithPrefix(layout.ControlsPrefix, 0)) {
		if err == nil && row.Key == layout.DiscardsKey {
			known.discards, err = last.discards.updated(row)
		}
		if err != nil {
			return pausedAsOf{}, err
		}
		function, paused := strings.CutPrefix(row.Key, layout.PausePrefix) // in any format
		if paused {
			known.functions = append(known.functions, function)
		}
	}
	return known, nil
}

// Pause makes a function's deliveries and tasks wait, using no attempts. It takes
// effect everywhere within PauseDelay.
func (ps *Pauses) Pause(ctx context.Context, function string) error {
	defer ps.latest.Store(&pausedAsOf{})
	row := layout.Encode(&layout.Pause{Function: function, At: time.Now()})
	return ps.tasks.db.Writes.Write(ctx, ps.tasks.db.Table.Control(), store.Op{Action: store.Upsert, Key: layout.PausePrefix + function, Columns: row})
}

// Await returns once every instance has noticed the pauses and resumes so far.
func (ps *Pauses) Await(ctx context.Context) error {
	return pace.Await(ctx, time.After(ps.tasks.clock.Scaled(PauseDelay)))
}

// Resume ends a pause, and makes the tasks that it parked due. An instance that has
// not noticed yet may park more. Those wait until parkFor is up or Unpark is called.
func (ps *Pauses) Resume(ctx context.Context, function string) error {
	for _, name := range ps.namesOf(function) {
		err := ps.tasks.db.Writes.Write(ctx, ps.tasks.db.Table.Control(), store.Op{Action: store.Delete, Key: layout.PausePrefix + name})
		if db.UnlessConflict(err) != nil {
			return err
		}
	}
	ps.latest.Store(&pausedAsOf{})
	return ps.Unpark(ctx, function, ps.tasks.clock.In(PauseDelay))
}

func (ps *Pauses) namesOf(function string) []string {
	if fn := ps.tasks.functions.ByName[function]; fn != nil {
		return append([]string{fn.Name}, fn.Formerly...)
	}
	return []string{function}
}

// ParkIfPaused reports whether a wake-up's function is paused, or held by the roster.
// If it is, the wake-up is moved aside until parkFor is up or Resume brings it back.
func (ps *Pauses) ParkIfPaused(ctx context.Context, w layout.Wakeup, fn *work.Function) (bool, error) {
	if fn == nil {
		return false, nil
	}
	held := errors.Is(ps.tasks.roster.Admit(ctx, fn), roster.ErrHeld)
	if !held {
		paused, err := ps.IsPaused(ctx, fn)
		if !paused {
			return false, err
		}
	}
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	parked := w
	parked.Function = fn.Name // by which Resume finds it
	parked.Due = ps.tasks.clock.In(parkFor)
	parked.Parked = true
	parked.Tries = 0
	return true, ps.tasks.wakeups.Move(ctx, w, parked)
}

// Unpark brings a function's parked tasks forward to a time.
func (ps *Pauses) Unpark(ctx context.Context, function string, due time.Time) error {
	names := ps.namesOf(function)
	var moves errgroup.Group
	moves.SetLimit(unparkWidth)
	for w, err := range ps.tasks.wakeups.In(ctx, ps.tasks.db.Table.Shards(layout.TaskLanes...), time.Now().Add(parkFor+time.Minute), 0) {
		moves.Go(func() error {
			if err != nil || !w.Parked || !w.Due.After(due) || !slices.Contains(names, w.Function) {
				return err
			}
			woken := w
			woken.Due = due
			return ps.tasks.wakeups.Move(ctx, w, woken)
		})
	}
	return moves.Wait()
}
