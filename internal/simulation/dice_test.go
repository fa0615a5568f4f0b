package simulation

import (
	"hash/fnv"
	"math/rand/v2"
	"sync"
	"time"
)

// luck is where all of a seed's chance comes from.
type luck struct {
	seed  uint64
	rolls tally
}

// roll returns the dice for the next decision about a topic. They depend only on the seed, the
// topic and how often it has come up. So the third write to a partition meets the same fate on
// every run, even if the engine's own jitter has changed the order of everything else.
func (l *luck) roll(topic string) dice {
	name := fnv.New64a()
	name.Write([]byte(topic))
	const scatter = 0x9e3779b97f4a7c15 // keeps neighbouring seeds and counts far apart
	nth := uint64(l.rolls.add(topic))
	return dice{rand.New(rand.NewPCG(name.Sum64()^l.seed*scatter, (nth+l.seed<<20)*scatter))}
}

// dice are for one goroutine.
type dice struct{ *rand.Rand }

func (d dice) chance(p float64) bool { return d.Float64() < p }

func (d dice) between(least, most time.Duration) time.Duration {
	return least + time.Duration(d.Int64N(int64(most-least)+1))
}

// upTo returns a wait below one of the bounds, so that short waits are as common as long ones.
func (d dice) upTo(bounds ...time.Duration) time.Duration { return d.between(0, pick(d, bounds...)) }

func pick[T any](d dice, from ...T) T { return from[d.IntN(len(from))] }

// tally counts by name. It is safe for concurrent use.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

// add counts one more, and returns the new count.
func (t *tally) add(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int{}
	}
	t.counts[name]++
	return t.counts[name]
}

func (t *tally) of(name string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.counts[name]
}
