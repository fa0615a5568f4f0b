// Package wakeup sets, moves and drops wake-ups: the rows that say "at this time,
// look there". Package sweep handles those that are due.
package wakeup

import (
	"context"
	"errors"
	"iter"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/store"
)

// Grace is how long the sweep leaves a process to finish what it has just begun.
const Grace = 10 * time.Second

// Starter handles wake-ups in this process, without waiting for a sweep.
type Starter interface {
	// Soon handles a wake-up at its time.
	Soon(context.Context, layout.Wakeup)
	// Now starts the task of a watchdog that was stored as if that had happened already.
	Now(context.Context, layout.Wakeup)
}

// Wakeups is an app's wake-ups.
type Wakeups struct {
	db         *db.DB
	clock      pace.Clock
	background *pace.Background
	starter    Starter

	noted expiryNotes
}

// New returns an app's wake-ups. With a nil starter, they are all left to the sweep. It does no I/O.
func New(database *db.DB, clock pace.Clock, background *pace.Background, starter Starter) *Wakeups {
	return &Wakeups{db: database, clock: clock, background: background, starter: starter}
}

// Set stores a wake-up.
func (ws *Wakeups) Set(ctx context.Context, w layout.Wakeup) error {
	return ws.db.Writes.Write(ctx, ws.db.Table.Home(w), w.Upsert())
}

// Announce has this process handle a wake-up at its time, without waiting for a
// sweep. Call it only once the wake-up and what it points to are both stored.
func (ws *Wakeups) Announce(ctx context.Context, w layout.Wakeup) {
	if ws.starter != nil && ctx.Value(unannounced{}) == nil {
		ws.starter.Soon(ctx, w)
	}
}

// StartsTasks reports whether this process starts the tasks whose watchdogs it stores.
func (ws *Wakeups) StartsTasks() bool { return ws.starter != nil && !ws.background.IsClosing() }

// AnnounceStarted is Announce for a watchdog that was stored as if its task had been started. It starts the task.
func (ws *Wakeups) AnnounceStarted(ctx context.Context, w layout.Wakeup) {
	if ws.starter != nil && ctx.Value(unannounced{}) == nil {
		ws.starter.Now(ctx, w)
	}
}

type unannounced struct{}

// Unannounced returns a context for storing a task that the caller will run itself.
func Unannounced(ctx context.Context) context.Context {
	return context.WithValue(ctx, unannounced{}, true)
}

// Move replaces a wake-up atomically, and announces it. If it has gone, someone else has dealt with it.
func (ws *Wakeups) Move(ctx context.Context, from, to layout.Wakeup) error {
	moved, err := ws.Take(ctx, from, to)
	if moved {
		ws.Announce(ctx, to)
	}
	return err
}

// Take is Move for a caller that goes on to do the work, if it reports true. It announces nothing.
func (ws *Wakeups) Take(ctx context.Context, from, to layout.Wakeup) (bool, error) {
	if from.Key() == to.Key() {
		return true, nil
	}
	err := ws.db.Writes.Write(ctx, ws.db.Table.Home(from), from.Delete(), to.Upsert())
	return err == nil, db.UnlessConflict(err)
}

// Replace is Take for the owner of the work, and sets the new wake-up even if the old one has gone.
func (ws *Wakeups) Replace(ctx context.Context, from, to layout.Wakeup) error {
	moved, err := ws.Take(ctx, from, to)
	if moved || err != nil {
		return err
	}
	return ws.Set(ctx, to)
}

// Drop removes a wake-up.
func (ws *Wakeups) Drop(ctx context.Context, w layout.Wakeup) error {
	return db.UnlessConflict(ws.db.Chores.Write(ctx, ws.db.Table.Home(w), w.Delete()))
}

// DropLater drops a wake-up without making a reply wait. If that fails, the sweep drops it.
func (ws *Wakeups) DropLater(ctx context.Context, w layout.Wakeup) {
	ws.background.GoAside(ctx, func(ctx context.Context) { _ = ws.Drop(ctx, w) })
}

// BackOff moves a wake-up whose work failed out of the others' way, and returns the cause.
// The wait stops growing after mostFailures.
func (ws *Wakeups) BackOff(ctx context.Context, w layout.Wakeup, mostFailures int, cause error) error {
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	later := w
	later.Tries++
	later.Due = ws.clock.RetryAt(min(later.Tries, mostFailures))
	later.Error = layout.Clip(cause.Error())
	return errors.Join(cause, ws.Move(ctx, w, later))
}

// List turns a wake-up into an entry on the attention list. The two share a
// partition, so the task always has one or the other.
func (ws *Wakeups) List(ctx context.Context, w layout.Wakeup, entry layout.Listed) error {
	add := store.Op{Action: store.Upsert, Key: layout.AttentionPrefix + w.ID, Columns: layout.Encode(&entry)}
	return db.UnlessConflict(ws.db.Writes.Write(ctx, ws.db.Table.Home(w), w.Delete(), add))
}

// Unlist removes the entry that a wake-up became.
func (ws *Wakeups) Unlist(ctx context.Context, w layout.Wakeup) error {
	remove := store.Op{Action: store.Delete, Key: layout.AttentionPrefix + w.ID}
	return db.UnlessConflict(ws.db.Writes.Write(ctx, ws.db.Table.Home(w), remove))
}

// In yields the wake-ups of the shards that are due by then, or all of them for
// the zero time. A limit above zero applies to each shard. It passes over those
// that this build cannot read, which after a rollback are a newer build's.
func (ws *Wakeups) In(ctx context.Context, shards []store.Partition, by time.Time, limit int) iter.Seq2[layout.Wakeup, error] {
	return func(yield func(layout.Wakeup, error) bool) {
		for _, shard := range shards {
			for w, err := range ws.Between(ctx, shard, time.Time{}, by, limit) {
				if !errors.Is(err, layout.ErrUnreadable) && !yield(w, err) {
					return
				}
			}
		}
	}
}

// Between yields a shard's wake-ups from one time to another, either of which may be
// zero. It yields one that it cannot read as layout.ErrUnreadable.
func (ws *Wakeups) Between(ctx context.Context, shard store.Partition, since, by time.Time, limit int) iter.Seq2[layout.Wakeup, error] {
	r := layout.WithPrefix(layout.WakeupPrefix, limit)
	if !since.IsZero() {
		r.From = layout.DueKey(since)
	}
	if !by.IsZero() {
		r.To = layout.DueKey(by) + layout.KeyCeiling
	}
	return layout.Records[layout.Wakeup](ws.db.Range(ctx, shard, r))
}
