package task_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/parttest"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

const timeout = 10 * time.Second

var (
	charge    = manifest.Function{Name: "Charge", Trigger: manifest.Job, JobType: "charge", MaxAttempts: 2}
	order     = layout.TaskRef{Partition: store.Partition{Table: "orders", Key: "7"}, ID: "charge"}
	errFailed = errors.New("the bank did not answer")
)

func newJob(singleShot bool) layout.Task {
	job := layout.Task{Ref: order, Kind: layout.Scheduled, State: layout.Pending, Type: charge.JobType, Created: time.Now(), Due: time.Now()}
	job.SingleShot = singleShot
	return job
}

func add(p *parttest.Process, singleShot bool) layout.Task {
	p.Helper()
	job, _, err := p.Tasks.Add(p.Context(), newJob(singleShot))
	p.Must(err)
	return job
}

func load(p *parttest.Process) layout.Task {
	p.Helper()
	job, err := p.Tasks.Load(p.Context(), order)
	p.Must(err)
	return job
}

// claim tries to claim the job as it was seen. It returns nil if the job is not pending.
func claim(p *parttest.Process, seen layout.Task) *task.Lease {
	p.Helper()
	terms := task.Terms{Timeout: timeout, Watchdog: p.Tasks.WatchdogOf(seen)}
	lease, err := p.Tasks.Claim(p.Context(), p.Call, &seen, terms, func(t *layout.Task) error {
		if !t.Waiting() {
			return task.ErrUnchanged
		}
		t.State = layout.Claimed
		return nil
	})
	if errors.Is(err, task.ErrUnchanged) {
		return nil
	}
	p.Must(err)
	return lease
}

// end ends a lease as a handler that returned err would.
func end(p *parttest.Process, lease *task.Lease, err error) {
	lease.End(p.Context(), task.Ending{Outcome: work.OutcomeOf(err), Err: err})
}

// fire handles every watchdog, whether or not it is due, and waits for the clean-up.
func fire(p *parttest.Process) {
	p.Helper()
	for _, w := range p.Watchdogs() {
		_, _, err := p.Tasks.Inspect(p.Context(), p.Call, w)
		p.Must(err)
	}
	p.Pass(time.Second)
}

func wantState(p *parttest.Process, want layout.State) {
	p.Helper()
	got := load(p).State
	if got != want {
		p.Fatalf("the job is %s, want %s", got, want)
	}
}

func always(fault parttest.Fault) func(store.Partition, []store.Op) parttest.Fault {
	return func(store.Partition, []store.Op) parttest.Fault { return fault }
}

// cutOff claims the job in a process that then loses the store until the claim has run out.
func cutOff(p *parttest.Process, job layout.Task) (*parttest.Process, *task.Lease) {
	owner := p.Deploy(charge)
	lease := claim(owner, job)
	owner.Link.Break(always(parttest.Dropped))
	p.Pass(2 * timeout)
	return owner, lease
}

func TestOnlyOneOfTwoWhoSawAJobPendingClaimsIt(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		job := add(p, false)
		first := claim(p, job)
		second := claim(p.Deploy(charge), job)
		if first == nil || second != nil {
			p.Errorf("the first got %v and the second %v", first, second)
		}
	}, charge)
}

func TestEndingDecidesTheState(t *testing.T) {
	for name, c := range map[string]struct {
		singleShot bool
		err        error
		want       layout.State
	}{
		"success":                           {false, nil, layout.Done},
		"failure":                           {false, errFailed, layout.Pending},
		"rejection":                         {false, work.Reject(errFailed), layout.Quarantined},
		"single-shot failure":               {true, errFailed, layout.Stranded},
		"single-shot that is known not run": {true, work.NotHappened(errFailed), layout.Pending},
	} {
		t.Run(name, func(t *testing.T) {
			parttest.Run(t, func(p *parttest.Process) {
				end(p, claim(p, add(p, c.singleShot)), c.err)
				wantState(p, c.want)
				p.Pass(time.Second)
				watched := len(p.Watchdogs()) == 1
				if watched != (c.want == layout.Pending) {
					p.Errorf("a job that is %s has the watchdogs %+v", c.want, p.Watchdogs())
				}
			}, charge)
		})
	}
}

func TestFailuresUseAttemptsAndSnoozesDoNot(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		add(p, false)
		for _, err := range []error{work.Snooze(time.Minute), errFailed, work.Snooze(time.Minute)} {
			end(p, claim(p, load(p)), err)
			wantState(p, layout.Pending)
		}
		end(p, claim(p, load(p)), errFailed)
		wantState(p, layout.Quarantined)
	}, charge)
}

func TestNoJobIsStoredWithoutItsWatchdog(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		p.Link.Break(func(to store.Partition, _ []store.Op) parttest.Fault {
			if p.DB.Table.Holds(to) {
				return parttest.Dropped
			}
			return parttest.NoFault
		})
		_, _, err := p.Tasks.Add(p.Context(), newJob(false))
		job := load(p)
		if !errors.Is(err, parttest.ErrDown) || job.Exists() {
			p.Errorf("got %v, and the job is %q", err, job.State)
		}
	}, charge)
}

