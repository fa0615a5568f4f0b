// Package sweep handles the wake-ups that are due. It relays what a crash left in
// the outbox, starts tasks, deletes what has expired, and reports what it sees.
//
// The sweep itself runs only once a minute, as a backstop. Work starts on time because
// the process that stores a wake-up sets an alarm for it, and a sweep sets alarms
// for those that it sees coming (alarm.go). Those are on the process's agenda (agenda.go),
// for which stay.go keeps an invocation open. share.go and catchup.go pace a backlog.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/singleflight"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/control"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

const (
	// budget is how long one pass over a shard keeps starting work. An alarm takes up the rest.
	budget = 8 * time.Second
	// subscriberPatience is how long a sweep waits for the native subscribers of the events that it recovers.
	subscriberPatience = 2 * time.Second
	// width is how many wake-ups of a shard are handled at once, by all passes together.
	// Their writes and publishes share requests.
	width = 200
	// glanceRows is how many wake-ups are read at once where some may not be due.
	glanceRows = 6
	// statusEvery has every tick of the host's timer log the status line, even an early one.
	statusEvery = manifest.SweepInterval - 5*time.Second
)

// Platform is what a Sweeper must know of the place where its process runs.
type Platform struct {
	// Serves means that the process runs the app. Any other is a tool, and sets no alarms.
	Serves bool
	// Hostless means that no host delivers to the process, so it runs its own tasks.
	Hostless bool
	// MayFreeze means that the process is sure to run only while an invocation is open.
	MayFreeze bool
}

// Config is what a Sweeper is built from.
type Config struct {
	On         Platform
	DB         *db.DB
	Wakeups    *wakeup.Wakeups
	Outbox     *outbox.Outbox
	Tasks      *task.Tasks
	Controls   *control.Controls
	Roster     *roster.Roster
	Clock      pace.Clock
	Background *pace.Background
	Functions  work.Functions
	Observer   work.Observer
	Log        *zap.Logger                                     // It is for work that belongs to no invocation.
	Build      func() string                                   // It names the running build.
	RunTask    func(context.Context, work.Call, layout.Wakeup) // It runs the task of a watchdog in this process.
}

// Sweeper sweeps for one app.
type Sweeper struct {
	on         Platform
	db         *db.DB
	wakeups    *wakeup.Wakeups
	outbox     *outbox.Outbox
	tasks      *task.Tasks
	controls   *control.Controls
	roster     *roster.Roster
	clock      pace.Clock
	background *pace.Background
	functions  work.Functions
	observer   work.Observer
	log        *zap.Logger
	build      func() string
	runTask    func(context.Context, work.Call, layout.Wakeup)

	// slots bounds the work that is under way in each shard.
	slots map[store.Partition]pace.Slots
	// rereads holds the state of each shard's rereads.
	rereads    map[store.Partition]*rereads
	agenda     *agenda
	shares     *shares
	recounting singleflight.Group
	// staying counts the invocations that stay open for the agenda.
	staying atomic.Int64
	// lastRecount is the time of the last recount, in Unix nanoseconds.
	lastRecount atomic.Int64
	lastStatus  atomic.Int64
	lastSample  atomic.Pointer[layout.Sample]
}

// New returns a Sweeper. It does no I/O.
func New(c Config) *Sweeper {
	s := &Sweeper{
		on:         c.On,
		db:         c.DB,
		wakeups:    c.Wakeups,
		outbox:     c.Outbox,
		tasks:      c.Tasks,
		controls:   c.Controls,
		roster:     c.Roster,
		clock:      c.Clock,
		background: c.Background,
		functions:  c.Functions,
		observer:   c.Observer,
		log:        c.Log,
		build:      c.Build,
		runTask:    c.RunTask,
		slots:      map[store.Partition]pace.Slots{},
		rereads:    map[store.Partition]*rereads{},
		shares:     newShares(c.DB.Table),
	}
	s.agenda = newAgenda(c.Background, s.ring)
	for _, shard := range c.DB.Table.Shards(layout.Lanes...) {
		s.slots[shard] = make(pace.Slots, width)
		s.rereads[shard] = &rereads{}
	}
	return s
}

