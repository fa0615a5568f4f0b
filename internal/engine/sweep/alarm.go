package sweep

import (
	"context"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

const (
	// near is how far ahead alarms are set. A later sweep sees the rest in time,
	// even if its timer is a little late.
	near = manifest.SweepInterval + 5*time.Second
	// alarmStep lets wake-ups that come due close together share a read.
	alarmStep = 100 * time.Millisecond
)

// alarm is this process's reminder to read the wake-ups that one step of time has
// made due in a shard. Losing it only leaves them to the next sweep.
type alarm struct {
	lane  string
	shard int
	at    int64 // Unix nanoseconds
}

// alarms is the alarms that are set. There are at most near/alarmStep for a shard.
type alarms struct {
	phase time.Duration // random, so that instances rarely go for one wake-up together

	mu      sync.Mutex
	horizon map[alarm]time.Time // until when each sets another for the shard's next wake-up
}

func (s *Sweeper) setsAlarms() bool { return s.on.Serves && !s.background.IsClosing() }

// Soon is told of each wake-up that this process has stored. It starts a task that
// is due, and sets an alarm for anything else that is near.
func (s *Sweeper) Soon(ctx context.Context, w layout.Wakeup) {
	wait := time.Until(w.Due)
	switch {
	case !s.setsAlarms() || wait > near:
	case wait <= 0 && w.TaskID != "":
		call := s.newCall()
		warnOfFailures(call, 1, s.offer(ctx, call, w))
	case s.setAlarm(w, time.Time{}) && w.TaskID != "" && w.Error == "":
		s.handOver(ctx, w)
	}
}

// setAlarm sets the alarm for a wake-up, and reports whether it is a new one.
func (s *Sweeper) setAlarm(w layout.Wakeup, horizon time.Time) bool {
	at := w.Due.Add(-s.alarms.phase).Truncate(alarmStep).Add(s.alarms.phase + alarmStep)
	a := alarm{w.Lane, w.Shard, at.UnixNano()}
	s.alarms.mu.Lock()
	defer s.alarms.mu.Unlock()
	earlier, set := s.alarms.horizon[a]
	if !set || horizon.After(earlier) {
		s.alarms.horizon[a] = horizon
	}
	if !set {
		time.AfterFunc(time.Until(at), func() {
			if s.setsAlarms() {
				s.goBusy(func() { s.ring(a) })
			}
		})
	}
	return !set
}

func (s *Sweeper) ring(a alarm) {
	s.alarms.mu.Lock()
	horizon := s.alarms.horizon[a]
	delete(s.alarms.horizon, a)
	s.alarms.mu.Unlock()

	ctx, cancel := context.WithTimeout(context.Background(), work.DefaultTimeout)
	defer cancel()
	p := &pass{sweeper: s, call: s.newCall(), start: time.Now(), horizon: horizon}
	p.shard(ctx, s.db.Table.Home(a.first()), a.first().Due, true)
	err := p.report()
	if err != nil {
		p.call.Logger(manifest.SweepFunction, "").Warn("due work is left to the next sweep", zap.Error(err))
	}
}

// first returns the earliest wake-up that the alarm could be for.
func (a alarm) first() layout.Wakeup {
	return layout.Wakeup{Lane: a.lane, Shard: a.shard, Due: time.Unix(0, a.at).Add(-alarmStep)}
}

// before returns the first alarm of each shard that has one before a time.
func (as *alarms) before(t time.Time) map[alarm]alarm {
	as.mu.Lock()
	defer as.mu.Unlock()
	first := map[alarm]alarm{}
	for a := range as.horizon {
		shard := alarm{lane: a.lane, shard: a.shard}
		if other, found := first[shard]; a.at < t.UnixNano() && (!found || a.at < other.at) {
			first[shard] = a
		}
	}
	return first
}

func warnOfFailures(call work.Call, count int, first error) {
	if first != nil {
		call.Logger(manifest.SweepFunction, "").Warn("some due work failed, and will be tried again", zap.Int("count", count), zap.Error(first))
	}
}
