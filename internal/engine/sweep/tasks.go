package sweep

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
)

// A started task's watchdog fires again after a minute, and then every five, until the task ends.
// These are the numbers of failures for which Clock.RetryAt gives those waits.
const (
	firstRecheck = 3
	lastRecheck  = 4
)

// runsHere reports whether a task runs in this process. Any other goes through
// Event Grid, which spreads the work across instances.
func (s *Sweeper) runsHere(w layout.Wakeup) bool {
	neverComesBack := s.on.Hostless && s.functions.ByName[w.Function] != nil
	return !s.outbox.Has(outbox.EventGrid) || neverComesBack
}

// mayStart reports false while a handler would run outside any invocation, in a process that may be frozen.
func (s *Sweeper) mayStart(sh *share) bool {
	return !sh.inProcess || !s.on.MayFreeze || s.staying.Load() > 0
}

// taker makes a task this process's to start, if it can, and returns where the task's watchdog then is.
type taker func(ctx context.Context, call work.Call, w layout.Wakeup) (watchdog layout.Wakeup, taken bool, err error)

// offer starts the task of a due watchdog now, or when its function has room.
func (s *Sweeper) offer(ctx context.Context, call work.Call, w layout.Wakeup) error {
	sh := s.shares.of(w, s.runsHere(w))
	admitted := s.admit(sh, w)
	if admitted {
		return s.start(ctx, call, sh, w, s.take)
	}
	return nil
}

// Now starts a task whose watchdog this process has just stored, as if the task had been started already.
func (s *Sweeper) Now(ctx context.Context, w layout.Wakeup) {
	if !s.setsAlarms() {
		return
	}
	call := s.newCall()
	sh := s.shares.of(w, s.runsHere(w))
	admitted := s.admit(sh, w)
	if admitted {
		warnOfFailures(call, 1, s.start(ctx, call, sh, w, s.takeUnlessPaused))
		return
	}
	due := w // It has to wait after all, like any other.
	due.Due = w.Since
	due.Tries = 0
	warnOfFailures(call, 1, s.wakeups.Move(ctx, w, due))
}

// start starts a task that has a place in its share, and sees that the place is given back.
func (s *Sweeper) start(ctx context.Context, call work.Call, sh *share, w layout.Wakeup, take taker) (err error) {
	tried := false
	s.outbox.Retry(ctx, w, func() {
		tried = true
		err = s.launch(ctx, call, sh, w, take)
	})
	if !tried {
		s.shares.release(sh)
	}
	return err
}

// launch runs the task here, or sends it to Event Grid.
func (s *Sweeper) launch(ctx context.Context, call work.Call, sh *share, w layout.Wakeup, take taker) error {
	w.Awaits = ""
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	watchdog, taken, err := take(ctx, call, w)
	switch {
	case !taken:
		s.shares.release(sh)
		return err
	case sh.inProcess:
		s.agenda.run(func() {
			defer s.shares.release(sh)
			s.runTask(context.Background(), s.newCall(), watchdog)
		})
		return nil
	}
	s.shares.sending(sh, watchdog)
	err = s.outbox.SendTo(ctx, outbox.EventGrid, s.DueEvent(watchdog))
	if err != nil {
		s.shares.ended(watchdog)
		watchdog.Awaits = outbox.EventGrid
		return s.wakeups.BackOff(ctx, watchdog, 1, fmt.Errorf("publish a job-due event: %w", err))
	}
	return nil
}

// takeUnlessPaused is the taker for a watchdog that need not be moved.
func (s *Sweeper) takeUnlessPaused(ctx context.Context, _ work.Call, w layout.Wakeup) (layout.Wakeup, bool, error) {
	paused, err := s.controls.ParkIfPaused(ctx, w, s.functions.ByName[w.Function])
	return w, !paused && err == nil, err
}

// take moves a due watchdog ahead if its task is ready to start. Of the processes
// that try at once, one succeeds.
func (s *Sweeper) take(ctx context.Context, call work.Call, w layout.Wakeup) (moved layout.Wakeup, taken bool, err error) {
	// The first time, the task is left for the worker to read. If its function is paused no worker
	// starts, so the watchdog is parked below with the task unread.
	if w.Tries > 0 && !w.Line {
		_, ready, err := s.tasks.Inspect(ctx, call, w)
		if err != nil {
			return w, false, s.wakeups.BackOff(ctx, w, lastRecheck, err)
		}
		if !ready {
			return w, false, nil
		}
	}
	_, taken, err = s.takeUnlessPaused(ctx, call, w)
	if !taken {
		return w, false, err
	}
	moved = w
	moved.Tries++
	moved.Error = ""
	moved.Due = s.clock.RetryAt(min(firstRecheck+w.Tries, lastRecheck))
	if w.Parked {
		moved.Parked = false
		moved.Since = time.Now()
	}
	taken, err = s.wakeups.Take(ctx, w, moved)
	return moved, taken, err
}
