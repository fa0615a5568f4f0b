// Package outbox carries what must follow a commit: its events, and the wake-ups
// of its jobs. They are stored in the commit's own batch as one entry, relayed
// right after it, and relayed again by the sweep if that did not finish.
package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// Config is what an Outbox is built from.
type Config struct {
	DB         *db.DB
	Wakeups    *wakeup.Wakeups
	Clock      pace.Clock
	Background *pace.Background
	Observer   work.Observer

	// Publishers are the backbones outside the process, by name.
	Publishers map[string]event.Publisher
	// Native, if set, hands events to the app's own subscribers, and returns each event's outcome.
	Native func(context.Context, []event.Event) []error
}

// Outbox stores and relays an app's entries.
type Outbox struct {
	db         *db.DB
	wakeups    *wakeup.Wakeups
	clock      pace.Clock
	background *pace.Background
	observer   work.Observer

	destinations map[string]Destination // They are keyed by backbone name.
	firstShard   int                    // It is random, so that processes spread over the shards.
	relaying     pace.Busy
	spares       spares
}

// New returns an Outbox. It does no I/O.
func New(c Config) *Outbox {
	o := &Outbox{
		db:           c.DB,
		wakeups:      c.Wakeups,
		clock:        c.Clock,
		background:   c.Background,
		observer:     c.Observer,
		destinations: map[string]Destination{},
		firstShard:   rand.IntN(layout.OutboxLane.Shards),
	}
	for name, publisher := range c.Publishers {
		o.destinations[name] = newBackbone(publisher, c.Clock, c.Background)
	}
	if c.Native != nil {
		o.destinations[Native] = native(c.Native)
	}
	return o
}

// Entry is everything that must follow one run's commit. However many events it
// holds, it costs the commit one row, and one delete afterwards.
type Entry struct {
	layout.OutboxBody
	Head    layout.OutboxHead
	Parsed  []event.Event // Events, decoded
	Version store.Version // of the head; empty if the commit's reply was lost
	Wakeup  layout.Wakeup

	// Ahead, if set, is the watchdog of the commit's one job. It is stored no later than
	// the commit, in place of the entry and its wake-up.
	Ahead *layout.Wakeup

	startsNow bool // Ahead is stored as if its job had been started, so this process is to start it.
	body      layout.Body
	awaits    string // for the wake-up, after a relay that failed
	block     *block // that Wakeup is lent from, if it is a spare
}

// Empty reports whether nothing has to follow the commit.
func (e *Entry) Empty() bool { return len(e.Events)+len(e.Wakeups)+len(e.Unlist) == 0 }

// SentTo returns the destinations that have confirmed event i.
func (e *Entry) SentTo(i int) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(e.Head.Sent)), func(name string) bool { return !e.Head.Sent[name].Has(i) })
}

// EntryOf returns an entry, not stored, for one event that some destinations have confirmed.
func EntryOf(ev event.Event, sentTo []string) *Entry {
	e := &Entry{Parsed: []event.Event{ev}, Head: layout.OutboxHead{Sent: map[string]layout.Progress{}}}
	for _, name := range sentTo {
		e.Head.Sent[name] = layout.Progress{0}
		e.Head.Sent[name].Set(0)
	}
	return e
}

// Key returns the key of the entry's head, once the entry is sealed.
func (e *Entry) Key() string { return layout.OutboxPrefix + e.Wakeup.ID }

func (e *Entry) columns() store.Columns { return e.body.In(layout.Encode(&e.Head)) }

// PutAhead empties an entry that is only for one job, and sets its Ahead. That saves three
// requests, or four if the job is due at once. It is as safe as any task's wake-up: a sweep that
// finds it before the commit has landed touches the job's row, so that the commit fails and runs again.
func (o *Outbox) PutAhead(e *Entry) {
	if len(e.Wakeups) != 1 || len(e.Events)+len(e.Unlist) > 0 {
		return
	}
	w := e.Wakeups[0]
	if time.Until(w.Due) <= time.Microsecond {
		if !o.wakeups.StartsTasks() {
			return
		}
		w.Due = o.clock.In(wakeup.Grace)
		w.Tries = 1
		e.startsNow = true
	}
	e.Wakeups = nil
	e.Ahead = &w
}

