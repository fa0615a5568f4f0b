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

// logFull is logged when abandoned handlers have come to hold half of the Room.
const logFull = "the instance is full of handlers that ignore their deadlines"

var errAbandoned = errors.New("the handler is still running after its deadline")

// ErrNoRoom reports that a handler was not started.
var ErrNoRoom = errors.New("too many of the function's handlers are still running after their deadlines")

// Abandoned is the handlers that have been left running.
type Abandoned struct {
	db         *db.DB
	clock      pace.Clock
	background *pace.Background
	log        *zap.Logger
	process    *Load // It is all the work of the process, which they count towards.

	load  Load // It is theirs alone.
	count atomic.Int64
	full  chan struct{}

	mu        sync.Mutex
	overdue   Amount
	report    layout.Abandoned
	reporting bool
	key       string // It is the key of the report's row.
}

// NewAbandoned returns an Abandoned that has no handlers yet, and that adds each to the load of the process.
func NewAbandoned(database *db.DB, clock pace.Clock, background *pace.Background, log *zap.Logger, process *Load) *Abandoned {
	return &Abandoned{db: database, clock: clock, background: background, log: log, process: process, full: make(chan struct{})}
}

// Full is closed once the handlers that are past their deadlines have held half of the Room.
func (a *Abandoned) Full() <-chan struct{} { return a.full }

// checkRoom bounds the work that no request admits, such as a Worker's jobs.
func (a *Abandoned) checkRoom(function string) error {
	one := Amount{Count: 1}
	if a.count.Load() == 0 {
		return nil
	}
	admitted := a.load.Take(function, one)
	if !admitted {
		return work.NotHappened(work.WaitFor(a.clock.In(noRoomWait), ErrNoRoom))
	}
	a.load.Add(function, one.Negated())
	return nil
}

// add counts a handler until it ends, and then passes its error on.
func (a *Abandoned) add(inv *Invocation, deadline time.Time, done <-chan error) <-chan error {
	hold := func(more Amount) {
		a.process.Add(inv.fn.Name, more)
		a.load.Add(inv.fn.Name, more)
		a.count.Add(more.Count)
	}
	// The handler has its own decoded data. The request's body is shared by a whole batch.
	own := Amount{Count: 1, Bytes: int64(len(inv.event.Data))}
	body := cmp.Or(inv.call.Body, new(work.Body))
	count := func(in func(Amount), sharers *atomic.Int32) (undo func()) {
		in(own.Plus(Amount{Bytes: when(sharers.Add(1) == 1, body.Bytes)}))
		return func() { in(own.Plus(Amount{Bytes: when(sharers.Add(-1) == 0, body.Bytes)}).Negated()) }
	}
	release := count(hold, &body.Abandoned)
	late := make(chan error, 1)
	go func() {
		var err error
		// Under synctest, Go's race detector can crash if goroutines select on timers that have already fired.
		grace := max(time.Until(deadline.Add(AbandonAfter)), time.Nanosecond)
		select {
		case err = <-done: // Its caller hung up, and it finished in its own time.
		case <-time.After(grace):
			undo := count(func(more Amount) { a.countOverdue(inv.fn.Name, more) }, &body.Overdue)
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

func (a *Abandoned) countOverdue(function string, more Amount) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.overdue.Count == 0 {
		a.report = layout.Abandoned{Handlers: map[string]int{}, Since: time.Now()}
	}
	a.overdue = a.overdue.Plus(more)
	a.report.Handlers[function] += int(more.Count)
	if a.report.Handlers[function] == 0 {
		delete(a.report.Handlers, function)
	}
	if a.key == "" {
		a.key = layout.AbandonedPrefix + rand.Text()
	}
	if !a.reporting {
		a.reporting = true
		a.background.After(firstReport, a.keepReporting)
	}
	wasFull := a.report.Full
	a.report.Full = a.overdue.Count >= Room.Count/2 || a.overdue.Bytes >= Room.Bytes/2
	if a.report.Full && !wasFull {
		a.log.Error(logFull, zap.Any("abandoned", a.report.Handlers))
		a.background.Go(a.reportAbandoned)
		select {
		case <-a.full: // It has been full before.
		default:
			close(a.full)
		}
	}
}

// keepReporting renews the report until there is nothing to report, or the engine closes.
func (a *Abandoned) keepReporting() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.background.Go(a.reportAbandoned)
	a.reporting = a.overdue.Count > 0
	if a.reporting {
		a.background.After(reportEvery, a.keepReporting)
	}
}

// reportAbandoned tells "status" and the sweep, which may run on any other instance.
func (a *Abandoned) reportAbandoned() {
	a.mu.Lock()
	report := a.report
	op := store.Op{Action: store.Delete, Key: a.key}
	report.Handlers = maps.Clone(report.Handlers)
	report.Until = time.Now().Add(reportLasts)
	a.mu.Unlock()
	if len(report.Handlers) > 0 {
		op.Action = store.Upsert
		op.Columns = layout.Encode(&report)
	}
	ctx, cancel := pace.Aside(context.Background())
	defer cancel()
	err := db.UnlessConflict(a.db.Writes.Write(ctx, a.db.Table.Control(), op))
	if err != nil {
		a.log.Warn("could not report the handlers that are running after their deadlines", zap.Error(err))
	}
}
