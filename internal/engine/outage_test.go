package engine_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/runtime"
)

func TestOutageLeavesTheBacklogAlone(t *testing.T) {
	testenv.Bulk(t)
	bubble(t, func(r *rig) {
		const backlog = 900 // enough that the probes, which take about 100 requests a minute for any backlog, are a small part
		runtime.OnJob(r.app, "Run", addLater, leased, incrementAndFinish)
		r.commits(func(tx *onceward.Tx) error {
			counted.Publish(tx, output{})
			addLater.Schedule(tx, time.Now(), input{Key: "a"})
			return nil
		})
		p := r.start()
		p.always(isPublish, failBefore)
		for n := range backlog {
			p.deliver(strconv.Itoa(n), keyA)
		}
		p.pass(2*time.Minute, time.Minute) // in which each is tried once more
		before := p.requests.Load()
		p.pass(10*time.Minute, time.Minute)
		if each := (p.requests.Load() - before) / 10; each > backlog/3 {
			t.Errorf("the store had %d requests a minute for a backlog of %d", each, backlog)
		}
		want(r, "entries that status counts", p.status().Outbox, backlog)

		p.mend()
		p.pass(2*time.Minute, time.Minute)
		want(r, "events", distinctIDs(r.published("eventgrid")), backlog)
		want(r, "jobs that ran", r.count("a"), backlog)
	})
}

func TestOutageOfOneBackboneDoesNotHoldBackAnotherThatIsBack(t *testing.T) {
	bubble(t, func(r *rig) {
		r.mirror = true
		r.commits(incrementAndPublish)
		p := r.start()
		p.always(isPublish, failBefore)
		for n := range 20 {
			p.deliver(strconv.Itoa(n), keyA)
		}
		p.pass(3*time.Minute, time.Minute)
		p.always(func(q request) bool { return q.backbone == "eventgrid" }, failBefore)
		p.pass(2*time.Minute, time.Minute)
		want(r, "events on the one that is back", distinctIDs(r.published("mirror")), 20)
	})
}
