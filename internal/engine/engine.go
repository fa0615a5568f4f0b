// Package engine is Onceward without its types or its transport. This package only
// wires the parts together. Each part is a sub-package with one duty, and imports
// only those listed before it:
//
//	work        the shared words: a function, a call, an outcome
//	pace        waits, queues and background goroutines
//	layout      the stored format
//	db          the store, and the one place that tells SQL from Tables
//	roster      which app the table belongs to, and which functions it has had
//	rowset      what a closure has read and staged, and the queue for a busy row
//	convoy      the messages of one key in one batch, and how their commits share a request
//	hold        the keys whose messages wait behind one that is stored
//	wakeup      rows that say "at this time, look there"
//	outbox      what must follow a commit
//	task        the state machine behind every claim
//	census      the list of workflows
//	limit       the slots of a concurrency or rate limit, and who waits for them
//	invocation  one run of one handler
//	request     whose an HTTP request's key is, and its first answer
//	commit      Commit and Tx
//	effect      Once, and the claim on a Leased or SingleShot event
//	workflow    a job of many steps, which waits and can be undone
//	backfill    a job that visits every row of a table once
//	erase       removing a partition, and the copies of its data
//	dispatch    which handler runs, and what its error leads to
//	sweep       the wake-ups that are due
//
// # The problem
//
// An event can be delivered twice, even at the same moment, and the process can
// die between any two lines. The store promises only that one batch in one
// partition is atomic, and that a write can be conditional on a row's version.
// Three mechanisms are built on that, and everything else is built on them.
//
// # 1. The commit makes a write happen once
//
// A handler's closure stages its rows. The engine adds a receipt, whose key is a
// hash of the event's identity and the commit's name, and sends them as one batch.
// The receipt is an insert, so the batch of a second delivery fails as a whole.
// Nothing is read first, so a new event costs one round trip.
//
// A failed batch proves nothing, because the reply may have been lost after the
// write. So after any failure the engine reads the receipt. Each run of the closure
// puts a random token in it, which tells whether that run committed, another
// delivery did, or nobody has.
//
// # 2. The wake-up makes sure that something follows
//
// The commit's events are stored in the same batch, as an outbox entry, and sent
// right after it. If the process dies in between, somebody has to find that entry
// among all the user's partitions. So before the commit, the engine writes a
// wake-up in its own table. The sweep reads the wake-ups that are due, and sends
// the entries that they point to. A commit that lives to send its own events
// deletes the entry, and then the wake-up. Where a partition publishes often, the
// process writes wake-ups in advance, so that a commit need not wait for its own.
//
// The sweep may find no entry because the commit is still on its way. Before it
// drops the wake-up, it puts a tombstone at the entry's key, so that such a commit
// fails and runs again. On a SQL store the wake-up is part of the commit's own
// transaction, and no tombstone is needed.
//
// The sweep runs only once a minute. So that work starts on time, the process that
// stores a wake-up also handles it when it comes due, if it is still alive.
//
// # 3. The claim gives work to one owner at a time
//
// Work that runs later, or acts outside the store, has a row called a task. A worker
// claims the task with a conditional write of its own token and a deadline, runs
// it, and records the outcome on the condition that the claim is still its own.
// While its process lives, it renews the claim for as long as the work runs, and
// keeps trying until the outcome is stored.
//
// An unfinished task always has a wake-up, its watchdog. If the owner dies, the
// watchdog finds the claim expired. A task that may be repeated becomes due again.
// One that may not is stranded, and waits until a person says what happened.
//
// # The way of one event
//
// Start at [dispatch.Dispatcher.Deliver]. It makes an [invocation.Invocation] and runs
// the handler, which calls [commit.Commit], which ends in [outbox.Outbox.RelayNow].
package engine

import (
	"cmp"
	"context"
	"math/rand/v2"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/dispatch"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/limit"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/engine/rowset"
	"github.com/onceward/onceward/internal/engine/sweep"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// Config is what an Engine runs on. Only Store is required.
type Config struct {
	Store       store.Store
	Table       string // the framework's own table
	Blobs       blobs.Store
	Publishers  map[string]event.Publisher // by backbone name
	Native      bool                       // run the app's own subscribers in process
	Broadcaster event.Broadcaster
	Functions   []*work.Function
	Deployment  roster.Deployment
	Log         *zap.Logger // for work that belongs to no invocation
	Observer    work.Observer
	Build       func() string // names the running build in a task's history
	Retention   time.Duration
	TimeScale   float64 // divides back-off waits and leases
	Platform    sweep.Platform
}

// Engine runs one app's functions. It is safe for concurrent use, and any number
// of them may share a store.
type Engine struct {
	*dispatch.Dispatcher
	Sweeper *sweep.Sweeper
}

// New returns an engine. It does no I/O.
func New(c Config) *Engine {
	kit, isKit := c.Observer.(interface{ Build() string })
	if isKit {
		c.Build = kit.Build // the test kit runs every deployment in one binary
	}
	if c.Build == nil {
		c.Build = func() string { return "" }
	}
	env := &invocation.Env{
		Clock:      pace.Clock{Scale: max(c.TimeScale, 1), Retention: cmp.Or(c.Retention, pace.DefaultRetention)},
		Background: pace.NewBackground(),
		Turns:      &rowset.Turns{},
		Memory:     &rowset.Memory{},
		Functions:  work.Index(c.Functions),
		Observer:   cmp.Or[work.Observer](c.Observer, work.Unobserved{}),
		Log:        cmp.Or(c.Log, zap.NewNop()),
		Blobs:      c.Blobs, Broadcaster: c.Broadcaster,
	}
	env.DB = db.New(c.Store, layout.Table(cmp.Or(c.Table, settings.DefaultTable)), env.Background)
	env.Roster = &roster.Roster{Deployment: c.Deployment, DB: env.DB, Clock: env.Clock, Functions: env.Functions, Log: env.Log, Background: env.Background, Build: c.Build}
	env.Wakeups = &wakeup.Wakeups{DB: env.DB, Clock: env.Clock, Background: env.Background}
	env.Tasks = &task.Tasks{DB: env.DB, Roster: env.Roster, Wakeups: env.Wakeups, Clock: env.Clock, Functions: env.Functions, Build: c.Build}
	env.Outbox = &outbox.Outbox{
		DB: env.DB, Wakeups: env.Wakeups, Clock: env.Clock, Background: env.Background, Observer: env.Observer,
		Destinations: map[string]outbox.Destination{}, FirstShard: rand.IntN(layout.OutboxLane.Shards),
	}
	d := &dispatch.Dispatcher{Env: env, Limits: limit.New(env.DB, env.Wakeups, env.Clock, env.Background), Pauses: &task.Pauses{Tasks: env.Tasks, Background: env.Background}}
	for name, publisher := range c.Publishers {
		env.Outbox.AddBackbone(name, publisher)
	}
	if c.Native {
		env.Outbox.Destinations[outbox.Native] = d.Native()
	}
	return &Engine{Dispatcher: d, Sweeper: sweep.New(d, c.Platform)}
}

// Close hurries the engine's background work and waits for it. Nothing relies
// on it: the sweep finishes whatever a killed process leaves.
func (e *Engine) Close(ctx context.Context) error {
	_ = e.Background.Close(ctx) // the second call reports the same
	e.Tasks.Flush(ctx)
	return e.Background.Close(ctx)
}
