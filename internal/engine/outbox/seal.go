package outbox

import (
	"context"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/store"
)

// Run is the run of a closure that an entry belongs to.
type Run struct {
	Partition store.Partition
	Function  string
	Token     string
	Repeated  bool // An earlier run has failed, perhaps because its spare had been swept.
	Joined    bool // It is in a caller's transaction, whose commit only the entry's row can show.
}

// Seal returns what a run must store for its entry: the rows to add to its batch, and the wake-ups
// that must be stored no later. It also returns the token that the run must have from now on, which
// is a new one if the entry has taken a spare. A second call returns the same.
func (o *Outbox) Seal(ctx context.Context, e *Entry, run Run) (change db.Change, token string) {
	if e.Empty() {
		return change, run.Token
	}
	if e.rows == nil && e.loneJob == nil {
		e.loneJob = o.loneJobOf(e, run)
	}
	if e.loneJob != nil {
		change.Wakeups = o.setting(e.loneJob.watchdog)
		return change, run.Token
	}
	if e.rows == nil {
		o.giveWakeup(ctx, e, run)
		e.encode()
	}
	change.Batch = store.Batch{Partition: run.Partition, Ops: e.rows}
	if !e.wakeup.Spare { // A spare is stored already.
		change.Wakeups = o.setting(e.wakeup)
	}
	return change, e.wakeup.ID
}

// setting returns the write that sets a wake-up.
func (o *Outbox) setting(w layout.Wakeup) []store.Batch {
	return []store.Batch{{Partition: o.db.Table.Home(w), Ops: []store.Op{w.Upsert()}}}
}

// giveWakeup gives an entry a spare if it may have one, and otherwise a wake-up of its own.
func (o *Outbox) giveWakeup(ctx context.Context, e *Entry, run Run) {
	from := source{run.Partition, run.Function}
	if !o.db.CommitsWhole() && !run.Repeated {
		o.takeSpare(ctx, e, from)
	}
	if e.block != nil {
		return
	}
	e.wakeup = o.newWakeup(from)
	e.wakeup.ID = run.Token
	e.wakeup.Events = len(e.events)
}

func (o *Outbox) newWakeup(from source) layout.Wakeup {
	now := time.Now()
	return layout.Wakeup{
		// A process keeps to one shard for a second, so that its commits share batches.
		Lane: layout.OutboxLane.Name, Shard: (o.firstShard + int(now.Unix())) % layout.OutboxLane.Shards,
		Due: now.Add(o.clock.Scaled(wakeup.Grace)), Since: now,
		Table: from.partition.Table, Partition: from.partition.Key, Function: from.function,
	}
}

// encode makes the rows of an entry that has its wake-up.
func (e *Entry) encode() {
	encoded, err := json.Marshal(&e.contents)
	if err != nil {
		panic(err) // Every part has been encoded or validated.
	}
	body, chunks := layout.SplitBody(e.Key(), encoded)
	e.body = body
	e.head.At = time.Now()
	e.rows = append([]store.Op{{Action: store.Insert, Key: e.Key(), Columns: e.columns()}}, chunks...)
}

// Unseal is for the entry of a run that was never sent. It frees its spare, if it has one.
func (o *Outbox) Unseal(ctx context.Context, e *Entry) {
	if e.block == nil {
		return
	}
	returned := o.spares.giveBack(e, false)
	if !returned {
		o.wakeups.DropLater(ctx, e.wakeup)
	}
}

// DropLater is for the entry of a run that was sent, and can never be applied. It removes the wake-up, if that
// was stored ahead of the run, without making a reply wait. If that fails, the sweep removes it.
func (o *Outbox) DropLater(ctx context.Context, e *Entry) {
	if !o.db.CommitsWhole() {
		o.background.GoAside(ctx, func(ctx context.Context) { _ = o.drop(ctx, e) })
	}
}

// drop removes the wake-up of an entry that is not in the store, and never will be.
func (o *Outbox) drop(ctx context.Context, e *Entry) error {
	if e.loneJob != nil {
		return o.wakeups.Drop(ctx, e.loneJob.watchdog)
	}
	returned := o.spares.giveBack(e, true)
	if returned {
		return nil
	}
	return o.wakeups.Drop(ctx, e.wakeup)
}
