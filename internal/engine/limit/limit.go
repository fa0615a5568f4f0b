// Package limit keeps a function within its concurrency and its rate, across instances.
//
// Each key of a limited function has a line: a few slots, and the tasks that wait for
// them, side by side in one partition. A slot is a claim. It is taken with a
// conditional write of a token and a deadline, so one whose owner dies comes free.
//
// Nothing polls. While tasks wait, the line has a wake-up for the time at which a slot
// will be free at the latest, and whoever frees one sooner sets another for now. A task
// joins the line and then reads the slots, and an owner frees its slot and then reads
// the line, so one of the two always sees the other.
//
// A waiting task costs nothing, because its watchdog is parked far ahead. Two rules keep
// such a task from being forgotten. Its watchdog is parked only once the task is in the
// line and the line has a wake-up. And the task leaves the line only once a new watchdog
// has been stored for it, whatever has become of the parked one.
package limit

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
)

// Limits is an app's limits.
type Limits struct {
	db         *db.DB
	wakeups    *wakeup.Wakeups
	clock      pace.Clock
	background *pace.Background
}

// New returns an app's limits. It does no I/O.
func New(database *db.DB, wakeups *wakeup.Wakeups, clock pace.Clock, background *pace.Background) *Limits {
	return &Limits{db: database, wakeups: wakeups, clock: clock, background: background}
}

// For returns the line of one key of a function.
func (ls *Limits) For(fn *work.Function, key string) *Line {
	id := layout.Hash(fn.Lineage(), "limit", key)
	home := ls.db.Table.Task(id).Partition
	lane := layout.ReplayLane
	if fn.Trigger == manifest.Job {
		lane = layout.JobLane
	}
	return ls.wokenBy(fn, layout.Wakeup{
		Lane: lane.Name, Shard: layout.Spread(id, lane.Shards), ID: id,
		Table: home.Table, Partition: home.Key, TaskID: id, Function: fn.Name,
		WatchdogPart: layout.WatchdogPart{Line: true},
	})
}

// Open answers a line's wake-up. It takes the free slots that tasks are waiting for, and leaves another
// wake-up in that one's place. The caller must release the slots, even if there is an error too.
// If the app has since lost the function, which is then nil, or its limit, the line has room for all.
func (ls *Limits) Open(ctx context.Context, fn *work.Function, w layout.Wakeup) ([]*Slot, error) {
	return ls.wokenBy(fn, w).open(ctx, w)
}

// wokenBy returns the line that a wake-up is for.
func (ls *Limits) wokenBy(fn *work.Function, w layout.Wakeup) *Line {
	// The line's next wake-up inherits nothing of what has happened to this one.
	w.Since = time.Time{}
	w.Tries = 0
	w.Error = ""
	l := &Line{
		db: ls.db, wakeups: ls.wakeups, clock: ls.clock, background: ls.background,
		wakeup:    w,
		partition: w.Target(),
	}
	if fn != nil {
		l.pools = poolsOf(fn, l.key(""), ls.clock)
	}
	return l
}