// newCall stands in for the host's request, for work that the process starts itself.
func (s *Sweeper) newCall() work.Call { return work.NewCall(s.log) }

// Sweep handles the wake-ups that are due. Sweeps may overlap, or die at any
// point. Work that fails is logged and backs off. The error is for storage that
// could not be read, or that is another app's.
func (s *Sweeper) Sweep(ctx context.Context, call work.Call) error {
	err := s.roster.Admit(ctx, nil)
	if err != nil {
		return err
	}
	p := &pass{sweeper: s, call: call, start: time.Now()}
	if s.setsAlarms() {
		p.horizon = p.start.Add(near)
	}
	var (
		wg    sync.WaitGroup
		quiet sync.Map
	)
	for _, shard := range s.db.Table.Shards(layout.Lanes...) {
		wg.Go(func() {
			isQuiet := s.isQuiet(ctx, shard)
			if isQuiet {
				quiet.Store(shard, true)
			} else {
				p.sweepShard(ctx, shard)
			}
		})
	}
	wg.Wait()
	err = p.report()
	if err != nil {
		return err
	}
	beat := store.Op{Action: store.Upsert, Key: layout.HeartbeatKey, Columns: layout.Encode(&layout.Heartbeat{At: p.start})}
	err = s.db.Writes.Write(ctx, s.db.Table.Control(), beat)
	if err != nil {
		return fmt.Errorf("record the sweep: %w", err)
	}
	if tidiesHoldsAt(p.start) {
		warnOfFailures(call, 1, s.tidyHolds(ctx))
	}
	logs := s.claimStatusLine(p.start)
	if !logs {
		return nil
	}
	return s.logStatus(ctx, call.Logger(manifest.SweepFunction, ""), func(shard store.Partition) bool {
		_, skip := quiet.Load(shard)
		return skip
	})
}

// claimStatusLine reports whether a sweep that began then is the one to log the next status line.
func (s *Sweeper) claimStatusLine(began time.Time) bool {
	last := s.lastStatus.Load()
	if began.Sub(time.Unix(0, last)) < statusEvery {
		return false
	}
	return s.lastStatus.CompareAndSwap(last, began.UnixNano())
}

// isQuiet reports whether a shard holds nothing to handle or to count. The attention
// list sorts before the wake-ups, so its first row tells, and an idle app reads no more.
func (s *Sweeper) isQuiet(ctx context.Context, shard store.Partition) bool {
	for row, err := range s.db.Range(ctx, shard, store.Range{Limit: 1}) {
		return err == nil && row.Key > layout.DueKey(statusHorizon())
	}
	return true
}

// pass is one sweep, or one alarm's read of a shard.
type pass struct {
	sweeper *Sweeper
	call    work.Call
	start   time.Time
	// horizon is how far the pass looks ahead. If a shard's next wake-up is due by then, the pass sets an alarm for it.
	horizon        time.Time
	failed, unread tally
}

func (p *pass) report() error {
	p.failed.warn(p.call)
	if p.unread.first != nil {
		return fmt.Errorf("read wake-ups: %w", p.unread.first)
	}
	return nil
}

// sweepShard is a sweep's read of a shard. It may pass over a large backlog, as reread.go explains.
func (p *pass) sweepShard(ctx context.Context, shard store.Partition) {
	since := p.sweeper.rereads[shard].begin(p.start, p.sweeper.shares.catchingUp())
	p.shard(ctx, shard, since, since.IsZero())
}

