package engine_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

func distinctIDs(events []event.Event) int {
	ids := map[string]bool{}
	for _, ev := range events {
		ids[ev.ID] = true
	}
	return len(ids)
}

func TestWriteAndEventsSurviveDeathTogether(t *testing.T) {
	large := strings.Repeat("x", 700_000) // two of them need two chunk rows
	eachDeath(t, func(r *rig, arm func(*process)) {
		r.commits(func(tx *onceward.Tx) error {
			counted.Publish(tx, output{Text: large})
			counted.Publish(tx, output{Text: large})
			_, err := increment(tx)
			return err
		})
		victim := r.start()
		arm(victim)
		victim.send("e1", keyA)
		time.Sleep(5 * time.Second)
		victim.mend()
		r.start().pass(time.Minute, 20*time.Second) // with no redelivery
		want(r, "events", distinctIDs(r.published("eventgrid")), 2*r.count("a"))
		want(r, "rows left behind", len(r.keys("!ow:c:"))+len(r.keys("w|")), 0)
	})
}

func TestSweepSurvivesItsOwnDeath(t *testing.T) {
	eachDeath(t, func(r *rig, arm func(*process)) {
		r.commits(incrementAndPublish)
		committer, sweeper := r.start(), r.start()
		committer.once(isCommit, committer.dieAfter)
		committer.send("e1", keyA)
		arm(sweeper)
		sweeper.pass(20*time.Second, 20*time.Second)
		sweeper.mend()
		r.start().pass(2*time.Minute, 20*time.Second)
		want(r, "events", distinctIDs(r.published("eventgrid")), 1)
		want(r, "wake-ups left", len(r.keys("w|")), 0)
	})
}

func TestFailingToStoreTheWakeupFailsTheWrite(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p := r.start()
		p.once(isWakeup, failBefore)
		want(r, "acknowledged", p.send("e1", keyA), false)
		want(r, "count", r.count("a"), 0)
	})
}

// A commit is delayed until the sweep has dropped its wake-up, and its process is
// gone. If it could land, nothing would ever send its event.
func TestLateCommitMeetsATombstone(t *testing.T) {
	for _, delay := range []time.Duration{time.Minute, 34 * 24 * time.Hour} {
		bubble(t, func(r *rig) {
			r.commits(incrementAndPublish)
			p, sweeper := r.start(), r.start()
			sweeper.deliver("earlier", `{"Key":"a"}`) // has the partition's expiry fall within the delay
			sweeper.pass(3*24*time.Hour, 24*time.Hour)
			var inFlight func() error
			p.once(isCommit, func(q request, do func() error) error {
				inFlight = do
				return p.dieBefore(q, do)
			})
			p.send("e1", keyA)
			sweeper.pass(20*time.Second, 20*time.Second)
			sweeper.pass(delay, delay/34)
			want(r, "wake-ups", len(r.keys("w|")), 0)
			want(r, "the late commit is refused", inFlight() != nil, true)
			want(r, "count", r.count("a"), 1)
		})
	}
}

// The rerun after a tombstone needs a key and a wake-up of its own.
func TestRerunAfterATombstoneHasItsOwnWakeup(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p, sweeper := r.start(), r.start()
		var commits int
		p.always(isCommit, func(q request, do func() error) error {
			if commits++; commits > 1 {
				return p.dieAfter(q, do)
			}
			sweeper.pass(12*time.Second, 12*time.Second)
			time.Sleep(time.Second)
			return do()
		})
		p.send("e1", keyA)
		want(r, "commits sent", commits, 2)
		sweeper.recover()
		want(r, "count", r.count("a"), 1)
		want(r, "events", len(r.published("eventgrid")), 1)
	})
}

func TestCommitThatBeatsItsTombstoneIsRelayed(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p, sweeper := r.start(), r.start()
		var inFlight func() error
		p.once(isCommit, func(q request, do func() error) error {
			inFlight = do
			return p.dieBefore(q, do)
		})
		p.send("e1", keyA)
		sweeper.once(isTombstone, func(_ request, do func() error) error {
			r.must(inFlight())
			return do()
		})
		sweeper.pass(11*time.Second, 11*time.Second)
		want(r, "count", r.count("a"), 1)
		want(r, "events", len(r.published("eventgrid")), 1)
	})
}

