package engine_test

import (
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/sweep"
)

// often is how many commits make a process write spares for the next.
const often = 4

// warm has the process publish until it holds spares.
func (p *process) warm() {
	for n := range often {
		p.deliver("warm"+strconv.Itoa(n), keyA)
	}
	time.Sleep(time.Second)
}

func (p *process) status() sweep.Status {
	st, err := p.in.Engine.Sweeper.Status(p.Context(), 0)
	p.must(err)
	return st
}

func TestPartitionThatPublishesOftenWaitsForNoWakeup(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p := r.start()
		p.always(func(request) bool { return true }, func(_ request, do func() error) error {
			time.Sleep(10 * time.Millisecond)
			return do()
		})
		p.warm()
		const commits = 100
		before := p.requests.Load()
		for n := range commits {
			began := time.Now()
			p.deliver(strconv.Itoa(n), keyA)
			want(r, "the time of a commit and a publish", time.Since(began), 20*time.Millisecond)
			time.Sleep(time.Second)
		}
		// Each has a commit, a publish and a delete, and its share of the blocks and of the reads of pauses.
		if each := float64(p.requests.Load()-before) / commits; each > 3.6 {
			t.Errorf("a publishing commit took %.2f requests", each)
		}
		want(r, "entries that status counts", p.status().Outbox, 0)
		time.Sleep(time.Minute)
		want(r, "events", len(r.published("eventgrid")), often+commits)
		want(r, "rows left, with no sweep", len(r.keys("w|"))+len(r.keys("!ow:o:")), 0)
	})
}

func TestSparesSurviveDeathAtEveryStep(t *testing.T) {
	eachDeath(t, func(r *rig, arm func(*process)) {
		r.commits(incrementAndPublish)
		victim := r.start()
		for n := range 3 * often {
			if n == often-1 {
				arm(victim)
			}
			victim.send(strconv.Itoa(n), keyA)
			synctest.Wait()
		}
		time.Sleep(15 * time.Second)
		victim.mend()
		r.start().pass(time.Minute, time.Minute) // with no redelivery
		want(r, "events", distinctIDs(r.published("eventgrid")), r.count("a"))
		want(r, "wake-ups left", len(r.keys("w|")), 0)
	})
}

func TestSpareIsNotUsedUntilItIsStored(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p := r.start()
		p.always(func(q request) bool { return isWakeup(q) && q.ops[len(q.ops)-1].Columns["spare"].Bool() }, failBefore)
		for n := range often {
			p.send(strconv.Itoa(n), keyA) // the last may share the request that fails
		}
		time.Sleep(time.Second)
		p.once(isCommit, p.dieAfter)
		p.send("last", keyA)
		r.start().recover()
		want(r, "events", distinctIDs(r.published("eventgrid")), r.count("a"))
	})
}

func TestSpareOutlivesItsBlockWhileItsCommitIsUnderWay(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p, other := r.start(), r.start()
		p.warm()
		p.once(isCommit, func(q request, do func() error) error {
			time.Sleep(12 * time.Second)
			return p.dieAfter(q, do)
		})
		p.send("slow", keyA)
		want(r, "entries that status counts", other.status().Outbox, 1)
		other.recover()
		want(r, "events", distinctIDs(r.published("eventgrid")), often+1)
	})
}

// The commit seems to fail, and stays on its way while its process goes on.
func TestLateCommitOnASpareMeetsATombstone(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(func(tx *onceward.Tx) error {
			counted.Publish(tx, output{})
			return nil
		})
		p := r.start()
		p.warm()
		var inFlight func() error
		p.once(isCommit, func(_ request, do func() error) error {
			inFlight = do
			return errInjected
		})
		want(r, "acknowledged", p.send("late", keyA), false)
		p.recover()
		want(r, "the late commit is refused", inFlight() != nil, true)
		p.deliver("late", keyA)
		want(r, "events", len(r.published("eventgrid")), often+1)
	})
}

// Commits that queue for a row take a spare each time that their closures run.
func TestBusyRowLeavesNoSparesBehind(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p := r.start()
		p.always(isCommit, func(_ request, do func() error) error {
			time.Sleep(10 * time.Millisecond)
			return do()
		})
		const writers, each = 64, 5
		var wg sync.WaitGroup
		for w := range writers {
			wg.Go(func() {
				for n := range each {
					p.send(strconv.Itoa(w*each+n), keyA)
				}
			})
		}
		wg.Wait()
		p.deliver("0", keyA)
		time.Sleep(time.Minute)
		want(r, "count", r.count("a"), writers*each)
		want(r, "events", len(r.published("eventgrid")), writers*each)
		want(r, "rows left, with no sweep", len(r.keys("w|"))+len(r.keys("!ow:o:")), 0)
	})
}

func TestEventOnASpareIsReportedAndSentAfterAnOutage(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p := r.start()
		p.warm()
		p.always(isPublish, failBefore)
		p.deliver("held", keyA)
		committed := time.Now()
		time.Sleep(25 * time.Second)
		st := p.status()
		want(r, "entries", st.Outbox, 1)
		want(r, "since its commit", st.OutboxOldest.Equal(committed), true)
		want(r, "has the error", st.OutboxError != "", true)
		p.mend()
		time.Sleep(time.Minute)
		want(r, "events, with no sweep", len(r.published("eventgrid")), often+1)
	})
}

// An entry that keeps failing is put off for longer than a spare lasts, so it comes after them in its shard.
func TestSparesDoNotHideAStuckEntry(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p := r.start()
		p.always(isPublish, failBefore)
		p.deliver("stuck", keyA)
		p.recover()
		p.mend()
		for n := range 4 * often { // in each shard
			p.deliver(strconv.Itoa(n), `{"Key":"`+strconv.Itoa(n/often)+`"}`)
			time.Sleep(time.Second / often)
		}
		time.Sleep(3 * time.Second)
		want(r, "entries in all", p.status().Outbox, 1)
		st, err := p.in.Engine.Sweeper.Status(p.Context(), often)
		r.must(err)
		want(r, "entries at a glance", st.Outbox, 1)
	})
}

func TestStatusPassesOverALargeEntryThatGoesWhileItIsRead(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(func(tx *onceward.Tx) error {
			counted.Publish(tx, output{Text: strings.Repeat("x", 500_000)})
			return nil
		})
		p, operator := r.start(), r.start()
		p.warm()
		time.Sleep(3 * time.Second)
		p.deliver("large", keyA)
		operator.once(func(q request) bool { return strings.HasPrefix(q.read, "!ow:c:") }, func(_ request, do func() error) error {
			time.Sleep(3 * time.Second)
			return do()
		})
		want(r, "entries", operator.status().Outbox, 0)
	})
}
