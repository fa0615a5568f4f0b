package sweep

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/pace"
)

// A consumption plan may freeze or stop a process that has no invocation open. Its
// alarms would not ring, and a handler would stop half way. So there, one invocation
// stays open for as long as the agenda has work that is running or near.

const (
	// tickMargin ends the timer's invocation before its next tick, which would otherwise be skipped.
	tickMargin = 500 * time.Millisecond
	// maxWatch leaves room to answer inside Event Grid's 30 seconds.
	maxWatch = 20 * time.Second
)

func nextTick() time.Time {
	return time.Now().Truncate(manifest.SweepInterval).Add(manifest.SweepInterval)
}

// Hold tells the Sweeper that the timer's invocation has begun. Call leave at its end.
// Where the process may be frozen, that waits until the work is done or the next tick is due.
func (s *Sweeper) Hold(ctx context.Context) (leave func()) {
	if !s.on.MayFreeze {
		return func() {}
	}
	tick := nextTick()
	if time.Until(tick) < tickMargin { // The host's timer has fired a moment early.
		tick = tick.Add(manifest.SweepInterval)
	}
	s.staying.Add(1)
	return func() { s.stay(ctx, tick.Add(-tickMargin), tick) }
}

// stay waits until the process has nothing running and no alarm before the tick, or until
// a time. Then it stops counting as an invocation that stays, and hands over the alarms that are left.
func (s *Sweeper) stay(ctx context.Context, until, tick time.Time) {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	for !s.background.IsClosing() && !s.agenda.isClearUntil(tick) {
		err := pace.Await(ctx, time.After(alarmStep))
		if err != nil {
			break
		}
	}
	s.staying.Add(-1)
	for _, a := range s.agenda.firstBefore(nextTick()) {
		s.handOver(ctx, a.first())
	}
}

// handOver asks Event Grid for an invocation in which to wait for a wake-up, if
// it is due before the next tick and this process has none that will.
func (s *Sweeper) handOver(ctx context.Context, w layout.Wakeup) {
	if s.on.MayFreeze && s.outbox.Has(outbox.EventGrid) && s.staying.Load() == 0 && w.Due.Before(nextTick()) {
		ctx, cancel := pace.Aside(ctx)
		defer cancel()
		watch := jobDue{Wakeup: layout.Wakeup{Lane: w.Lane, Shard: w.Shard, Due: w.Due}, Watch: true}
		_ = s.outbox.SendTo(ctx, outbox.EventGrid, s.eventFor(watch)) // If that fails, the next sweep starts the task.
	}
}

// watch is the other end of handOver.
func (s *Sweeper) watch(ctx context.Context, w layout.Wakeup) {
	tick := nextTick()
	if !s.setsAlarms() || time.Until(w.Due) > near {
		return
	}
	s.agenda.setAlarm(w, tick)
	onlyOne := s.staying.CompareAndSwap(0, 1)
	if onlyOne {
		s.stay(ctx, time.Now().Add(maxWatch), tick)
	}
}
