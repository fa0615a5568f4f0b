package main

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// hotRow offers a row a multiple of what it can take. The closure is slow, or this program could not offer that much.
func hotRow(f *fleet, times int) (string, error) {
	const lasts = 15 * time.Second
	add := func(int) bool { return f.deliver(0, "Add", order{Row: "hot", WorkMS: 20}, "") }
	rate := func(run func() *tally) (*tally, float64) {
		began := time.Now()
		all := run()
		return all, float64(len(all.ok)) / time.Since(began).Seconds()
	}
	_, capacity := rate(func() *tally { return f.inTurn(32, 3*time.Second, add) })
	all, served := rate(func() *tally { return f.atRate(int(capacity*lasts.Seconds())*times, lasts, add) })
	found := fmt.Sprintf("%.0f a second, against a capacity of %.0f; refusals took a median of %s", served, capacity, short(all.failed.at(0.5)))
	return found, f.target(served > 0 && served >= 0.9*capacity && all.failed.at(0.5) < time.Second, "90% of capacity, and refusals within a second")
}

func sharedRow(f *fleet, writers int) (string, error) {
	counts := make([]atomic.Int64, len(f.hosts))
	all := f.inTurn(writers, 6*time.Second, func(writer int) bool {
		ok := f.deliver(writer, "Add", order{Row: "shared"}, "")
		if ok {
			counts[writer%len(counts)].Add(1)
		}
		return ok
	})
	var each []int64
	for i := range counts {
		each = append(each, counts[i].Load())
	}
	found := fmt.Sprintf("the instances made %v commits, %d failed; median %s, slowest %s", each, len(all.failed), short(all.ok.at(0.5)), short(all.ok.at(1)))
	return found, f.target(len(all.failed) == 0 && slices.Min(each)*2 >= slices.Max(each), "none fails, and each instance makes half as many as any other")
}

func (f *fleet) flood(kind string, jobs int) error {
	const perCommit = 50
	_, err := f.each(jobs/perCommit, 8, func(int) error { return f.target(f.scheduleJobs(kind, perCommit) != "", "every job is scheduled") })
	return err
}

// slowNeighbour runs healthy jobs and a healthy subscriber beside jobs and a subscriber that wait out their deadlines.
func slowNeighbour(f *fleet, jobs int) (string, error) {
	err := f.flood("dawdle", jobs)
	if err != nil {
		return "", err
	}
	var sent sync.Map
	replies := f.atRate(150, 5*time.Second, func(int) bool {
		at := time.Now()
		id := f.scheduleJobs("quick", 1)
		if id != "" {
			sent.Store(id, at)
			sent.Store("event-"+id, at)
		}
		return id != ""
	})
	var late latencies
	err = f.until("the healthy jobs and events", func() (bool, error) {
		time.Sleep(200 * time.Millisecond)
		done, err := f.doneAt()
		late = nil
		for id, at := range sent.Range {
			ms, ok := done[id.(string)]
			if ok {
				late = append(late, time.UnixMilli(int64(ms)).Sub(at.(time.Time)))
			}
		}
		return len(late) == 2*len(replies.ok) || f.together, err
	})
	slices.Sort(late)
	found := fmt.Sprintf("150 healthy jobs and their events ran a median of %s late, at most %s; the slowest reply took %s",
		short(late.at(0.5)), short(late.at(1)), short(replies.ok.at(1)))
	return found, cmp.Or(err, f.target(len(replies.failed) == 0 && max(late.at(1), replies.ok.at(1)) < 2*time.Second, "none is refused or 2 s late"))
}

func backlog(f *fleet, jobs int) (string, error) {
	address, err := f.address()
	err = cmp.Or(err, f.flood("long", jobs))
	if err != nil {
		return "", f.target(false, err.Error())
	}
	swept := f.sweeps(address)
	live := f.live(8 * time.Second)
	swept = swept && f.sweeps(address)
	ran, err := f.numbers(`SELECT 'done', count(*) FROM onceward_rows WHERE row_key LIKE '!ow:j:%' AND columns->>'state' = 'done'`)
	found := fmt.Sprintf("%d of %d live events refused, p99 %s, while %s jobs ran", len(live.failed), len(live.failed)+len(live.ok), short(live.ok.at(0.99)), grouped(ran["done"]))
	return found, cmp.Or(err, f.target(len(live.failed) == 0 && swept && ran["done"] > 0, "jobs run, and no live event or sweep is refused"))
}