// shard handles the wake-ups of a shard that have come due since a time. If it may be part
// of a whole read, it counts the tasks that it finds.
func (p *pass) shard(ctx context.Context, shard store.Partition, since time.Time, counts bool) {
	inBudget, cancel := context.WithDeadline(ctx, p.start.Add(budget))
	defer cancel()
	var wg sync.WaitGroup
	defer wg.Wait()
	slots := p.sweeper.slots[shard]
	for w, err := range p.dueAndNext(ctx, shard, since) {
		if errors.Is(err, layout.ErrUnreadable) {
			p.failed.add(err)
			continue
		} else if err != nil {
			p.unread.add(err)
			continue
		}
		if w.Due.After(p.start) && p.sweeper.setsAlarms() {
			p.sweeper.agenda.setAlarm(w, p.horizon)
			return
		}
		outOfTime := slots.Acquire(inBudget)
		if outOfTime != nil {
			if p.sweeper.setsAlarms() { // An alarm takes up the rest.
				p.sweeper.agenda.setAlarm(w, p.horizon)
			}
			return
		}
		wg.Go(func() {
			defer slots.Release()
			switch w.Lane {
			case layout.OutboxLane.Name:
				p.sweeper.outbox.Retry(inBudget, w, func() { p.failed.add(p.recoverEntry(ctx, w)) })
			case layout.ExpiryLane.Name:
				p.failed.add(p.sweeper.expire(ctx, inBudget, w))
			default:
				if counts {
					p.sweeper.rereads[shard].found(w.Due)
				}
				p.failed.add(p.sweeper.offer(ctx, p.call, w))
			}
		})
	}
}

// dueAndNext yields a shard's wake-ups that have come due since a time, and then the first few
// that are due by the horizon. It never reads a whole page of those that are not due.
func (p *pass) dueAndNext(ctx context.Context, shard store.Partition, since time.Time) iter.Seq2[layout.Wakeup, error] {
	due := p.sweeper.wakeups.Between(ctx, shard, since, p.start, 0)
	if !p.horizon.After(p.start) {
		return due
	}
	return func(yield func(layout.Wakeup, error) bool) {
		few, enough := p.glance(ctx, shard, since)
		if enough {
			for _, w := range few {
				if !yield(w, nil) {
					return
				}
			}
			return
		}
		for w, err := range due {
			if !yield(w, err) {
				return
			}
		}
		next := p.start.Add(time.Millisecond) // A wake-up's key has only milliseconds.
		p.sweeper.wakeups.Between(ctx, shard, next, p.horizon, glanceRows)(yield)
	}
}

// glance reads a shard's first few wake-ups, and reports whether they include all that are
// due and the next. They usually do, and the pass then makes no other read.
func (p *pass) glance(ctx context.Context, shard store.Partition, since time.Time) (few []layout.Wakeup, enough bool) {
	for w, err := range p.sweeper.wakeups.Between(ctx, shard, since, p.horizon, glanceRows) {
		if err != nil {
			return nil, false // The full read reports it, if it lasts.
		}
		few = append(few, w)
	}
	return few, len(few) < glanceRows || few[len(few)-1].Due.After(p.start)
}

// recoverEntry relays an entry of the outbox. Slow native subscribers go on without the sweep.
func (p *pass) recoverEntry(ctx context.Context, w layout.Wakeup) error {
	relay := func(ctx context.Context, call work.Call) error {
		return p.sweeper.outbox.Recover(ctx, w, func(eventID string, encoded []byte, committed time.Time, sentTo []string) error {
			return p.sweeper.tasks.KeepUnsent(ctx, call, w.Function, eventID, encoded, committed, sentTo)
		})
	}
	if !p.sweeper.outbox.Has(outbox.Native) {
		return relay(ctx, p.call)
	}
	done := make(chan struct{})
	p.sweeper.background.Go(func() {
		defer close(done)
		call := p.sweeper.newCall()
		warnOfFailures(call, 1, relay(context.WithoutCancel(ctx), call))
	})
	patience, cancel := context.WithTimeout(ctx, subscriberPatience)
	defer cancel()
	_ = pace.Await(patience, done)
	return nil
}
