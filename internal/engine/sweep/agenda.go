package sweep

import (
	"math/rand/v2"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
)

// alarmStep lets wake-ups that come due close together share a read.
const alarmStep = 100 * time.Millisecond

// agenda is what this process has yet to do outside any invocation: the alarms that it has set, and
// the work that they have started. It does no I/O, and losing it only leaves that work to the next sweep.
type agenda struct {
	background *pace.Background
	phase      time.Duration // It is random, so that instances rarely go for one wake-up together.
	ring       func(first layout.Wakeup, horizon time.Time)

	mu      sync.Mutex
	alarms  map[alarm]time.Time // Each has its horizon, until which it sets another for the shard's next wake-up.
	running int
}

// alarm is a reminder to read the wake-ups that one step of time has made due in a shard.
type alarm struct {
	shard shardID
	at    int64 // It is in Unix nanoseconds.
}

type shardID struct {
	lane   string
	number int
}

// first returns the earliest wake-up that the alarm could be for.
func (a alarm) first() layout.Wakeup {
	return layout.Wakeup{Lane: a.shard.lane, Shard: a.shard.number, Due: time.Unix(0, a.at).Add(-alarmStep)}
}

// newAgenda returns an empty agenda. At each alarm's time it calls ring with the earliest wake-up that the alarm could be for.
func newAgenda(background *pace.Background, ring func(first layout.Wakeup, horizon time.Time)) *agenda {
	return &agenda{background: background, phase: rand.N(alarmStep), ring: ring, alarms: map[alarm]time.Time{}}
}

// setAlarm sets the alarm for a wake-up, and reports whether it is a new one.
func (ag *agenda) setAlarm(w layout.Wakeup, horizon time.Time) bool {
	at := w.Due.Add(-ag.phase).Truncate(alarmStep).Add(ag.phase + alarmStep)
	a := alarm{shard: shardID{w.Lane, w.Shard}, at: at.UnixNano()}
	ag.mu.Lock()
	defer ag.mu.Unlock()
	earlier, set := ag.alarms[a]
	if !set || horizon.After(earlier) {
		ag.alarms[a] = horizon
	}
	if !set {
		ag.background.After(time.Until(at), func() { ag.goOff(a) })
	}
	return !set
}

// goOff turns an alarm into work that is running. The agenda never looks clear in between.
func (ag *agenda) goOff(a alarm) {
	ag.addRunning(1)
	defer ag.addRunning(-1)
	ag.mu.Lock()
	horizon := ag.alarms[a]
	delete(ag.alarms, a)
	ag.mu.Unlock()
	ag.ring(a.first(), horizon)
}

// run does work in the background.
func (ag *agenda) run(work func()) {
	ag.addRunning(1)
	ag.background.Go(func() {
		defer ag.addRunning(-1)
		work()
	})
}

func (ag *agenda) addRunning(n int) {
	ag.mu.Lock()
	defer ag.mu.Unlock()
	ag.running += n
}

// isClearUntil reports whether nothing is running, and no alarm comes before a time.
func (ag *agenda) isClearUntil(t time.Time) bool {
	ag.mu.Lock()
	defer ag.mu.Unlock()
	for a := range ag.alarms {
		if a.at < t.UnixNano() {
			return false
		}
	}
	return ag.running == 0
}

// firstBefore returns the first alarm of each shard that has one before a time.
func (ag *agenda) firstBefore(t time.Time) map[shardID]alarm {
	ag.mu.Lock()
	defer ag.mu.Unlock()
	first := map[shardID]alarm{}
	for a := range ag.alarms {
		other, found := first[a.shard]
		if a.at < t.UnixNano() && (!found || a.at < other.at) {
			first[a.shard] = a
		}
	}
	return first
}
