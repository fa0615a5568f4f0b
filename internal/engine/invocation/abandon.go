package invocation

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// Go cannot stop a goroutine, so a handler that ignores its context is left running.
// It counts against the process's Room until it ends. Once it is past its deadline
// too, the process reports it, and a process that is full of them asks to be replaced.

const (
	// firstReport spares the store a report of handlers that are only a little late.
	firstReport = 5 * time.Second
	reportEvery = 30 * time.Second
	// reportLasts lets a status line see the last report of a process that has been replaced.
	reportLasts = 150 * time.Second
	// noRoomWait is how long work waits when its function has too many abandoned handlers.
	noRoomWait = time.Minute
)

// LogFull is logged when abandoned handlers have come to hold half of the Room.
const LogFull = "the instance is full of handlers that ignore their deadlines"

// ErrNoRoom reports that a handler was not started.
var ErrNoRoom = errors.New("too many of the function's handlers are still running after their deadlines")

// Abandoned is the handlers that Run has left running. The zero value has none.
type Abandoned struct {
	// OnFull, if set, is called when those past their deadlines hold half of the Room.
	OnFull func()

	load  Load
	count atomic.Int64

	mu        sync.Mutex
	overdue   Amount
	report    layout.Abandoned
	reporting bool
	key       string // of the report's row
}

// checkRoom bounds the work that no request admits, such as a Worker's jobs.
func (inv *Invocation) checkRoom() error {
	a, one := &inv.Abandoned, Amount{Count: 1}
	if a.count.Load() == 0 {
		return nil
	}
	if !a.load.Take(inv.Function.Name, one) {
		return work.NotHappened(work.WaitFor(inv.Clock.In(noRoomWait), ErrNoRoom))
	}
	a.load.Add(inv.Function.Name, one.Negated())
	return nil
}

// abandon counts a handler until it ends, and then passes its error on.
func (inv *Invocation) abandon(deadline time.Time, done <-chan error) <-chan error {
	hold := func(more Amount) {
		inv.Load.Add(inv.Function.Name, more)
		inv.Abandoned.load.Add(inv.Function.Name, more)
		inv.Abandoned.count.Add(more.Count)
	}
	// The handler has its own decoded data. The request's body is shared by a whole batch.
	own, body := Amount{Count: 1, Bytes: int64(len(inv.Event.Data))}, cmp.Or(inv.Call.Body, new(work.Body))
	count := func(in func(Amount), sharers *atomic.Int32) (undo func()) {
		in(own.Plus(Amount{Bytes: when(sharers.Add(1) == 1, body.Bytes)}))
		return func() { in(own.Plus(Amount{Bytes: when(sharers.Add(-1) == 0, body.Bytes)}).Negated()) }
	}
	release, late := count(hold, &body.Abandoned), make(chan error, 1)
	go func() {
		var err error
		// Under synctest, Go's race detector can crash if goroutines select on timers that have already fired.
		grace := max(time.Until(deadline.Add(AbandonAfter)), time.Nanosecond)
		select {
		case err = <-done: // its caller hung up, and it finished in its own time
		case <-time.After(grace):
			undo := count(inv.countOverdue, &body.Overdue)
			err = <-done
			undo()
		}
		release()
		late <- err
	}()
	return late
}

func when(holds bool, bytes int64) int64 {
	if holds {
		return bytes
	}
	return 0
}

func (inv *Invocation) countOverdue(more Amount) {
	a, env, function := &inv.Abandoned, inv.Env, inv.Function.Name
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.overdue.Count == 0 {
		a.report = layout.Abandoned{Handlers: map[string]int{}, Since: time.Now()}
	}
	a.overdue = a.overdue.Plus(more)
	if a.report.Handlers[function] += int(more.Count); a.report.Handlers[function] == 0 {
		delete(a.report.Handlers, function)
	}
	if a.key == "" {
		a.key = layout.AbandonedPrefix + rand.Text()
	}
	if !a.reporting {
		a.reporting = true
		time.AfterFunc(firstReport, env.keepReporting)
	}
	wasFull := a.report.Full
	if a.report.Full = a.overdue.Count >= Room.Count/2 || a.overdue.Bytes >= Room.Bytes/2; a.report.Full && !wasFull {
		env.Log.Error(LogFull, zap.Any("abandoned", a.report.Handlers))
		env.Background.Go(env.reportAbandoned)
		if a.OnFull != nil {
			a.OnFull()
		}
	}
}

// keepReporting renews the report until there is nothing to report, or the engine closes.
func (env *Env) keepReporting() {
	if env.Background.IsClosing() {
		return
	}
	a := &env.Abandoned
	a.mu.Lock()
	defer a.mu.Unlock()
	env.Background.Go(env.reportAbandoned)
	if a.reporting = a.overdue.Count > 0; a.reporting {
		time.AfterFunc(reportEvery, env.keepReporting)
	}
}

// reportAbandoned tells "status" and the sweep, which may run on any other instance.
func (env *Env) reportAbandoned() {
	a := &env.Abandoned
	a.mu.Lock()
	report, op := a.report, store.Op{Action: store.Delete, Key: a.key}
	report.Handlers, report.Expires = maps.Clone(report.Handlers), time.Now().Add(reportLasts)
	a.mu.Unlock()
	if len(report.Handlers) > 0 {
		op.Action, op.Columns = store.Upsert, layout.Encode(&report)
	}
	ctx, cancel := pace.Aside(context.Background())
	defer cancel()
	if err := db.UnlessConflict(env.DB.Writes.Write(ctx, env.DB.Table.Control(), op)); err != nil {
		env.Log.Warn("could not report the handlers that are running after their deadlines", zap.Error(err))
	}
}
