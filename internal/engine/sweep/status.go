package sweep

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine/hold"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

const (
	// Patience is how late the outbox, a job or the sweep may be before it needs a person.
	Patience = 5 * time.Minute
	// statusPage is how many rows of a shard the sweep counts, so that its cost is fixed.
	statusPage = 1000
)

// Status is what a person on call needs to know.
type Status struct {
	// Outbox counts the commits that are not yet fully relayed.
	Outbox int
	// OutboxOldest is the time of the oldest of those. It is zero if there are none.
	OutboxOldest time.Time
	// OutboxError is the last failure of the oldest that has one.
	OutboxError string
	// Overdue counts the tasks that have not started within Patience of their time, or still run that long after their deadline.
	Overdue     int
	Stranded    int
	Quarantined int
	Paused      []string
	// Held says why each function that looks renamed may not run.
	Held map[string]string
	// Holds counts the keys whose messages wait behind one that is stored.
	Holds int
	// HeldKeys lists the first few of those, by age.
	HeldKeys []HeldKey
	// LastSweep is zero if there has been no sweep.
	LastSweep time.Time
	Abandoned Abandoned

	// waiting counts the jobs that are due, and the stored events that run within minutes.
	waiting int
	// astray holds the entries of workflows that are held because their code has changed.
	astray []store.Row
	// picked holds one entry of each shard of the attention list, chosen at random.
	picked []store.Row
}

// OutboxAge is how long the oldest entry has waited.
func (st Status) OutboxAge() time.Duration {
	if st.OutboxOldest.IsZero() {
		return 0
	}
	return time.Since(st.OutboxOldest)
}

// Problems says what needs a person, if anything.
func (st Status) Problems() (problems []string) {
	add := func(when bool, format string, args ...any) {
		if when {
			problems = append(problems, fmt.Sprintf(format, args...))
		}
	}
	add(st.Stranded > 0, "%d stranded", st.Stranded)
	add(st.Quarantined > 0, "%d quarantined", st.Quarantined)
	add(st.Overdue > 0, "%d overdue", st.Overdue)
	add(st.Abandoned.Lasting || st.Abandoned.Full, "%d abandoned (%s)", st.Abandoned.Count(), st.Abandoned)
	add(st.Abandoned.Full, "an instance was full of abandoned handlers")
	add(st.OutboxAge() > Patience, "the outbox is %s behind", st.OutboxAge().Round(time.Second))
	add(!st.LastSweep.IsZero() && time.Since(st.LastSweep) > Patience, "no sweep for %s", time.Since(st.LastSweep).Round(time.Second))
	for _, name := range slices.Sorted(maps.Keys(st.Held)) {
		add(true, "%s is %v: %s", name, roster.ErrHeld, st.Held[name])
	}
	return problems
}

// Status counts the backlogs. With a limit, it counts that many rows of each
// shard at most, and a count that reaches the limit may fall short.
func (s *Sweeper) Status(ctx context.Context, limit int) (st Status, err error) {
	st, err = s.count(ctx, limit, s.db.Table.Shards)
	if err != nil {
		return st, err
	}
	err = countHolds(ctx, hold.In(s.db), limit, &st)
	if err != nil {
		return st, err
	}
	row, err := s.db.Get(ctx, s.db.Table.Control(), layout.HeartbeatKey)
	if errors.Is(err, store.ErrNotFound) {
		return st, nil
	} else if err != nil {
		return st, err
	}
	beat, _ := layout.Decode[layout.Heartbeat](row) // A heartbeat of another format counts as none.
	st.LastSweep = beat.At
	return st, nil
}