// The SDK's retry is refused while its first try is still in flight, and lands after the rerun has died.
func TestConflictedRunKeepsItsWakeup(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p := r.start()
		var inFlight func() error
		p.always(isCommit, func(q request, do func() error) error {
			if inFlight != nil {
				return p.dieBefore(q, do)
			}
			inFlight = do
			return &store.ConflictError{}
		})
		p.send("e1", keyA)
		r.must(inFlight())
		r.start().recover()
		want(r, "events", len(r.published("eventgrid")), 1)
	})
}

func TestDuplicateDropsOnlyItsOwnWakeup(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p, second := r.start(), r.start()
		p.once(isCommit, p.dieAfter)
		p.send("e1", keyA)
		second.deliver("e1", keyA)
		second.recover()
		want(r, "events", len(r.published("eventgrid")), 1)
		want(r, "tombstones", len(r.keys(layout.OutboxPrefix)), 0)
	})
}

func TestRefusedEventBlocksNoOtherAndIsNeverDropped(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(func(tx *onceward.Tx) error {
			for n := range int64(9) {
				counted.Publish(tx, output{N: n})
			}
			return nil
		})
		p := r.start()
		p.always(func(q request) bool {
			return slices.ContainsFunc(q.events, func(ev event.Event) bool { return string(ev.Data) == `{"N":4}` })
		}, func(request, func() error) error { return event.ErrRefused })
		p.deliver("e1", keyA)
		want(r, "events at once", len(r.published("eventgrid")), 8)
		p.recover()
		want(r, "events, none sent again", len(r.published("eventgrid")), 8)

		status, err := p.in.Engine.Sweeper.Status(r.Context(), 0)
		r.must(err)
		want(r, "backlog", status.Outbox, 1)
		want(r, "its cause is shown", strings.Contains(status.OutboxError, "refused"), true)
		want(r, "problems", len(status.Problems()), 1)

		p.mend()
		p.recover()
		want(r, "events", len(r.published("eventgrid")), 9)
		want(r, "rows left", len(r.keys("!ow:o:"))+len(r.keys("w|")), 0)
	})
}

func TestHungMirrorDelaysNoOtherAndCatchesUp(t *testing.T) {
	bubble(t, func(r *rig) {
		r.mirror = true
		r.commits(incrementAndPublish)
		p := r.start()
		p.always(func(q request) bool { return q.backbone == "mirror" }, func(request, func() error) error {
			time.Sleep(10 * time.Second)
			return context.DeadlineExceeded
		})
		var waited time.Duration
		for i := range 30 {
			start := time.Now()
			p.deliver(strconv.Itoa(i), keyA)
			waited += time.Since(start)
			time.Sleep(time.Second)
			want(r, "events on the healthy backbone", len(r.published("eventgrid")), i+1)
		}
		want(r, "replies stop waiting once it is known to be down", waited <= 10*time.Second, true)
		p.recover()
		p.mend()
		p.recover()
		want(r, "events on the mirror", len(r.published("mirror")), 30)
		want(r, "events on the healthy backbone", len(r.published("eventgrid")), 30)
	})
}

func TestEventsArriveIntactThroughTheSweep(t *testing.T) {
	for _, text := range []string{strings.Repeat("x", 32_768), strings.Repeat("x", 32_769), strings.Repeat("x", 64_000), strings.Repeat("😀", 225_000)} {
		bubble(t, func(r *rig) {
			r.commits(func(tx *onceward.Tx) error {
				counted.Publish(tx, output{N: 1<<53 + 1, Text: text}, onceward.Subject("s/1"), onceward.DataVersion("2"))
				return nil
			})
			p := r.start()
			p.once(isPublish, loseReply)
			const trace = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
			p.post("Handle", "event", strings.Replace(rawEvent("e1", keyA), "{", `{"traceparent":"`+trace+`",`, 1))
			p.pass(time.Minute, 20*time.Second)
			events := r.published("eventgrid")
			want(r, "events", len(events), 2)
			want(r, "ids", distinctIDs(events), 1)
			again := events[1]
			want(r, "data is intact", string(again.Data) == `{"N":9007199254740993,"Text":"`+text+`"}`, true)
			want(r, "attributes", again.Subject+" "+again.DataVersion+" "+again.Trace.Parent, "s/1 2 "+trace)
		})
	}
}

