package sweep

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
)

// A started task's watchdog fires again after a minute, and then every five, until the task ends.
const firstRecheck, lastRecheck = 3, 4 // in failures, as Clock.RetryAt counts them

// runsHere reports whether a task runs in this process. Any other goes through
// Event Grid, which spreads the work across instances.
func (s *Sweeper) runsHere(w layout.Wakeup) bool {
	neverComesBack := s.on.Hostless && s.Functions.ByName[w.Function] != nil
	return s.Outbox.Destinations[outbox.EventGrid] == nil || neverComesBack
}

// mayStart reports false while a handler would run outside any invocation, in a process that may be frozen.
func (s *Sweeper) mayStart(sh *share) bool {
	return !sh.inProcess || !s.on.MayFreeze || s.staying.Load() > 0
}

// offer starts the task of a due watchdog now, or when its function has room.
func (s *Sweeper) offer(ctx context.Context, call work.Call, w layout.Wakeup) error {
	sh := s.shares.of(w, s.runsHere(w))
	if s.mayStart(sh) && s.admit(sh, w) {
		return s.start(ctx, call, sh, w)
	}
	if !w.Fresh {
		return nil
	}
	due := w // it has to wait after all, like any other
	due.Due, due.Tries, due.Fresh = w.Since, 0, false
	return s.Wakeups.Move(ctx, w, due)
}

// start starts a task that has a place in its share, and sees that the place is given back.
func (s *Sweeper) start(ctx context.Context, call work.Call, sh *share, w layout.Wakeup) (err error) {
	tried := false
	s.Outbox.Retry(ctx, w, func() { tried, err = true, s.launch(ctx, call, sh, w) })
	if !tried {
		s.shares.release(sh)
	}
	return err
}

// launch runs the task here, or sends it to Event Grid.
func (s *Sweeper) launch(ctx context.Context, call work.Call, sh *share, w layout.Wakeup) error {
	w.Awaits = ""
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	watchdog, taken, err := s.take(ctx, call, w)
	switch {
	case !taken:
		s.shares.release(sh)
		return err
	case sh.inProcess:
		s.goBusy(func() {
			defer s.shares.release(sh)
			s.RunTask(context.Background(), s.NewCall(), watchdog)
		})
		return nil
	}
	s.shares.sending(sh, watchdog)
	if err := s.Outbox.Destinations[outbox.EventGrid].Send(ctx, []event.Event{s.DueEvent(watchdog)})[0]; err != nil {
		s.shares.ended(watchdog)
		watchdog.Awaits = outbox.EventGrid
		return s.Wakeups.BackOff(ctx, watchdog, 1, fmt.Errorf("publish a job-due event: %w", err))
	}
	return nil
}

// take moves a due watchdog ahead if its task is ready to start. Of the processes
// that try at once, one succeeds.
func (s *Sweeper) take(ctx context.Context, call work.Call, w layout.Wakeup) (moved layout.Wakeup, taken bool, err error) {
	fresh := w.Fresh
	if w.Fresh = false; w.Tries > 0 && !w.Line && !fresh { // the first time, the worker's own read is enough
		if _, ready, err := s.Tasks.Inspect(ctx, call, w); err != nil {
			return w, false, s.Wakeups.BackOff(ctx, w, lastRecheck, err)
		} else if !ready {
			return w, false, nil
		}
	}
	if paused, err := s.Pauses.ParkIfPaused(ctx, w, s.Functions.ByName[w.Function]); paused || err != nil {
		return w, false, err
	}
	if fresh {
		return w, true, nil
	}
	moved = w
	moved.Tries, moved.Error = w.Tries+1, ""
	moved.Due = s.Clock.RetryAt(min(firstRecheck+w.Tries, lastRecheck))
	if w.Parked {
		moved.Parked, moved.Since = false, time.Now()
	}
	taken, err = s.Wakeups.Take(ctx, w, moved)
	return moved, taken, err
}
