package engine_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

// dueEvent moves the clock to a job's time, and returns the event that would start it.
func (p *process) dueEvent(at time.Time) event.Event {
	p.Helper()
	time.Sleep(time.Until(at))
	p.sweep()
	due := p.takeJobDue()
	want(p.rig, "job-due events", len(due), 1)
	return due[0]
}

func TestJobRunsOnceAtItsTime(t *testing.T) {
	for _, native := range []bool{false, true} {
		bubble(t, func(r *rig) {
			r.native = native
			s := r.schedules(leased, incrementAndFinish)
			s.at = time.Now().Add(400 * 24 * time.Hour)
			p := r.start()
			p.deliver("e1", keyA)
			p.pass(399*24*time.Hour, 3*24*time.Hour)
			p.pass(24*time.Hour-time.Second, 24*time.Hour-time.Second)
			want(r, "count a second early", r.count("a"), 0)
			want(r, "due", p.onlyJob(layout.Pending).Due.Equal(s.at), true)
			p.pass(time.Second, time.Second)
			want(r, "count", r.count("a"), 1)
			p.recover()
			want(r, "outcome", p.onlyJob(layout.Done).Outcome, "counted")
			want(r, "wake-ups", len(r.keys("w|")), 0)
			p.pass(38*24*time.Hour, 24*time.Hour)
			want(r, "rows after expiry", len(r.keys("!ow:")), 0)
		})
	}
}

func TestJobSurvivesDeathAtEveryStep(t *testing.T) {
	eachDeath(t, func(r *rig, arm func(*process)) {
		s := r.schedules(leased, incrementAndFinish)
		s.at = time.Now().Add(5 * time.Second)
		victim, survivor := r.start(), r.start()
		arm(victim)
		acknowledged := victim.send("e1", keyA)
		victim.pass(10*time.Second, 10*time.Second)
		time.Sleep(time.Second)
		victim.mend()
		if !acknowledged {
			survivor.deliver("e1", keyA)
		}
		survivor.pass(10*time.Minute, time.Minute)
		want(r, "count", r.count("a"), 1)
		want(r, "wake-ups", len(r.keys("w|")), 0)
	})
}

func TestWatchdogRestartsAJobWhoseEventWasLost(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.schedules(leased, incrementAndFinish)
		p := r.start()
		p.deliver("e1", keyA)
		p.dueEvent(s.at)
		p.dueEvent(s.at.Add(6 * time.Minute))
		status, err := p.in.Engine.Sweeper.Status(r.Context(), 0)
		r.must(err)
		want(r, "overdue", status.Overdue, 1)
		p.recover()
		want(r, "count", r.count("a"), 1)
	})
}

// A repeated job-due event finds the job pending again, but not yet due.
func TestClaimChecksTheDueTime(t *testing.T) {
	bubble(t, func(r *rig) {
		var runs int
		s := r.schedules(leased, func(context.Context, onceward.Job[input]) error {
			runs++
			return onceward.Snooze(time.Hour)
		})
		p, slow := r.start(), r.start()
		p.deliver("e1", keyA)
		due := p.dueEvent(s.at)
		open := slow.gate(isClaim)
		wait := background(func() { slow.runJob(due) })
		p.runJob(due)
		p.runJob(due)
		open()
		wait()
		want(r, "runs", runs, 1)
	})
}

func TestLateFinishWritesNothing(t *testing.T) {
	bubble(t, func(r *rig) {
		var runs atomic.Int64
		proceed := []chan struct{}{nil, make(chan struct{}), make(chan struct{})}
		s := r.schedules(leased, func(ctx context.Context, job onceward.Job[input]) error {
			<-proceed[runs.Add(1)]
			return incrementAndFinish(context.WithoutCancel(ctx), job)
		})
		a, others := r.start(), r.start()
		a.deliver("e1", keyA)
		due := a.dueEvent(s.at)
		waitA := background(func() { a.runJob(due) })
		a.always(isClaim, failBefore) // so it cannot renew
		others.runJob(due)
		others.runJob(due)
		want(r, "runs while A holds the claim", runs.Load(), 1)

		time.Sleep(31 * time.Second)
		waitD := background(func() { others.runJob(due) })
		want(r, "runs once it has expired", runs.Load(), 2)
		close(proceed[1])
		waitA()
		time.Sleep(time.Second)
		want(r, "count after A's late finish", r.count("a"), 0)
		close(proceed[2])
		waitD()
		want(r, "count", r.count("a"), 1)
	})
}