func TestClaimThatLosesItsReplyIsRecognised(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		job := add(p, true)
		p.Link.Break(always(parttest.ReplyLost))
		lease := claim(p, job)
		if lease == nil {
			p.Fatal("the claim was taken for another's")
		}
		end(p, lease, nil)
		wantState(p, layout.Done)
	}, charge)
}

func TestClaimLastsWhileItsOwnerLives(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		lease := claim(p, add(p, false))
		p.Pass(100 * timeout)
		fire(p.Deploy(charge))
		wantState(p, layout.Claimed)
		end(p, lease, nil)
	}, charge)
}

func TestLateOwnerCannotEndAnothersClaim(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		owner, late := cutOff(p, add(p, false))
		fire(p)
		current := claim(p, load(p))
		owner.Link.Break(nil)
		end(owner, late, nil)
		wantState(p, layout.Claimed)
		end(p, current, nil)
		wantState(p, layout.Done)
	}, charge)
}

func TestOutcomeThatComesLateReplacesAStranding(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		owner, lease := cutOff(p, add(p, true))
		end(owner, lease, nil)
		fire(p)
		wantState(p, layout.Stranded)
		owner.Link.Break(nil)
		p.Pass(time.Minute)
		wantState(p, layout.Done)
	}, charge)
}

func TestStrandedJobRunsAgainOnlyIfAPersonInsists(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		end(p, claim(p, add(p, true)), errFailed)
		_, err := p.Tasks.Retry(p.Context(), load(p), task.RetryOptions{})
		if !errors.Is(err, task.ErrMayHaveHappened) {
			p.Fatalf("got %v, want a refusal", err)
		}
		retried, err := p.Tasks.Retry(p.Context(), load(p), task.RetryOptions{Force: true})
		p.Must(err)
		wantState(p, layout.Pending)
		watches := func(w layout.Wakeup) bool { return w.ID == retried.Generation }
		if !slices.ContainsFunc(p.Watchdogs(), watches) {
			p.Error("the job has no watchdog of its new generation")
		}
	}, charge)
}

func TestSecondOfTwoWhoResolveAJobIsRefused(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		end(p, claim(p, add(p, true)), errFailed)
		seen := load(p)
		_, err := p.Tasks.Resolve(p.Context(), seen, true, nil)
		p.Must(err)
		_, err = p.Tasks.Resolve(p.Context(), seen, false, nil)
		if !errors.Is(err, task.ErrChanged) {
			p.Errorf("got %v, want ErrChanged", err)
		}
		wantState(p, layout.Done)
	}, charge)
}

func TestCancelWakesAWorkflowThatHasYetToRun(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		planned := newJob(false)
		planned.Workflow.On = true
		planned.Due = time.Now().Add(time.Hour)
		_, _, err := p.Tasks.Add(p.Context(), planned)
		p.Must(err)
		_, err = p.Tasks.Cancel(p.Context(), load(p))
		p.Must(err)
		lease := claim(p, load(p))
		state := load(p).Workflow
		if lease == nil || !state.Cancelled || !state.Due.Equal(planned.Due) {
			p.Fatalf("got the lease %v on %+v, want a run that undoes, and sees its first due time", lease, state)
		}
		end(p, lease, nil)
	}, charge)
}

func TestEndedTaskExpiresAtTheMomentItsRetentionIsUp(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		raw, err := parttest.Event("e", "{}").MarshalJSON()
		p.Must(err)
		letter := task.DeadLetter{Function: "Handle", Event: raw, Published: time.Now()}
		stored, _, err := p.Tasks.Ingest(p.Context(), p.Call, letter)
		p.Must(err)
		_, err = p.Tasks.Cancel(p.Context(), stored)
		p.Must(err)
		ended, err := p.Tasks.Get(p.Context(), stored.Ref)
		p.Must(err)

		// A dry run and the real thing must draw the line at the same moment.
		wantNewWork := func(want bool) {
			p.Helper()
			_, wouldAdd, err := p.Tasks.WouldIngest(p.Context(), letter)
			p.Must(err)
			_, added, err := p.Tasks.Ingest(p.Context(), p.Call, letter)
			p.Must(err)
			if wouldAdd != want || added != want {
				p.Errorf("%s after its end, the event would be added: %t, and was: %t", time.Since(ended.Updated), wouldAdd, added)
			}
		}
		p.Pass(time.Until(ended.Updated.Add(p.Clock.Retention)) - time.Nanosecond)
		wantNewWork(false)
		p.Pass(time.Nanosecond)
		wantNewWork(true)
	})
}

func TestCancelReadsATaskAgainOnlyIfItMayHaveChanged(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		pending := add(p, false)
		lease := claim(p, pending)
		_, err := p.Tasks.Cancel(p.Context(), pending)
		if !errors.Is(err, layout.ErrNotPending) {
			p.Fatalf("a job that was claimed after it was seen: got %v", err)
		}
		claimed := load(p)
		end(p, lease, errFailed)
		_, err = p.Tasks.Cancel(p.Context(), claimed)
		p.Must(err)
		wantState(p, layout.Cancelled)
	}, charge)
	parttest.Run(t, func(p *parttest.Process) {
		pending := add(p, false)
		before := p.Link.Requests()
		_, err := p.Tasks.Cancel(p.Context(), pending)
		if err != nil || p.Link.Requests() != before+1 {
			p.Errorf("made %d requests (%v), want only the write", p.Link.Requests()-before, err)
		}
	}, charge)
}
