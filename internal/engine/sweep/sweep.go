// Package sweep handles the wake-ups that are due. It relays what a crash left in
// the outbox, starts tasks, deletes what has expired, and reports what it sees.
//
// The sweep itself runs only once a minute, as a backstop. Work starts on time because
// the process that stores a wake-up sets an alarm for it, and a sweep sets alarms
// for those that it sees coming (alarm.go). stay.go keeps an invocation open for
// them, and share.go and catchup.go pace a backlog.
package sweep

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/dispatch"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/pace"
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
	Serves    bool // it runs the app. Any other process is a tool, and sets no alarms
	Hostless  bool // no host delivers to the process, so it runs its own tasks
	MayFreeze bool // it is sure to run only while an invocation is open
}

// Sweeper sweeps for one app.
type Sweeper struct {
	*dispatch.Dispatcher

	on Platform

	slots       map[store.Partition]pace.Slots // of each shard
	alarms      alarms
	shares      *shares
	recounting  singleflight.Group
	busy        atomic.Int64 // goroutines that an invocation should stay open for
	staying     atomic.Int64 // invocations that will
	lastRecount atomic.Int64 // in Unix nanoseconds
	lastStatus  atomic.Int64
	lastSample  atomic.Pointer[layout.Sample]
}

// New returns a Sweeper.
func New(d *dispatch.Dispatcher, on Platform) *Sweeper {
	s := &Sweeper{Dispatcher: d, on: on}
	s.alarms.phase, s.alarms.horizon = rand.N(alarmStep), map[alarm]time.Time{}
	s.slots = map[store.Partition]pace.Slots{}
	for _, shard := range d.DB.Table.Shards(layout.Lanes...) {
		s.slots[shard] = make(pace.Slots, width)
	}
	s.shares = newShares(d.DB.Table)
	d.Watch, d.Ran = s.watch, func(w layout.Wakeup) { s.shares.ended(w) }
	if on.Serves {
		d.Wakeups.Starter = s.soon
	}
	return s
}

// Sweep handles the wake-ups that are due. Sweeps may overlap, or die at any
// point. Work that fails is logged and backs off. The error is for storage that
// could not be read, or that is another app's.
func (s *Sweeper) Sweep(ctx context.Context, call work.Call) error {
	if err := s.Roster.Admit(ctx, nil); err != nil {
		return err
	}
	p := &pass{Sweeper: s, call: call, start: time.Now()}
	if s.setsAlarms() {
		p.horizon = p.start.Add(near)
	}
	var (
		wg    sync.WaitGroup
		quiet sync.Map
	)
	for _, shard := range s.DB.Table.Shards(layout.Lanes...) {
		wg.Go(func() {
			if s.isQuiet(ctx, shard) {
				quiet.Store(shard, true)
			} else {
				p.shard(ctx, shard, time.Time{})
			}
		})
	}
	wg.Wait()
	if err := p.report(); err != nil {
		return err
	}
	beat := store.Op{Action: store.Upsert, Key: layout.HeartbeatKey, Columns: layout.Encode(&layout.Heartbeat{At: p.start})}
	if err := s.DB.Writes.Write(ctx, s.DB.Table.Control(), beat); err != nil {
		return fmt.Errorf("record the sweep: %w", err)
	}
	if tidiesHoldsAt(p.start) {
		warnOfFailures(call, 1, tidyHolds(ctx, s.Tasks))
	}
	if last := s.lastStatus.Load(); p.start.Sub(time.Unix(0, last)) >= statusEvery && s.lastStatus.CompareAndSwap(last, p.start.UnixNano()) {
		return s.logStatus(ctx, call.Logger(manifest.SweepFunction, ""), func(shard store.Partition) bool {
			_, skip := quiet.Load(shard)
			return skip
		})
	}
	return nil
}

// isQuiet reports whether a shard holds nothing to handle or to count. The attention
// list sorts before the wake-ups, so its first row tells, and an idle app reads no more.
func (s *Sweeper) isQuiet(ctx context.Context, shard store.Partition) bool {
	for row, err := range s.DB.Range(ctx, shard, store.Range{Limit: 1}) {
		return err == nil && row.Key > layout.DueKey(statusHorizon())
	}
	return true
}

// pass is one sweep, or one alarm's read of a shard.
type pass struct {
	*Sweeper
	call           work.Call
	start          time.Time
	horizon        time.Time // if a shard's next wake-up is due by then, the pass sets an alarm for it
	failed, unread pace.Tally
}

func (p *pass) report() error {
	count, first := p.failed.Read()
	warnOfFailures(p.call, count, first)
	if _, err := p.unread.Read(); err != nil {
		return fmt.Errorf("read wake-ups: %w", err)
	}
	return nil
}

// shard handles the wake-ups of a shard that have come due since a time.
func (p *pass) shard(ctx context.Context, shard store.Partition, since time.Time) {
	inBudget, cancel := context.WithDeadline(ctx, p.start.Add(budget))
	defer cancel()
	var wg sync.WaitGroup
	defer wg.Wait()
	slots := p.slots[shard]
	for w, err := range p.dueAndNext(ctx, shard, since) {
		if errors.Is(err, layout.ErrUnreadable) {
			p.failed.Add(err)
			continue
		} else if err != nil {
			p.unread.Add(err)
			continue
		}
		if w.Due.After(p.start) && p.setsAlarms() || slots.Acquire(inBudget) != nil {
			p.setAlarm(w, p.horizon)
			return
		}
		wg.Go(func() {
			defer slots.Release()
			switch w.Lane {
			case layout.OutboxLane.Name:
				p.Outbox.Retry(inBudget, w, func() { p.failed.Add(p.recoverEntry(ctx, w)) })
			case layout.ExpiryLane.Name:
				p.failed.Add(p.expire(ctx, inBudget, w))
			default:
				p.failed.Add(p.offer(ctx, p.call, w))
			}
		})
	}
}

// dueAndNext yields a shard's wake-ups that have come due since a time, and then the first few
// that are due by the horizon. It never reads a whole page of those that are not due.
func (p *pass) dueAndNext(ctx context.Context, shard store.Partition, since time.Time) iter.Seq2[layout.Wakeup, error] {
	due := p.Wakeups.Between(ctx, shard, since, p.start, 0)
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
		p.Wakeups.Between(ctx, shard, next, p.horizon, glanceRows)(yield)
	}
}

// glance reads a shard's first few wake-ups, and reports whether they include all that are
// due and the next. They usually do, and the pass then makes no other read.
func (p *pass) glance(ctx context.Context, shard store.Partition, since time.Time) (few []layout.Wakeup, enough bool) {
	for w, err := range p.Wakeups.Between(ctx, shard, since, p.horizon, glanceRows) {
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
		return p.Outbox.Recover(ctx, w, func(e *outbox.Entry, i int) error {
			return p.Tasks.KeepUnsent(ctx, call, w.Function, e.Parsed[i].ID, e.Events[i], e.Head.At, e.SentTo(i))
		})
	}
	if p.Outbox.Destinations[outbox.Native] == nil {
		return relay(ctx, p.call)
	}
	done := make(chan struct{})
	p.Background.Go(func() {
		defer close(done)
		call := p.NewCall()
		warnOfFailures(call, 1, relay(context.WithoutCancel(ctx), call))
	})
	patience, cancel := context.WithTimeout(ctx, subscriberPatience)
	defer cancel()
	_ = pace.Await(patience, done)
	return nil
}
