// Package parttest gives the test of one part of the engine the real parts beneath it, on a
// fake clock and a store in memory. Nothing sweeps or dispatches, so only the test moves things on.
package parttest

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/control"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store/memory"
)

// Process is the lower parts of one instance of an app.
type Process struct {
	*testing.T

	Link       *Link // It is this process's way to the store, which a test may break.
	Call       work.Call
	Clock      pace.Clock
	Background *pace.Background
	Functions  work.Functions
	DB         *db.DB
	Roster     *roster.Roster
	Wakeups    *wakeup.Wakeups
	Controls   *control.Controls
	Tasks      *task.Tasks
}

// Run calls test on a fake clock, with the first process of an app that has the functions.
func Run(t *testing.T, test func(*Process), functions ...manifest.Function) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) { test(start(t, memory.New(), functions)) })
}

// Deploy starts another process on the same store. It has only the functions that are given.
func (p *Process) Deploy(functions ...manifest.Function) *Process {
	return start(p.T, p.Link.Store, functions)
}

func start(t *testing.T, shared *memory.Store, functions []manifest.Function) *Process {
	var registered []*work.Function
	for _, fn := range functions {
		registered = append(registered, &work.Function{Function: fn})
	}
	p := &Process{
		T:          t,
		Link:       &Link{Store: shared},
		Call:       work.NewCall(zap.NewNop()),
		Clock:      pace.Clock{Scale: 1, Retention: pace.DefaultRetention},
		Background: pace.NewBackground(),
		Functions:  work.Index(registered),
	}

	build := func() string { return p.Call.ID } // Each process counts as another build.
	p.DB = db.New(p.Link, "onceward", p.Background)
	p.Roster = roster.New(p.DB, p.Clock, p.Background, p.Functions, p.Call.Log, build, roster.Deployment{})
	p.Wakeups = wakeup.New(p.DB, p.Clock, p.Background, nil)
	p.Controls = control.New(p.DB, p.Roster, p.Wakeups, p.Clock, p.Background, p.Functions)
	p.Tasks = task.New(p.DB, p.Roster, p.Wakeups, p.Controls, p.Clock, p.Background, p.Functions, build)
	t.Cleanup(func() { _ = p.Background.Close(context.Background()) })
	return p
}

// Must ends the test on an error.
func (p *Process) Must(err error) {
	p.Helper()
	if err != nil {
		p.Fatal(err)
	}
}

// Pass moves the fake clock on, and lets the background work of that time finish.
func (p *Process) Pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// Watchdogs returns the stored wake-ups of tasks, whenever they are due.
func (p *Process) Watchdogs() []layout.Wakeup {
	p.Helper()
	var all []layout.Wakeup
	for w, err := range p.Wakeups.In(p.Context(), p.DB.Table.Shards(layout.TaskLanes...), time.Time{}, 0) {
		p.Must(err)
		all = append(all, w)
	}
	return all
}