// BringForward is for the entry of a run that seems to have failed. Its Ahead would otherwise stay
// until the job's time, which may be years away. The run may yet land, so only the sweep can drop it.
func (o *Outbox) BringForward(ctx context.Context, e *Entry) {
	due := o.clock.In(wakeup.Grace)
	if e.Ahead == nil || o.db.CommitsWhole() || !e.Ahead.Due.After(due) {
		return
	}
	soon := *e.Ahead
	soon.Due = due
	soon.Tries = 1 // as if it had fired, so that the sweep reads the job and sends no event
	o.background.GoAside(ctx, func(ctx context.Context) { _, _ = o.wakeups.Take(ctx, *e.Ahead, soon) })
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

// Run is the run of a closure that an entry belongs to.
type Run struct {
	Partition       store.Partition
	Function, Token string
	Repeated        bool // an earlier one has failed, perhaps because its spare had been swept
}

// Seal gives a run's entry its wake-up, and returns the entry's rows. If
// the wake-up is a spare, it is stored already, and the run must take its id as its token.
func (o *Outbox) Seal(ctx context.Context, e *Entry, run Run) []store.Op {
	e.Head.At = time.Now()
	if from := (source{run.Partition, run.Function}); o.db.CommitsWhole() || run.Repeated || !o.takeSpare(ctx, e, from) {
		e.Wakeup = o.newWakeup(from)
		e.Wakeup.ID = run.Token
		e.Wakeup.Events = len(e.Events)
	}
	body, err := json.Marshal(&e.OutboxBody)
	if err != nil {
		panic(err) // every part has been encoded or validated
	}
	var chunks []store.Op
	e.body, chunks = layout.SplitBody(e.Key(), body)
	return append([]store.Op{{Action: store.Insert, Key: e.Key(), Columns: e.columns()}}, chunks...)
}

// Unseal is for the entry of a run that was never sent. It frees its spare, if it has one.
func (o *Outbox) Unseal(ctx context.Context, e *Entry) {
	if e.block != nil && !o.spares.giveBack(e, false) {
		o.wakeups.DropLater(ctx, e.Wakeup)
	}
}

// load returns the entry that a wake-up names. It returns nil if the entry has
// been relayed, or if its run did not commit and now never will.
func (o *Outbox) load(ctx context.Context, w layout.Wakeup) (*Entry, error) {
	e := &Entry{Wakeup: w}
	row, err := o.db.Get(ctx, w.Target(), e.Key())
	if errors.Is(err, store.ErrNotFound) {
		if o.db.CommitsWhole() {
			return nil, nil
		}
		// The commit may still be on its way. Take its key, so that it fails.
		tombstone := store.Op{Action: store.Insert, Key: e.Key(), Columns: layout.Encode(&layout.OutboxHead{At: time.Now(), Tombstone: true})}
		var winner db.Winner
		winner, err = o.db.InsertOrRead(ctx, w.Target(), tombstone)
		row = winner.Row // This is the tombstone, unless the commit landed just now.
	}
	if err != nil {
		return nil, err
	}
	o.wakeups.NoteExpiry(ctx, w.Target()) // for a tombstone, or because the committer may have died before it could
	stored, err := o.read(ctx, e, row)
	if !stored {
		return nil, err
	}
	e.Parsed = make([]event.Event, len(e.Events))
	for i, raw := range e.Events {
		e.Parsed[i], err = event.Parse(raw)
		if err != nil {
			return nil, fmt.Errorf("outbox entry %q: %w", e.Key(), err)
		}
	}
	return e, nil
}

// read fills an entry in from its head, and reports false for a tombstone. It adds to
// a spare what an ordinary wake-up says of its entry.
func (o *Outbox) read(ctx context.Context, e *Entry, head store.Row) (stored bool, err error) {
	e.Head, err = layout.Decode[layout.OutboxHead](head)
	if err != nil || e.Head.Tombstone {
		return false, err
	}
	e.body = layout.BodyOf(head)
	e.Version = head.Version
	body, err := e.body.Load(ctx, o.db, e.Wakeup.Target(), e.Key())
	if err != nil {
		return false, err
	}
	err = json.Unmarshal(body, &e.OutboxBody)
	if err != nil {
		return false, fmt.Errorf("outbox entry %q: %w", e.Key(), err)
	}
	if e.Wakeup.Spare {
		e.Wakeup.Spare = false
		e.Wakeup.Since = e.Head.At
		e.Wakeup.Events = len(e.Events)
	}
	return true, nil
}

// tidy follows a relay. It removes an entry that is done, and otherwise records what got through.
func (o *Outbox) tidy(ctx context.Context, e *Entry, relayed bool) error {
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	if relayed {
		return o.clear(ctx, e)
	}
	if e.Version == "" || len(e.Head.Sent) == 0 && !e.Head.JobsSet {
		return nil
	}
	progress := store.Op{Action: store.Replace, Key: e.Key(), Version: e.Version, Columns: e.columns()}
	return db.UnlessConflict(o.db.Writes.Write(ctx, e.Wakeup.Target(), progress))
}

// clear deletes a relayed entry, and only then the wake-up by which it would be found.
func (o *Outbox) clear(ctx context.Context, e *Entry) error {
	// Whatever is at the key can go. A tombstone there means that the entry has
	// already gone, and the receipt keeps its run from committing again.
	err := o.db.Chores.Write(ctx, e.Wakeup.Target(), e.body.Deletes(e.Key(), "")...)
	if db.UnlessConflict(err) != nil {
		return err
	}
	return o.Drop(ctx, e)
}

// Drop removes the wake-up of an entry that is not in the store, and never will be.
func (o *Outbox) Drop(ctx context.Context, e *Entry) error {
	if o.spares.giveBack(e, true) {
		return nil
	}
	return o.wakeups.Drop(ctx, *cmp.Or(e.Ahead, &e.Wakeup))
}
