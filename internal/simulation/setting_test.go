package simulation

import (
	"fmt"
	"time"
)

// hosting is how the instances of an app are run.
type hosting string

const (
	dedicated   hosting = "a dedicated plan with Event Grid"
	consumption hosting = "a consumption plan with Event Grid" // a process stands still while no invocation is open
	native      hosting = "the native backbone"
	workers     hosting = "workers beside one hosted instance"
)

// setting is what a seed decides before anything runs.
type setting struct {
	seed      uint64
	hosting   hosting
	sql       bool // the store is SQLite, and not the model of Tables
	instances int
	latency   time.Duration // of a round trip
	skew      time.Duration // the most by which a clock is wrong
	odds      odds
	mishaps   int // how many faults come at a set time
	features  []func(*world) feature
}

// odds are the chances of each fault.
type odds struct {
	lost, unanswered, repeated, late, slow float64 // for a request to the store
	death, freeze, hangUp                  float64 // of the process that has just sent one
	duplicate, delay, refusal, deadLetter  float64 // for an event on the topic
}

// settingOf gives each seed only some of the features and some of the faults. A fault that is
// common in one seed and absent from the next finds more than a little of everything does.
func settingOf(seed uint64) setting {
	d := (&luck{seed: seed}).roll("setting")
	s := setting{
		seed:      seed,
		hosting:   pick(d, dedicated, dedicated, consumption, native),
		sql:       seed%20 == 0,
		instances: pick(d, 1, 2, 3, 3),
		latency:   pick(d, 2*time.Millisecond, 10*time.Millisecond, 40*time.Millisecond),
	}
	if seed%40 == 0 {
		s.hosting = workers
		s.instances = 3
	}
	if d.chance(0.92) {
		s.odds = oddsOf(d)
		s.mishaps = d.IntN(6)
		s.skew = pick(d, 0, 0, 0, 0, 0, 50*time.Millisecond, slightSkew, time.Minute)
	}
	for _, i := range d.Perm(len(features))[:1+d.IntN(3)] {
		s.features = append(s.features, features[i])
	}
	for _, newFeature := range upkeep {
		if d.chance(0.15) {
			s.features = append(s.features, newFeature)
		}
	}
	if s.sql {
		s.features = append(s.features, newEntries)
	}
	return s
}

func oddsOf(d dice) odds {
	upTo := func(most float64) float64 { return pick(d, 0, 0, most/5, most) }
	return odds{
		lost: upTo(0.15), unanswered: upTo(0.15), repeated: upTo(0.1), late: upTo(0.15), slow: upTo(0.05),
		death: upTo(0.02), freeze: upTo(0.01), hangUp: upTo(0.03),
		duplicate: upTo(0.5), delay: upTo(0.5), refusal: upTo(0.2), deadLetter: upTo(1),
	}
}

// faultless reports whether nothing at all goes wrong, so that work must start on time.
func (w *world) faultless() bool {
	return w.odds == odds{} && w.mishaps == 0 && w.skew == 0 && w.forecast().placed == nil
}

func (s setting) String() string {
	store := "the model of Tables"
	if s.sql {
		store = "SQLite"
	}
	return fmt.Sprintf("seed %d: %d instances, %s, %s at %s, clocks within %s, odds %+v", s.seed, s.instances, s.hosting, store, s.latency, s.skew, s.odds)
}
