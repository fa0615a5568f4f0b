package engine_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/layout"
)

// nth matches the nth of a process's requests that counts.
func nth(n int64, counts func(request) bool) func(request) bool {
	var seen atomic.Int64
	return func(q request) bool { return counts(q) && seen.Add(1) == n }
}

// hasEffect matches all but reads. To lose the reply to a read is the same as not to make it.
func hasEffect(q request) bool { return len(q.ops) > 0 || isPublish(q) }

var laterShards = layout.Table(settings.DefaultTable).Shards(layout.Lanes...)[1:]

// isDistinct matches all but the reads with which a sweep asks whether each shard is quiet.
// It makes those at once and in no order, so the first shard's stands for them all.
func isDistinct(q request) bool {
	return hasEffect(q) || q.read != "" || !slices.Contains(laterShards, q.partition)
}

// strike is a fault, and the requests at which it is worth trying.
type strike struct {
	name  string
	at    func(request) bool
	fault func(*process) fault
}

var (
	deaths = []strike{
		{"death before", isDistinct, func(p *process) fault { return p.dieBefore }},
		{"death after", hasEffect, func(p *process) fault { return p.dieAfter }},
	}
	failures = []strike{
		{"failure before", isDistinct, func(*process) fault { return failBefore }},
		{"lost reply to", hasEffect, func(*process) fault { return loseReply }},
	}
)

// eachDeath runs a scenario with its process killed before and after each of its
// requests in turn. The scenario calls arm on the process to kill.
func eachDeath(t *testing.T, scenario func(r *rig, arm func(*process))) {
	t.Helper()
	eachStrike(t, deaths, scenario)
}

// eachStrike runs a scenario once for each strike at each request of the process that it arms.
func eachStrike(t *testing.T, strikes []strike, scenario func(r *rig, arm func(*process))) {
	t.Helper()
	for _, s := range strikes {
		for n, struck := int64(1), true; struck && !t.Failed(); n++ {
			var landed atomic.Bool
			arm := func(p *process) {
				p.always(nth(n, s.at), func(q request, do func() error) error {
					landed.Store(true)
					return s.fault(p)(q, do)
				})
			}
			t.Run(fmt.Sprint(s.name, " request ", n), func(t *testing.T) {
				bubble(t, func(r *rig) { scenario(r, arm) })
			})
			struck = landed.Load()
		}
	}
}
