package engine_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

// eachWait runs a test for a job that is due at once, and for one that is due later.
func eachWait(t *testing.T, test func(t *testing.T, wait time.Duration)) {
	for _, wait := range []time.Duration{0, 3 * time.Minute} {
		t.Run(wait.String(), func(t *testing.T) { test(t, wait) })
	}
}

func TestLoneJobSurvivesDeathAtEveryStep(t *testing.T) { eachWait(t, loneJobSurvivesDeath) }

func loneJobSurvivesDeath(t *testing.T, wait time.Duration) {
	eachDeath(t, func(r *rig, arm func(*process)) {
		s := r.schedules(leased, incrementAndFinish)
		s.at = time.Now().Add(wait)
		victim, survivor := r.start(), r.start()
		arm(victim)
		acknowledged := victim.send("e1", keyA)
		for _, due := range r.takeJobDue() {
			victim.runJob(due)
		}
		time.Sleep(time.Second)
		victim.mend()
		survivor.pass(time.Minute, time.Minute)
		if !acknowledged {
			survivor.deliver("e1", keyA)
		}
		survivor.pass(10*time.Minute, time.Minute)
		want(r, "count", r.count("a"), 1)
		want(r, "wake-ups", len(r.keys("w|")), 0)
	})
}

// The job's watchdog is swept and dropped while the commit is still on its way.
func TestLateCommitOfALoneJobIsFenced(t *testing.T) { eachWait(t, lateCommitOfALoneJob) }

func lateCommitOfALoneJob(t *testing.T, wait time.Duration) {
	bubble(t, func(r *rig) {
		s := r.schedules(leased, incrementAndFinish)
		s.at = time.Now().Add(wait)
		slow, other := r.start(), r.start()
		var inFlight func() error
		slow.once(isCommit, func(q request, do func() error) error {
			inFlight = do
			return slow.dieBefore(q, do)
		})
		slow.send("e1", keyA)
		other.recover()
		want(r, "the late commit is refused", inFlight() != nil, true)
		other.deliver("e1", keyA)
		other.recover()
		want(r, "count", r.count("a"), 1)
	})
}

// Each Start guesses that the key is free, and so writes a watchdog before it finds out.
func TestStartsUnderATakenKeyLeaveNoWatchdogs(t *testing.T) {
	bubble(t, func(r *rig) {
		due := time.Now().AddDate(1, 0, 0)
		runtime.OnJob(r.app, "Run", addLater, leased, func(context.Context, onceward.Job[input]) error { return nil })
		r.commits(func(tx *onceward.Tx) error {
			addLater.Start(tx, "renewal", input{Key: "a"}, onceward.At(due))
			return nil
		})
		p := r.start()
		for n := range 20 {
			p.deliver(strconv.Itoa(n), keyA)
		}
		p.recover()
		want(r, "wake-ups", len(r.keys("w|")), 1)
	})
}

// The commit seems to fail, so its watchdog is brought forward. Then it lands after all.
func TestLoneJobThatLandsAfterItsFailureRunsOnTime(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.schedules(leased, incrementAndFinish)
		p := r.start()
		var inFlight func() error
		p.once(isCommit, func(_ request, do func() error) error {
			inFlight = do
			return errInjected
		})
		want(r, "acknowledged", p.send("e1", keyA), false)
		time.Sleep(time.Second)
		r.must(inFlight())
		p.pass(time.Until(s.at)-2*time.Minute, time.Minute)
		want(r, "count before its time", r.count("a"), 0)
		p.pass(3*time.Minute, time.Minute)
		want(r, "count", r.count("a"), 1)
	})
}

func TestFenceDoesNotChangeAJobsID(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.schedules(leased, incrementAndFinish)
		s.at = time.Now().Add(time.Second)
		victim, survivor := r.start(), r.start()
		var first []store.Op
		victim.once(isCommit, func(q request, do func() error) error {
			first = q.ops
			return victim.dieBefore(q, do)
		})
		victim.send("e1", keyA)
		survivor.recover()
		survivor.deliver("e1", keyA)
		want(r, "the job's row", "!ow:j:"+*s.id.Load(), first[len(first)-1].Key)
	})
}