func TestEntryTooOldToTrustIsQuarantined(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p, later := r.start(), r.start()
		p.once(isCommit, p.dieAfter)
		p.send("e1", keyA)
		time.Sleep(34 * 24 * time.Hour)
		later.recover()
		want(r, "events", len(r.published("eventgrid")), 0)

		job := later.onlyJob(layout.Quarantined)
		_, err := later.in.Engine.Tasks.Retry(r.Context(), job, task.RetryOptions{})
		want(r, "without force", err, task.ErrTooOld)
		_, err = later.in.Engine.Tasks.Retry(r.Context(), job, task.RetryOptions{Force: true})
		r.must(err)
		later.recover()
		want(r, "event id", r.published("eventgrid")[0].ID, job.EventID)
	})
}

func TestConcurrentCommitsShareRequests(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(func(tx *onceward.Tx) error {
			tx.Put("counter", counter{N: 1})
			counted.Publish(tx, output{})
			return nil
		})
		p := r.start()
		p.deliver("warm", keyA)
		p.always(func(request) bool { return true }, func(_ request, do func() error) error {
			time.Sleep(10 * time.Millisecond)
			return do()
		})
		start := time.Now()
		p.deliver("alone", `{"Key":"alone"}`)
		want(r, "round trips in sequence", time.Since(start)/(10*time.Millisecond), 3)

		const writers, each = 64, 10
		before := p.requests.Load()
		var wg sync.WaitGroup
		for w := range writers {
			wg.Go(func() {
				for i := range each {
					id := fmt.Sprint(w, "-", i)
					p.deliver(id, `{"Key":"`+id+`"}`)
				}
			})
		}
		wg.Wait()
		time.Sleep(5 * time.Second)
		perEvent := float64(p.requests.Load()-before) / (writers * each)
		want(r, fmt.Sprintf("%.2f requests per event are at most 2.5", perEvent), perEvent <= 2.5, true)
	})
}

func TestReceiptsAndTombstonesExpire(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p := r.start()
		for i := range 150 {
			p.deliver(strconv.Itoa(i), keyA)
		}
		p.once(isCommit, failBefore)
		p.send("tombstoned", keyA)
		p.pass(10*24*time.Hour, 24*time.Hour)
		p.deliver("later", keyA)
		p.pass(25*24*time.Hour-time.Hour, time.Hour)
		want(r, "rows within 35 days", len(r.keys("!ow:")), 152)
		p.pass(3*24*time.Hour, time.Hour)
		want(r, "rows after", len(r.keys("!ow:")), 1)
		p.pass(10*24*time.Hour, 24*time.Hour)
		want(r, "rows in the end", len(r.keys("!ow:")), 0)
		want(r, "count", r.count("a"), 151)
	})
}

func TestNewerFormatIsLeftAlone(t *testing.T) {
	bubble(t, func(r *rig) {
		_, err := r.store.Apply(r.Context(), store.Partition{Table: "onceward", Key: "outbox-0"},
			[]store.Op{{Action: store.Insert, Key: "w|19990101T000000.000|x", Columns: store.Columns{"format": store.Int32(2)}}})
		r.must(err)
		r.start().sweep()
		want(r, "wake-ups", len(r.keys("w|")), 1)
		want(r, "logged", r.logged("is in format 2"), 1)
	})
}

func TestNativeBackboneHandlesOrStoresEachEvent(t *testing.T) {
	eachDeath(t, func(r *rig, arm func(*process)) {
		r.native = true
		r.commits(incrementAndPublish)
		for _, name := range []string{"Steady", "Flaky"} {
			var failed atomic.Bool
			runtime.OnEvent(r.app, name, counted, receipt, func(ctx context.Context, _ onceward.Event[output]) error {
				if name == "Flaky" && failed.CompareAndSwap(false, true) {
					return errInjected
				}
				_, err := onceward.Commit(ctx, counters.Partition(name), "add", func(tx *onceward.Tx) error {
					_, err := increment(tx)
					return err
				})
				return err
			})
		}
		victim := r.start()
		arm(victim)
		victim.send("e1", keyA)
		time.Sleep(5 * time.Second)
		victim.mend()
		r.start().pass(3*time.Minute, 20*time.Second)
		want(r, "the steady subscriber's count", r.count("Steady"), r.count("a"))
		want(r, "the flaky subscriber's count", r.count("Flaky"), r.count("a"))
	})
}
