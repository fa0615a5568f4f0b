package outbox

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/wakeup"
)

// An entry that is only for one job is never stored. The job's watchdog is stored no later than the
// commit, in place of the entry and its wake-up. That saves three requests, or four if the job is due
// at once. It is as safe as any task's wake-up: a sweep that finds it before the commit has landed
// touches the job's row, so that the commit fails and runs again.

// loneJob is what takes the place of such an entry.
type loneJob struct {
	watchdog  layout.Wakeup
	startsNow bool // The watchdog is stored as if its job had been started, so this process is to start it.
}

// loneJobOf returns nil if the entry has to be stored.
func (o *Outbox) loneJobOf(e *Entry, run Run) *loneJob {
	if run.Joined || len(e.contents.Wakeups) != 1 || len(e.contents.Events)+len(e.contents.Unlist) > 0 {
		return nil
	}
	w := e.contents.Wakeups[0]
	if time.Until(w.Due) > time.Microsecond {
		return &loneJob{watchdog: w}
	}
	if !o.wakeups.StartsTasks() {
		return nil
	}
	w.Due = o.clock.In(wakeup.Grace)
	w.Tries = 1
	return &loneJob{watchdog: w, startsNow: true}
}

// announce has this process start a lone job that has been committed, now or at its time.
func (o *Outbox) announce(ctx context.Context, job *loneJob) {
	if job.startsNow {
		o.wakeups.AnnounceStarted(ctx, job.watchdog)
		return
	}
	o.wakeups.Announce(ctx, job.watchdog)
}

// BringForward is for the entry of a run that seems to have failed. The watchdog of a lone job would otherwise
// stay until the job's time, which may be years away. The run may yet land, so only the sweep can drop it.
func (o *Outbox) BringForward(ctx context.Context, e *Entry) {
	due := o.clock.In(wakeup.Grace)
	if e.loneJob == nil || o.db.CommitsWhole() || !e.loneJob.watchdog.Due.After(due) {
		return
	}
	soon := e.loneJob.watchdog
	soon.Due = due
	soon.Tries = 1 // It then looks as if it had fired, so the sweep reads the job and sends no event.
	o.background.GoAside(ctx, func(ctx context.Context) { _, _ = o.wakeups.Take(ctx, e.loneJob.watchdog, soon) })
}
