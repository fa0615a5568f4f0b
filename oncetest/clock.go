package oncetest

import (
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
)

const (
	// maxAtOnce limits the deliveries and sweeps at one instant. More than that are taken for an endless loop.
	maxAtOnce = 5000
	// maxSettle is well past the last of a job's default attempts.
	maxSettle = 48 * time.Hour
	// maxBrokenRecovery is long enough for a claim to lapse. While a step is broken, waiting longer would not help.
	maxBrokenRecovery = 90 * time.Second
)

// Advance moves the clock, and does what comes due on the way, each at its time:
// jobs, redeliveries, replays and expiry. Time in which nothing is due costs nothing.
func (w *World) Advance(d time.Duration) {
	w.t.Helper()
	w.act(func() {
		w.t.Helper()
		w.advance(d)
	})
}

// Settle moves the clock until nothing is left that has been started: every event
// is sent, and every delivery and job has succeeded or needs a person. It does not
// wait for a job that is scheduled or snoozed; [World.Advance] does.
func (w *World) Settle() {
	w.t.Helper()
	w.act(w.settle)
}

func (w *World) advance(d time.Duration) {
	w.t.Helper()
	for end := time.Now().Add(d); ; {
		began := time.Now()
		next := w.doWhatIsDue()
		if w.recovering {
			// The scenario goes on from where it would have been, only later.
			w.settle()
			w.recovering = false
			end = end.Add(time.Since(began))
			continue
		}
		if next.IsZero() || next.After(end) {
			time.Sleep(time.Until(end))
			return
		}
		sleepUntil(next)
	}
}

func (w *World) settle() {
	w.t.Helper()
	for began := time.Now(); ; {
		next := w.doWhatIsDue()
		if !w.awaitsSweep() && len(w.queue) == 0 {
			return
		}
		if w.recovering && len(w.breaks) > 0 && next.Sub(began) > maxBrokenRecovery {
			return // the scenario may mend it yet
		}
		if next.Sub(began) > maxSettle {
			w.giveUp(fmt.Sprintf("work is still being retried after %s", maxSettle))
		}
		sleepUntil(next)
	}
}

// doWhatIsDue delivers and sweeps until nothing is due. It returns when something
// next will be, or the zero time.
func (w *World) doWhatIsDue() time.Time {
	w.t.Helper()
	last := manifest.SweepFunction
	for range maxAtOnce {
		sleepUntil(time.Now()) // A handler that has waited may have left the clock just short of its job's time.
		d, nextDelivery := w.pop()
		if d != nil {
			last = d.function.Name
			w.deliver(d)
			continue
		}
		nextSweep := w.nextSweep()
		if nextSweep.IsZero() || nextSweep.After(time.Now()) {
			return earlier(nextDelivery, nextSweep)
		}
		w.sweep()
	}
	w.giveUp(fmt.Sprintf("the app is still busy after %d deliveries, the last to %s: does a function trigger itself?", maxAtOnce, last))
	return time.Time{}
}

// nextSweep returns when the next wake-up is due. If the last sweep left it in place, that is one interval after the sweep.
func (w *World) nextSweep() time.Time {
	next := w.nextWakeup()
	if !next.IsZero() && !next.After(w.idleSweep) {
		return w.idleSweep.Add(manifest.SweepInterval)
	}
	return next
}

func (w *World) sweep() {
	before := w.nextWakeup()
	w.invoke(errandTo(manifest.SweepFunction, nil))
	if w.nextWakeup().Equal(before) {
		w.idleSweep = time.Now()
	}
	if w.recovering {
		w.tell("swept")
	}
}

// retryAfter lets time pass before a retry. It sweeps but delivers nothing, so that a
// fault changes the order of deliveries as little as possible.
func (w *World) retryAfter(d time.Duration, how string) {
	time.Sleep(d)
	next := w.nextSweep()
	if !next.IsZero() && !next.After(time.Now()) {
		w.sweep()
	}
	w.tell(how)
}

// tell adds to the story of the recovery.
func (w *World) tell(clause string) {
	if clause != "" && !slices.Contains(w.story, clause) {
		w.story = append(w.story, clause)
	}
}

func (w *World) giveUp(why string) {
	w.t.Helper()
	w.stuck = why
	w.t.Fatalf("oncetest: %s", why)
}

// sleepUntil keeps the clock on whole microseconds, to which a job's time is rounded up.
func sleepUntil(t time.Time) {
	time.Sleep(time.Until(t.Add(time.Microsecond - 1).Truncate(time.Microsecond)))
}

// earlier returns the earlier of two times. The zero time means never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
