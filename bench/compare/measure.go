package main

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/tools/local/harness"
)

const (
	minRounds = 5
	// patience bounds one run, so that a lost event fails it instead of hanging it.
	patience = 2 * time.Minute
)

// A comparison is one piece of work, those who do it, and how Onceward should fare.
type comparison struct {
	name, title string
	// full and quick size one run, in whatever the comparison counts.
	full, quick int
	// prepare returns the contenders, Onceward first. What they share is released through s.
	prepare func(ctx context.Context, s *stage) ([]contender, error)
	targets []target
}

// A contender does the work once, checks that it was all done, and says how that went.
type contender struct {
	name  string
	aside bool // shown, but no target is judged against it
	run   func(ctx context.Context) (figures, error)
}

type figures map[metric]float64

type metric struct {
	name, format string
	moreIsBetter bool
}

var (
	throughput        = metric{"throughput", "%.0f/s", true}
	throughputOfThree = metric{"throughput of three instances", "%.0f/s", true}
	perStep           = metric{"requests per step", "%.2f", false}
	extraRequests     = metric{"more requests", "%.0f", false}
	idleShare         = metric{"short of the ideal rate", "%.0f%%", false}
	serverCPU         = metric{"server CPU per request", "%.0f µs", false}
	latency           = metric{"median latency", "%.1f ms", false}
	perEvent          = metric{"requests per event", "%.2f", false}
	elapsed           = metric{"time", "%.1f ms", false}
	requests          = metric{"requests", "%.0f", false}
	idleMemory        = metric{"idle memory", "%.1f MB", false}
	binarySize        = metric{"binary", "%.1f MB", false}

	metrics = []metric{throughput, throughputOfThree, serverCPU, latency, perEvent, perStep, extraRequests, idleShare, elapsed, requests, idleMemory, binarySize}
)

type plan struct {
	quick    bool
	rounds   int
	progress io.Writer
}

// stage is what a comparison's contenders are set up on.
type stage struct {
	size     int
	progress io.Writer
	closers  harness.Closers
}

type result struct {
	comparison
	entries []entry
}

// metrics returns the common ones, and then any that only this row has.
func (r result) metrics() []metric {
	all := slices.Clone(metrics)
	for _, t := range r.targets {
		if !slices.Contains(all, t.metric) {
			all = append(all, t.metric)
		}
	}
	return all
}

// entry is one contender's figures from every round, sorted.
type entry struct {
	contender
	samples map[metric][]float64
}

// measure runs the contenders in turn, round after round. Each round starts with
// another, so that none always follows the same neighbour.
func (c comparison) measure(ctx context.Context, p plan) (result, error) {
	s := &stage{size: c.full, progress: p.progress}
	if p.quick {
		s.size = c.quick
	}
	defer s.closers.Close()
	began := time.Now()
	contenders, err := c.prepare(ctx, s)
	if err != nil {
		return result{}, err
	}
	r := result{comparison: c}
	for _, who := range contenders {
		r.entries = append(r.entries, entry{who, map[metric][]float64{}})
	}
	for round := range p.rounds {
		for turn := range r.entries {
			e := r.entries[(round+turn)%len(r.entries)]
			err := e.sample(ctx)
			if err != nil {
				return r, fmt.Errorf("%s: %w", e.name, err)
			}
		}
	}
	_, err = fmt.Fprintf(p.progress, "measured %s in %.1f s\n", c.name, time.Since(began).Seconds())
	return r, err
}

func (e entry) sample(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	runtime.GC() // of the last contender's garbage
	got, err := e.run(ctx)
	for m, value := range got {
		e.samples[m] = append(e.samples[m], value)
		slices.Sort(e.samples[m])
	}
	return err
}

func median(sorted []float64) float64 {
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

// ledger counts how often each piece of work, numbered from zero, was done.
type ledger struct {
	what  string
	times []atomic.Int32
	total atomic.Int64
	stray atomic.Int64 // work from outside the ledger, such as an earlier round's
}

func newLedger(what string, n int) *ledger {
	return &ledger{what: what, times: make([]atomic.Int32, n)}
}

func (l *ledger) mark(i int) {
	if i < 0 || i >= len(l.times) {
		l.stray.Add(1)
		return
	}
	l.times[i].Add(1)
	l.total.Add(1)
}

// check fails unless everything was done exactly once.
func (l *ledger) check() error {
	lost := 0
	doubled := int(l.stray.Load())
	for i := range l.times {
		n := l.times[i].Load()
		switch {
		case n == 0:
			lost++
		case n > 1:
			doubled++
		}
	}
	if lost+doubled > 0 {
		return fmt.Errorf("of %d %s, %d were lost and %d doubled", len(l.times), l.what, lost, doubled)
	}
	return nil
}
