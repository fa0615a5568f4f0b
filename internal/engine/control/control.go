// Package control holds what a person has told every instance of an app: which
// functions are paused, and which stored events are discarded.
//
// To ask the store at each delivery would double the cost of one. So an instance
// reads both in one request, and trusts the answer for [Delay].
package control

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
)

// Delay is the longest that an instance takes to notice a pause, a resume or a discard.
const Delay = 5 * time.Second

// Controls is an app's pauses and discards.
type Controls struct {
	db         *db.DB
	roster     *roster.Roster
	wakeups    *wakeup.Wakeups
	clock      pace.Clock
	background *pace.Background
	functions  work.Functions

	latest     atomic.Pointer[snapshot]
	loading    singleflight.Group
	refreshing atomic.Bool

	discarding  *pace.Batcher[struct{}, string]
	lastDiscard atomic.Pointer[time.Time] // It is nil until this process has discarded something.
}

// New returns an app's controls. It does no I/O.
func New(database *db.DB, members *roster.Roster, wakeups *wakeup.Wakeups, clock pace.Clock, background *pace.Background, functions work.Functions) *Controls {
	cs := &Controls{db: database, roster: members, wakeups: wakeups, clock: clock, background: background, functions: functions}
	cs.discarding = newDiscardQueue(background, cs.addToFilter)
	return cs
}

// snapshot is the controls as they were stored at one time.
type snapshot struct {
	paused   []string
	discards knownDiscards
	at       time.Time
}

// current returns a snapshot that is at most Delay old, and has all that this process has changed.
func (cs *Controls) current(ctx context.Context) (*snapshot, error) {
	known := cs.latest.Load()
	delay := cs.clock.Scaled(Delay)
	if known == nil || time.Since(known.at) >= delay || cs.discardedSince(known.at) {
		err := cs.refresh(ctx)
		if err != nil {
			return nil, fmt.Errorf("read which functions are paused: %w", err)
		}
		return cs.latest.Load(), nil
	}
	if time.Since(known.at) >= delay*4/5 {
		cs.refreshAhead(ctx)
	}
	return known, nil
}

// refreshAhead renews the snapshot before it is stale, so that steady traffic never waits.
func (cs *Controls) refreshAhead(ctx context.Context) {
	first := cs.refreshing.CompareAndSwap(false, true)
	if !first {
		return
	}
	cs.background.Go(func() {
		defer cs.refreshing.Store(false)
		_ = cs.refresh(ctx) // Whoever finds it stale tries again, and reports.
	})
}

func (cs *Controls) refresh(ctx context.Context) error {
	_, err, _ := cs.loading.Do("", func() (any, error) {
		ctx, cancel := pace.Aside(ctx)
		defer cancel()
		known, err := cs.read(ctx)
		if err == nil {
			cs.latest.Store(&known)
		}
		return nil, err
	})
	return err
}

// forget makes the next question read the store.
func (cs *Controls) forget() { cs.latest.Store(&snapshot{}) }

func (cs *Controls) read(ctx context.Context) (snapshot, error) {
	known := snapshot{at: time.Now()}
	for row, err := range cs.db.Range(ctx, cs.db.Table.Control(), layout.WithPrefix(layout.ControlsPrefix, 0)) {
		if err == nil && row.Key == discardsKey {
			known.discards, err = discardsIn(row)
		}
		if err != nil {
			return snapshot{}, err
		}
		// Only the key is read, so a pause holds whatever format its row is in.
		function, paused := strings.CutPrefix(row.Key, layout.PausePrefix)
		if paused {
			known.paused = append(known.paused, function)
		}
	}
	return known, nil
}
