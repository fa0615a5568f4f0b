package flowtest_test

import (
	"testing"
	"time"
)

func TestSlowJobsTakeNoOtherFunctionsCapacity(t *testing.T) {
	onFakeClock(t, func(f *fleet) {
		f.native = true
		slow, healthy := f.job("Slow", 25*time.Second), f.job("Healthy", 0)
		f.start(1)
		f.next().order(order{Type: "Slow", Count: 500, Due: time.Now()})
		for i := range 150 {
			f.next().order(order{Type: "Healthy", Due: time.Now().Add(time.Duration(i%2) * 70 * time.Second)})
			time.Sleep(500 * time.Millisecond)
		}
		f.await(healthy, 150, 71*time.Second)
		atMost(f, "the latest healthy job", healthy.lateness(), 250*time.Millisecond)
		f.await(slow, 500, 2*time.Minute)
		atMost(f, "slow jobs at once", slow.peak.Load(), 64)
	})
}

func TestSlowSubscriberHoldsUpNothingElse(t *testing.T) {
	onFakeClock(t, func(f *fleet) {
		f.native = true
		slow, healthy := f.subscriber("Slow", "made", 20*time.Second), f.subscriber("Healthy", "made", 0)
		f.start(1)
		var reply highWater
		for range 400 {
			began := time.Now()
			f.next().order(order{Type: "made"})
			reply.note(int64(time.Since(began)))
			time.Sleep(120 * time.Millisecond)
		}
		f.await(healthy, 400, time.Second)
		tick := time.Now().Truncate(time.Minute).Add(time.Minute)
		time.Sleep(time.Until(tick) + 3*time.Second)
		atMost(f, "the slowest reply", time.Duration(reply.Load()), 100*time.Millisecond)
		atMost(f, "the latest healthy event", healthy.lateness(), 100*time.Millisecond)
		atMost(f, "the time since the sweep", time.Since(f.status().LastSweep), 4*time.Second)
		f.await(slow, 400, 2*time.Minute)
	})
}

func TestBacklogIsPaced(t *testing.T) {
	t.Parallel()
	for instances, backlog := range map[int]int{1: 20_000, 3: 3_000} {
		onFakeClock(t, func(f *fleet) {
			late, healthy, live := f.job("Late", 2*time.Second), f.job("Healthy", 0), f.subscriber("Live", "made", 0)
			f.start(instances)
			due := time.Now().Add(110 * time.Second)
			for range backlog / 1000 {
				f.next().order(order{Type: "Late", Count: 1000, Due: due})
			}
			time.Sleep(time.Until(due))
			sent := 0
			for ; late.ended.Load() < int64(backlog) && time.Since(due) < 5*time.Minute; sent++ {
				f.next().order(order{Type: "made"})
				f.next().order(order{Type: "Healthy", Due: time.Now()})
				time.Sleep(time.Second)
			}
			ideal := time.Duration(backlog) * 2 * time.Second / 512
			atMost(f, "the backlog's time", time.Since(due), ideal*5/4+2*time.Second)
			f.await(live, sent, 0)
			f.await(healthy, sent, 0)
			atMost(f, "refused requests", f.refused.Load(), 0)
			atMost(f, "requests at once", f.instances[0].peak.Load(), 1100)
			atMost(f, "the latest job of another function", healthy.lateness(), 250*time.Millisecond)
			atMost(f, "runs", late.ended.Load(), int64(backlog))
		})
	}
}