// A's failure is on its way to storage while its claim lapses and D takes over.
func TestLateFailureDoesNotReleaseAnothersClaim(t *testing.T) {
	bubble(t, func(r *rig) {
		var runs atomic.Int64
		finish := make(chan struct{})
		s := r.schedules(leased, func(context.Context, onceward.Job[input]) error {
			if runs.Add(1) == 1 {
				return errInjected
			}
			<-finish
			return nil
		}, runtime.Timeout(time.Second))
		a, d := r.start(), r.start()
		a.deliver("e1", keyA)
		due := a.dueEvent(s.at)
		open := a.gate(func(q request) bool { return q.setsJob(layout.Pending) })
		waitA := background(func() { a.runJob(due) })
		time.Sleep(7 * time.Second)
		waitD := background(func() { d.runJob(due) })
		open()
		waitA()
		want(r, "claimed jobs", len(d.jobs(layout.Claimed)), 1)
		close(finish)
		waitD()
	})
}

// A commit without Finish must not end the job, and must not happen again under
// the next attempt's job-due event, which has another id.
func TestJobsCommitsAreDeduplicatedAcrossAttempts(t *testing.T) {
	bubble(t, func(r *rig) {
		var snoozed bool
		s := r.schedules(leased, func(ctx context.Context, job onceward.Job[input]) error {
			for _, key := range []string{"a", "elsewhere"} {
				if _, err := onceward.Commit(ctx, counters.Partition(key), "first", incrementAndPublish); err != nil {
					return err
				}
			}
			if job.Attempt == 1 {
				return errInjected
			}
			if !snoozed {
				snoozed = true
				return onceward.Snooze(50 * 24 * time.Hour) // longer than receipts last
			}
			return incrementAndFinish(ctx, job)
		})
		p := r.start()
		p.deliver("e1", keyA)
		p.runJob(p.dueEvent(s.at))
		p.pass(52*24*time.Hour, 12*time.Hour)
		want(r, "count elsewhere", r.count("elsewhere"), 1)
		want(r, "count", r.count("a"), 2)
	})
}

func TestFinishElsewhereIsRefused(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.schedules(leased, func(ctx context.Context, job onceward.Job[input]) error {
			job.Partition = counters.Partition("elsewhere")
			return incrementAndFinish(ctx, job)
		})
		p := r.start()
		p.deliver("e1", keyA)
		p.runJob(p.dueEvent(s.at))
		want(r, "count", r.count("elsewhere"), 0)
		want(r, "logged", r.logged("job's own partition"), 1)
	})
}

// With the same due time again, only the generation tells the stale wake-up,
// which is being dropped, from the live one.
func TestStaleWakeupIsDroppedWithoutTheLiveOne(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.schedules(leased, incrementAndFinish)
		p, first := r.start(), s.at
		p.deliver("e1", keyA)
		for i, at := range []time.Time{first.Add(time.Hour), first} {
			s.at = at
			p.deliver("move"+string(rune('0'+i)), moveA)
		}
		time.Sleep(time.Second)
		want(r, "wake-ups", len(r.keys("w|")), 3)
		want(r, "listed", len(p.jobs(layout.Pending)), 1)
		s.at = first.Add(2 * time.Hour)
		p.deliver("last", moveA)
		p.pass(3*time.Hour-time.Minute, time.Minute)
		want(r, "count before the new time", r.count("a"), 0)
		want(r, "wake-ups", len(r.keys("w|")), 1)
		p.recover()
		want(r, "count", r.count("a"), 1)
	})
}

func TestCancelRacesTheClaim(t *testing.T) {
	t.Run("the cancel wins", func(t *testing.T) {
		bubble(t, func(r *rig) {
			s := r.schedules(leased, incrementAndFinish)
			p, worker := r.start(), r.start()
			p.deliver("e1", keyA)
			due := p.dueEvent(s.at)
			open := worker.gate(isClaim)
			wait := background(func() { worker.runJob(due) })
			p.deliver("e2", cancelA)
			r.must(*s.refusal.Load())
			open()
			wait()
			p.recover()
			want(r, "count", r.count("a"), 0)
			want(r, "wake-ups", len(r.keys("w|")), 0)
		})
	})
	t.Run("the claim wins", func(t *testing.T) {
		bubble(t, func(r *rig) {
			s := r.schedules(leased, incrementAndFinish)
			p, worker := r.start(), r.start()
			p.deliver("e1", keyA)
			due := p.dueEvent(s.at)
			open := p.gate(isCommit)
			wait := background(func() { p.deliver("e2", cancelA) })
			finish := worker.gate(isCommit)
			waitWorker := background(func() { worker.runJob(due) })
			open()
			wait()
			finish()
			waitWorker()
			want(r, "the cancel is refused", errors.Is(*s.refusal.Load(), onceward.ErrNotPending), true)
			want(r, "count", r.count("a"), 1)
		})
	})
}

