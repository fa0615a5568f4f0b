package sweep

import (
	"context"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// near is how far ahead alarms are set. A later sweep sees the rest in time,
// even if its timer is a little late.
const near = manifest.SweepInterval + 5*time.Second

func (s *Sweeper) setsAlarms() bool { return s.on.Serves && !s.background.IsClosing() }

// Soon is told of each wake-up that this process has stored. It starts a task that
// is due, and sets an alarm for anything else that is near.
func (s *Sweeper) Soon(ctx context.Context, w layout.Wakeup) {
	wait := time.Until(w.Due)
	if !s.setsAlarms() || wait > near {
		return
	}
	if wait <= 0 && w.TaskID != "" {
		call := s.newCall()
		warnOfFailures(call, 1, s.offer(ctx, call, w))
		return
	}
	isNew := s.agenda.setAlarm(w, time.Time{})
	if isNew && w.TaskID != "" && w.Error == "" {
		s.handOver(ctx, w)
	}
}

// ring answers an alarm. It handles the wake-ups of a shard that have come due since the first.
func (s *Sweeper) ring(first layout.Wakeup, horizon time.Time) {
	ctx, cancel := context.WithTimeout(context.Background(), work.DefaultTimeout)
	defer cancel()
	p := &pass{sweeper: s, call: s.newCall(), start: time.Now(), horizon: horizon}
	p.shard(ctx, s.db.Table.Home(first), first.Due, true)
	err := p.report()
	if err != nil {
		p.call.Logger(manifest.SweepFunction, "").Warn("due work is left to the next sweep", zap.Error(err))
	}
}
