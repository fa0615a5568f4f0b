package limit

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

const (
	// maxRateSlots bounds the rows of a rate. A higher one uses each several times in its period.
	maxRateSlots = 100
	// maxRateMargin is the most that is added to a rate's period, for clocks that differ a little.
	maxRateMargin = 100 * time.Millisecond
	// startWithin is how soon a handler must start once a rate's slot has been taken for it.
	// That leaves time to choose a task and to claim it, however slow the store is.
	startWithin = stint + pace.RequestTimeout + time.Second
)

// pool is the slots of a line's concurrency, or those of its rate.
type pool struct {
	// prefix starts the keys of the pool's slots.
	prefix string
	size   int
	// term is how long a slot is held at first.
	term time.Duration
	// period is how long a rate's slot is held once its handler has started.
	period time.Duration
}

func (p pool) isRate() bool { return p.period > 0 }

// poolsOf returns a pool for each of a function's limits, in the line whose keys begin with the prefix.
func poolsOf(fn *work.Function, prefix string, clock pace.Clock) []pool {
	var pools []pool
	if fn.Limit.Concurrency > 0 {
		term := clock.Scaled(stint + fn.Timeout() + task.LeaseMargin)
		pools = append(pools, pool{prefix: prefix + layout.RunningMark, size: fn.Limit.Concurrency, term: term})
	}
	if fn.Limit.Rate > 0 {
		span := time.Duration(fn.Limit.RateSeconds * float64(time.Second))
		span += min(span/50, maxRateMargin)
		uses := (fn.Limit.Rate + maxRateSlots - 1) / maxRateSlots
		period := span / time.Duration(uses)
		pools = append(pools, pool{prefix: prefix + layout.StartedMark, size: fn.Limit.Rate / uses, term: startWithin + period, period: period})
	}
	return pools
}

// held returns the deadlines of the pool's slots that are held, the soonest first.
// It includes any that an earlier, higher limit gave out.
func (p pool) held(v view, now time.Time) []time.Time {
	var deadlines []time.Time
	for key, s := range v.slots {
		if strings.HasPrefix(key, p.prefix) && s.isHeld(now) {
			deadlines = append(deadlines, s.deadline)
		}
	}
	slices.SortFunc(deadlines, time.Time.Compare)
	return deadlines
}

// vacancy is a slot that was free when it was read.
type vacancy struct {
	pool    pool
	key     string
	version store.Version // It is empty if the slot has no row.
}

// free returns up to so many sets of free slots, each with one from every pool.
func (l *Line) free(v view, most int) [][]vacancy {
	now := time.Now()
	for _, p := range l.pools {
		room := max(p.size-len(p.held(v, now)), 0)
		most = min(most, room)
	}
	sets := make([][]vacancy, most)
	for _, p := range l.pools {
		found := 0
		for n := 0; found < most; n++ {
			key := fmt.Sprintf("%s%04d", p.prefix, n)
			if !v.slots[key].isHeld(now) {
				sets[found] = append(sets[found], vacancy{pool: p, key: key, version: v.slots[key].version})
				found++
			}
		}
	}
	return sets
}

// freeAt returns when every pool will have a free slot, even if no owner gives one back.
func (l *Line) freeAt(v view) time.Time {
	now := time.Now()
	at := now
	for _, p := range l.pools {
		held := p.held(v, now)
		if len(held) < p.size {
			continue
		}
		// A wake-up's key has only milliseconds, and it must not come early.
		freed := held[len(held)-p.size].Truncate(time.Millisecond).Add(time.Millisecond)
		if freed.After(at) {
			at = freed
		}
	}
	return at
}