func TestFailingJobBacksOffIntoQuarantineAndCanBeRetried(t *testing.T) {
	eachDeath(t, func(r *rig, arm func(*process)) {
		var starts []time.Time
		broken := true
		s := r.schedules(leased, func(ctx context.Context, job onceward.Job[input]) error {
			if starts = append(starts, time.Now()); broken {
				return errInjected
			}
			return incrementAndFinish(ctx, job)
		}, runtime.MaxAttempts(2))
		p, victim := r.start(), r.start()
		p.deliver("e1", keyA)
		p.runJob(p.dueEvent(s.at))
		due := p.dueEvent(s.at.Add(11 * time.Second))
		arm(victim)
		victim.runJob(due)
		p.pass(10*time.Minute, time.Minute)
		want(r, "runs are capped", len(starts) <= 2, true)
		want(r, "wake-ups", len(r.keys("w|")), 0)

		broken = false
		job := p.onlyJob(layout.Quarantined)
		if _, err := victim.in.Engine.Tasks.Retry(r.Context(), job, task.RetryOptions{}); err != nil {
			p.pass(2*time.Minute, time.Minute)
			_, _ = p.in.Engine.Tasks.Retry(r.Context(), job, task.RetryOptions{}) // refused if the first got through
		}
		victim.mend()
		p.pass(3*time.Minute, time.Minute)
		want(r, "count", r.count("a"), 1)
		want(r, "rows left", len(r.keys("a|"))+len(r.keys("w|")), 0)
	})
}

// A retry's wake-up is swept while the write that it announces is still in flight.
func TestRetryThatLosesItsWakeupIsFenced(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.schedules(leased, func(context.Context, onceward.Job[input]) error { return onceward.Reject(errInjected) })
		p, operator := r.start(), r.start()
		p.deliver("e1", keyA)
		p.runJob(p.dueEvent(s.at))
		var inFlight func() error
		operator.once(func(q request) bool { return q.setsJob(layout.Pending) }, func(q request, do func() error) error {
			inFlight = do
			return operator.dieBefore(q, do)
		})
		_, _ = operator.in.Engine.Tasks.Retry(r.Context(), p.onlyJob(layout.Quarantined), task.RetryOptions{})
		p.recover()
		want(r, "the late write is refused", inFlight() != nil, true)
	})
}

func TestUndecodableJobIsQuarantinedUnclaimedAndCancellable(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.schedules(leased, incrementAndFinish)
		p := r.start()
		p.deliver("e1", keyA)

		r.app = runtime.New()
		runtime.OnJob(r.app, "Run", onceward.JobType[[]int](addLater), idempotency.SingleShot("a newer build"),
			func(context.Context, onceward.Job[[]int]) error { return nil })
		newer := r.start()
		newer.always(isClaim, func(request, func() error) error {
			r.Error("the job was claimed")
			return errInjected
		})
		newer.runJob(newer.dueEvent(s.at))
		want(r, "reason", strings.Contains(p.onlyJob(layout.Quarantined).Reason, "undecodable"), true)

		p.deliver("e2", cancelA)
		r.must(*s.refusal.Load())
		want(r, "attention list", len(r.keys("a|")), 0)
	})
}

func TestSnoozeUsesNoAttempt(t *testing.T) {
	bubble(t, func(r *rig) {
		var runs, attempt int
		s := r.schedules(leased, func(_ context.Context, job onceward.Job[input]) error {
			if runs, attempt = runs+1, job.Attempt; runs < 20 {
				return onceward.Snooze(5 * time.Second)
			}
			return nil
		}, runtime.MaxAttempts(1))
		p := r.start()
		p.deliver("e1", keyA)
		time.Sleep(time.Until(s.at))
		p.pass(200*time.Second, 10*time.Second)
		want(r, "runs", runs, 20)
		want(r, "attempt", attempt, 1)
	})
}

func TestFutureWorkAddsNothingToASweep(t *testing.T) {
	bubble(t, func(r *rig) {
		runtime.OnJob(r.app, "Run", addLater, leased, incrementAndFinish)
		r.commits(func(tx *onceward.Tx) error {
			for range 50 {
				addLater.Schedule(tx, time.Now().AddDate(1, 0, 0), input{Key: "a"})
			}
			return nil
		})
		p := r.start()
		cost := func() int64 {
			time.Sleep(time.Minute)
			before := p.requests.Load()
			p.sweep()
			return p.requests.Load() - before
		}
		cost() // a process's first sweep also describes the app
		idle := cost()
		p.deliver("e1", keyA)
		want(r, "requests", cost(), idle)
		want(r, "status lines", r.logged(work.LogStatus), 3)
	})
}

func TestUnknownJobTypeFailsTheCommit(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(func(tx *onceward.Tx) error {
			addLater.Schedule(tx, time.Now(), input{Key: "a"})
			return nil
		})
		want(r, "acknowledged", r.start().send("e1", keyA), false)
		want(r, "logged", r.logged("runtime.OnJob"), 1)
	})
}

func TestAttentionListIsJoinedAtomically(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.schedules(leased, func(context.Context, onceward.Job[input]) error { return onceward.Reject(errInjected) })
		p, worker := r.start(), r.start()
		p.deliver("e1", keyA)
		worker.once(func(q request) bool { return q.has(store.Delete, "w|") }, worker.dieAfter)
		worker.runJob(p.dueEvent(s.at))
		p.onlyJob(layout.Quarantined)
	})
}