// count is Status without the held keys and the time of the last sweep, for some of each lane's shards.
func (s *Sweeper) count(ctx context.Context, limit int, shards func(...layout.Lane) []store.Partition) (st Status, err error) {
	var failingSince time.Time
	for entry, err := range s.outbox.Pending(ctx, shards(layout.OutboxLane), limit) {
		if err != nil {
			return st, err
		}
		st.Outbox++
		if st.Outbox == 1 || entry.Since.Before(st.OutboxOldest) {
			st.OutboxOldest = entry.Since
		}
		if entry.Error != "" && (st.OutboxError == "" || entry.Since.Before(failingSince)) {
			st.OutboxError = entry.Error
			failingSince = entry.Since
		}
	}
	err = s.countAttention(ctx, shards(layout.TaskLanes...), limit, &st)
	if err != nil {
		return st, err
	}
	err = s.countWaiting(ctx, shards(layout.TaskLanes...), limit, &st)
	if err != nil {
		return st, err
	}
	for row, err := range s.db.Range(ctx, s.db.Table.Control(), store.Range{From: layout.AbandonedPrefix, To: layout.PausePrefix + layout.KeyCeiling}) {
		if err != nil {
			return st, err
		}
		function, paused := strings.CutPrefix(row.Key, layout.PausePrefix)
		if paused {
			st.Paused = append(st.Paused, function)
		} else if strings.HasPrefix(row.Key, layout.AbandonedPrefix) {
			st.Abandoned.add(row)
		}
	}
	st.Held, err = s.roster.Held(ctx)
	return st, err
}

// countAttention reads little of each entry, and the shards side by side.
func (s *Sweeper) countAttention(ctx context.Context, shards []store.Partition, limit int, st *Status) error {
	var (
		stranded, quarantined atomic.Int64
		reads                 errgroup.Group
	)
	astray := make([][]store.Row, len(shards))
	picked := make([][]store.Row, len(shards))
	entries := layout.WithPrefix(layout.AttentionPrefix, limit)
	for i, shard := range shards {
		reads.Go(func() error {
			seen := 0
			for row, err := range s.db.Range(ctx, shard, entries) {
				if err != nil {
					return err
				}
				seen++
				if rand.N(seen) == 0 { // This gives every entry the same chance.
					picked[i] = []store.Row{row}
				}
				if layout.StateOf(row.Columns) == layout.Stranded {
					stranded.Add(1)
					continue
				}
				quarantined.Add(1)
				if layout.IsAstray(row.Columns) {
					astray[i] = append(astray[i], row)
				}
			}
			return nil
		})
	}
	err := reads.Wait()
	st.Stranded = int(stranded.Load())
	st.Quarantined = int(quarantined.Load())
	st.astray = slices.Concat(astray...)
	st.picked = slices.Concat(picked...)
	return err
}

// statusHorizon is a little ahead, where the watchdog of a job whose job-due
// events are not arriving keeps being moved.
func statusHorizon() time.Time { return time.Now().Add(pace.RetryWaits[lastRecheck-1] * 11 / 10) }

func (s *Sweeper) countWaiting(ctx context.Context, shards []store.Partition, limit int, st *Status) error {
	for w, err := range s.wakeups.In(ctx, shards, statusHorizon(), limit) {
		if err != nil {
			return err
		}
		if !w.Since.IsZero() && (w.Lane == layout.ReplayLane.Name || w.Since.Before(time.Now())) {
			st.waiting++
		}
		if !w.Parked && !w.Since.IsZero() && time.Since(w.Since) > Patience {
			st.Overdue++
		}
	}
	return nil
}

// logStatus writes the line that alerts watch. Rejections are acknowledged, so
// Azure's own metrics never show them.
func (s *Sweeper) logStatus(ctx context.Context, log *zap.Logger, isQuiet func(store.Partition) bool) error {
	st, err := s.count(ctx, statusPage, func(of ...layout.Lane) []store.Partition {
		return slices.DeleteFunc(s.db.Table.Shards(of...), isQuiet)
	})
	if err != nil {
		return fmt.Errorf("read the status: %w", err)
	}
	age := st.OutboxAge().Seconds()
	s.observer.Record(ctx, work.Measurement{Metric: work.MetricOutboxAge, Value: age})
	log.Info(work.LogStatus,
		zap.Bool("needsPerson", len(st.Problems()) > 0), zap.Int("outbox", st.Outbox), zap.Int("outboxAgeSeconds", int(age)),
		zap.Int("overdue", st.Overdue), zap.Int("stranded", st.Stranded), zap.Int("quarantined", st.Quarantined), zap.Strings("paused", st.Paused),
		zap.Int("abandoned", st.Abandoned.Count()))
	s.dropObsolete(ctx, st.Abandoned)
	s.spotCheck(ctx, st.picked)
	return errors.Join(s.keepSample(ctx, st), s.releaseAstray(ctx, st.astray))
}
