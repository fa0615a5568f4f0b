package engine

import (
	"cmp"
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/backfill"
	"github.com/onceward/onceward/internal/engine/census"
	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/control"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/dispatch"
	"github.com/onceward/onceward/internal/engine/effect"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/limit"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/request"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/engine/sweep"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/engine/workflow"
	"github.com/onceward/onceward/store"
)

// Config is what an Engine runs on. Only Store is required.
type Config struct {
	Store store.Store
	// Table is the framework's own table.
	Table string
	Blobs blobs.Store
	// Publishers holds the publishers, by the backbone's name.
	Publishers map[string]event.Publisher
	// Native has the app's own subscribers run in process.
	Native      bool
	Broadcaster event.Broadcaster
	Functions   []*work.Function
	Deployment  roster.Deployment
	// Log is for work that belongs to no invocation.
	Log      *zap.Logger
	Observer work.Observer
	// Build names the running build in a task's history.
	Build     func() string
	Retention time.Duration
	// TimeScale divides back-off waits and leases.
	TimeScale float64
	Platform  sweep.Platform
}

// New returns an engine. It does no I/O.
//
// Each part is built once, from parts that exist already. Only two calls lead back up, and both
// go through the engine: a wake-up reaches the sweeper, and a native event reaches the dispatcher.
func New(c Config) *Engine {
	c.Observer = cmp.Or(c.Observer, work.Unobserved)
	if c.Build == nil {
		c.Build = func() string { return "" }
	}
	e := &Engine{
		Clock:      pace.Clock{Scale: max(c.TimeScale, 1), Retention: cmp.Or(c.Retention, pace.DefaultRetention)},
		Functions:  work.Index(c.Functions),
		Load:       &invocation.Load{},
		log:        cmp.Or(c.Log, zap.NewNop()),
		background: pace.NewBackground(),
	}
	e.buildStorage(c)
	e.buildHandling(c)
	e.buildDispatch(c)
	return e
}

// buildStorage builds the parts that keep the framework's rows.
func (e *Engine) buildStorage(c Config) {
	var start wakeup.Starter
	if c.Platform.Serves {
		start = starter{e}
	}
	var native func(context.Context, []event.Event) []error
	if c.Native {
		native = e.publishNatively
	}
	e.DB = db.New(c.Store, layout.Table(cmp.Or(c.Table, settings.DefaultTable)), e.background)
	e.Roster = roster.New(e.DB, e.Clock, e.background, e.Functions, e.log, c.Build, c.Deployment)
	e.Wakeups = wakeup.New(e.DB, e.Clock, e.background, start)
	e.Outbox = outbox.New(e.DB, e.Wakeups, e.Clock, e.background, c.Observer, c.Publishers, native)
	e.Controls = control.New(e.DB, e.Roster, e.Wakeups, e.Clock, e.background, e.Functions)
	e.Tasks = task.New(e.DB, e.Roster, e.Wakeups, e.Controls, e.Clock, e.background, e.Functions, c.Build)
	e.Census = census.New(e.DB, e.Wakeups, e.Tasks, e.Controls, e.Functions)
	e.Requests = request.New(e.DB, e.Wakeups, e.Tasks, e.background, e.log)
}

// buildHandling builds the parts that a handler calls, and the runner that puts them in its context.
func (e *Engine) buildHandling(c Config) {
	e.workflows = workflow.New(e.DB, e.Wakeups, e.Tasks, e.Functions)
	e.committer = commit.New(e.DB, e.Wakeups, e.Outbox, e.Tasks, e.Clock, e.background, e.Functions, c.Broadcaster)
	effects := effect.New(e.DB.Table, e.Tasks, e.Clock)
	e.Backfills = backfill.New(e.DB, e.Tasks, e.Clock)
	e.abandoned = invocation.NewAbandoned(e.DB, e.Clock, e.background, e.log, e.Load)
	equip := func(ctx context.Context) context.Context {
		ctx = invocation.With(ctx, e.Backfills)
		ctx = invocation.With(ctx, e.workflows)
		ctx = invocation.With(ctx, effects)
		return invocation.With(ctx, e.committer)
	}
	e.runner = invocation.New(e.DB, e.Wakeups, e.Tasks, e.Roster, e.Census, c.Observer, c.Blobs, e.abandoned, equip)
}

// buildDispatch builds the parts that decide what runs, and when.
func (e *Engine) buildDispatch(c Config) {
	e.dispatcher = dispatch.New(dispatch.Config{
		Runner: e.runner, DB: e.DB, Wakeups: e.Wakeups, Outbox: e.Outbox, Tasks: e.Tasks, Controls: e.Controls, Roster: e.Roster,
		Limits:    limit.New(e.DB, e.Wakeups, e.Clock, e.background),
		Workflows: e.workflows,
		Clock:     e.Clock, Background: e.background, Functions: e.Functions, Observer: c.Observer, Log: e.log, Blobs: c.Blobs,
	})
	e.Sweeper = sweep.New(sweep.Config{
		On: c.Platform, DB: e.DB, Wakeups: e.Wakeups, Outbox: e.Outbox, Tasks: e.Tasks, Controls: e.Controls, Roster: e.Roster,
		Clock: e.Clock, Background: e.background, Functions: e.Functions, Observer: c.Observer, Log: e.log, Build: c.Build,
		RunTask: e.dispatcher.RunTask,
	})
}

// starter takes wake-ups to the engine's sweeper, which is built after them.
type starter struct{ engine *Engine }

func (s starter) Soon(ctx context.Context, w layout.Wakeup) { s.engine.Sweeper.Soon(ctx, w) }

func (s starter) Now(ctx context.Context, w layout.Wakeup) { s.engine.Sweeper.Now(ctx, w) }

// publishNatively takes events to the engine's dispatcher, which is built after the outbox.
func (e *Engine) publishNatively(ctx context.Context, events []event.Event) []error {
	return e.dispatcher.Publish(ctx, events)
}
