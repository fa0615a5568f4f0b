package engine_test

import (
	"testing"
	"time"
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
