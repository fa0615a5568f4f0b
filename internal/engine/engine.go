// Package engine is Onceward without its types or its transport. This package only
// wires the parts together. Each part is a sub-package with one duty, and imports
// only those listed before it:
//
//	work        the shared words: a function, a call, an outcome
//	pace        waits, queues and background goroutines
//	layout      the stored format
//	db          the store, and the one place that tells SQL from Tables
//	roster      which app the table belongs to, its manifest, and which functions it has had
//	rowset      what a closure has read and staged, and the queue for a busy row
//	convoy      the messages of one key in one batch, and how their commits share a request
//	hold        the keys whose messages wait behind one that is stored
//	wakeup      rows that say "at this time, look there"
//	outbox      what must follow a commit
//	control     which functions are paused, and which stored events are discarded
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
//	sweep       the wake-ups that are due, and the job-due events that start tasks
//
// [New] builds each part once, and gives it the parts that it needs. A part keeps those
// to itself, so none is reached through another. A handler's calls have only its context
// to go by, so commit, effect, workflow and backfill find their state there.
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
// watchdog finds the claim lapsed. A task that may be repeated becomes due again.
// One that may not is stranded, and waits until a person says what happened.
//
// # The way of one event
//
// Start at [Engine.Deliver]. The dispatcher has [invocation.Runner.RunEvent] run
// the handler, which calls [commit.Commit], which ends in [outbox.Outbox.RelayNow].
package engine

import (
	"context"
	"database/sql"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/backfill"
	"github.com/onceward/onceward/internal/engine/census"
	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/control"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/dispatch"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/request"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/engine/sweep"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/engine/workflow"
)

// Engine runs one app's functions. It is safe for concurrent use, and any number
// of them may share a store. Its fields are the parts that the host and the tools use.
type Engine struct {
	DB        *db.DB
	Clock     pace.Clock
	Functions work.Functions
	Roster    *roster.Roster
	Wakeups   *wakeup.Wakeups
	Outbox    *outbox.Outbox
	Tasks     *task.Tasks
	Controls  *control.Controls
	Census    *census.Census
	Backfills *backfill.Backfills
	Requests  *request.Requests
	Load      *invocation.Load
	Sweeper   *sweep.Sweeper

	log        *zap.Logger
	background *pace.Background
	abandoned  *invocation.Abandoned
	committer  *commit.Committer
	workflows  *workflow.Workflows
	runner     *invocation.Runner
	dispatcher *dispatch.Dispatcher
}

// NewCall stands in for the host's request, for work that the process starts itself.
func (e *Engine) NewCall() work.Call { return work.NewCall(e.log) }

// Deliver hands one event, in either schema, to a function. It returns nil only
// when the event has been handled or stored. An error, which it has logged,
// asks for redelivery.
func (e *Engine) Deliver(ctx context.Context, call work.Call, fn *work.Function, raw []byte) error {
	ev, err := event.Parse(raw)
	if err != nil {
		return e.dispatcher.Refuse(ctx, call, fn, raw, ev, err)
	}
	return e.DeliverParsed(ctx, call, fn, raw, ev, fn.Decode)
}

// DeliverParsed is Deliver for a caller that has already read raw as ev. If it
// has decoded the data too, decode can stand in for the function's own.
func (e *Engine) DeliverParsed(ctx context.Context, call work.Call, fn *work.Function, raw []byte, ev event.Event, decode work.Decoder) error {
	if ev.Type == manifest.JobDueType {
		e.Sweeper.Receive(ctx, call, ev)
		return nil
	}
	return e.dispatcher.Deliver(ctx, call, fn, raw, ev, decode)
}

// DeliverMessages is Deliver for the messages of a request that began at a time.
func (e *Engine) DeliverMessages(ctx context.Context, call work.Call, fn *work.Function, messages []dispatch.Message, began time.Time) error {
	return e.dispatcher.DeliverMessages(ctx, call, fn, messages, began)
}

// Invoke runs a handler whose caller does its own retrying: an HTTP function or a timer.
func (e *Engine) Invoke(ctx context.Context, call work.Call, fn *work.Function, req invocation.Request, handler func(context.Context) error) error {
	return e.runner.RunRequest(ctx, call, fn, req, handler)
}

// Rehearse calls a workflow's handler with the steps that it has taken, and lets it take no other.
func (e *Engine) Rehearse(ctx context.Context, call work.Call, job layout.Task, payload []byte) error {
	return e.dispatcher.Rehearse(ctx, call, job, payload)
}

// Enter returns a handler's context for code that has no duplicates, and that the caller runs itself.
func (e *Engine) Enter(ctx context.Context, call work.Call, fn *work.Function) context.Context {
	return e.runner.Enter(ctx, call, fn)
}

// Stage calls do with a context whose commits go into a transaction that the caller will end.
func (e *Engine) Stage(ctx context.Context, theirs *sql.Tx, do func(context.Context) error) error {
	return e.committer.Stage(ctx, e.runner, e.NewCall(), theirs, do)
}

// Full is closed once so many handlers have ignored their deadlines that the process should be replaced.
func (e *Engine) Full() <-chan struct{} { return e.abandoned.Full() }

// Close hurries the engine's background work and waits for it. Nothing relies
// on it: the sweep finishes whatever a killed process leaves.
func (e *Engine) Close(ctx context.Context) error {
	_ = e.background.Close(ctx) // The second call reports the same.
	e.Tasks.Flush(ctx)
	return e.background.Close(ctx)
}