func deepEvents(f *fleet, events int) (string, error) {
	return f.oddEvents(events, strings.Repeat("[", 9_990)+strings.Repeat("]", 9_990))
}

func wideEvents(f *fleet, events int) (string, error) {
	var members strings.Builder
	for i := range 80_000 {
		fmt.Fprintf(&members, `"m%d":1,`, i)
	}
	return f.oddEvents(events, "{"+members.String()+`"last":1}`)
}

// oddEvents sends events at once, with a value in a field that the handler does not know.
func (f *fleet) oddEvents(events int, value string) (string, error) {
	all := f.atRate(events, 0, func(int) bool { return f.deliver(0, "Odd", order{}, `,"unknown":`+value) })
	return fmt.Sprintf("%d answered, the slowest in %s", len(all.ok), short(all.ok.at(1))), f.target(len(all.failed) == 0, "each is applied or quarantined")
}

// frozenLock freezes the last instance while it holds a row, which events on the first then wait for.
func frozenLock(f *fleet, waiters int) (_ string, err error) {
	last := len(f.hosts) - 1
	var sending sync.WaitGroup
	defer sending.Wait()
	answered := make(chan struct{})
	sending.Go(func() {
		defer close(answered)
		f.deliver(last, "Lock", order{Row: "held", WorkMS: 4000}, "")
	})
	select {
	case <-f.holding:
	case <-answered:
		return "the row was never held", f.target(false, "the row is held")
	}
	pid := f.hosts[last].PID()
	if pid == 0 {
		return "", errors.New("the instance that held the row has ended")
	}
	thaw, err := freeze(pid)
	if err != nil {
		return "", err
	}
	defer func() { err = errors.Join(err, thaw()) }()

	waited := make(chan *tally)
	go func() {
		waited <- f.atRate(waiters, 0, func(int) bool { return f.deliver(0, "Wait", order{Row: "held"}, "") })
	}()
	others := f.atRate(80, 4*time.Second, func(int) bool { return f.deliver(0, "Wait", order{}, "") })
	held := <-waited
	found := fmt.Sprintf("the row was free after %s; commits to other rows took a median of %s", short(held.ok.at(0)), short(others.ok.at(0.5)))
	return found, f.target(len(held.failed)+len(others.failed) == 0 && others.ok.at(0.5) < time.Second, "none fails, and other rows take under a second")
}

func scarceConnections(f *fleet, writers int) (string, error) {
	all := f.inTurn(writers, 5*time.Second, func(writer int) bool { return f.deliver(writer, "Wait", order{}, "") })
	found := fmt.Sprintf("%d of %s commits failed; p99 %s", len(all.failed), grouped(len(all.ok)+len(all.failed)), short(all.ok.at(0.99)))
	return found, f.target(len(all.failed) == 0, "none fails")
}

// everything runs every strain at once, at its own size, and then needs each instance to serve again.
func everything(f *fleet, _ int) (string, error) {
	later := func(do strain) strain { // the instance is replaced only after it has borne the rest
		return func(f *fleet, size int) (string, error) { time.Sleep(8 * time.Second); return do(f, size) }
	}
	strains := []struct {
		do   strain
		size int
	}{
		{hotRow, 10}, {sharedRow, 64}, {slowNeighbour, 500}, {backlog, 20_000}, {stalledBodies(0), 2_048}, {stalledBodies(15), 9},
		{deepEvents, 256}, {wideEvents, 32}, {later(stuckHandlers), 3_000}, {idleConnections, 20_000}, {frozenLock, 24}, {scarceConnections, 96},
	}
	errs := make([]error, len(strains))
	var running sync.WaitGroup
	for i, s := range strains {
		running.Go(func() { _, errs[i] = s.do(f, s.size) })
	}
	live := f.live(20 * time.Second)
	running.Wait()
	for i := range f.hosts {
		errs = append(errs, f.until("an instance to serve again", func() (bool, error) { return f.deliver(i, "Live", order{}, ""), nil }))
	}
	return fmt.Sprintf("%d replaced; %d of %d live events went through at their first try",
		f.replaced.Load(), len(live.ok), len(live.ok)+len(live.failed)), errors.Join(errs...)
}
