package simulation

import (
	"strings"
	"time"
)

// weather is the faults that last. Each time counts from the world's beginning.
type weather struct {
	storeDownUntil time.Duration
	throttledUntil time.Duration
	topicDownUntil time.Duration
	calmFrom       time.Duration // when the last fault so far will have run its course

	// placed, if set, decides the fate of requests in place of the dice. It is for tests that place their faults.
	placed func(p *process, r request) fate
}

// fate is what becomes of a request to the store. The zero value is an ordinary round trip.
type fate struct {
	name     string        // for the story
	lost     bool          // it never arrives
	repeated bool          // it arrives twice, as when the SDK tries again after a lost reply
	fails    bool          // its sender gets an error, whatever the store has done
	arrives  time.Duration // how much later than usual
	returns  time.Duration // how much later than usual
}

func lost() fate       { return fate{name: "LOST", lost: true, fails: true} }
func unanswered() fate { return fate{name: "UNANSWERED", fails: true} }

func slow(by time.Duration) fate { return fate{name: "SLOW", arrives: by, returns: by} }

// late is a request that lands after its sender has been told that it failed, or has given up.
func late(arrives, returns time.Duration) fate {
	return fate{name: "LATE", fails: true, arrives: arrives, returns: returns}
}

// stormy reports whether new faults may still begin.
func (w *world) stormy() bool { return w.now() < stormFor }

// disturb records that a fault will be felt for so much longer.
func (w *world) disturb(wait time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.weather.calmFrom = max(w.weather.calmFrom, w.now()+wait)
}

func (w *world) forecast() weather {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.weather
}

// place has decide choose the fate of every request from now on.
func (w *world) place(decide func(p *process, r request) fate) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.weather.placed = decide
}

// topic names the dice for a request. The shards of Onceward's own table count as one, since chance picks among them.
func (r request) topic() string {
	key := r.partition.Key
	if r.partition.Table == ownTable {
		key, _, _ = strings.Cut(key, "-")
	}
	return r.verb + r.partition.Table + key
}

// fateOf decides what becomes of a request that the process is sending.
func (p *process) fateOf(r request, d dice) fate {
	w := p.w
	w.mu.Lock()
	now := w.now()
	sky := w.weather
	cut := now < max(sky.storeDownUntil, p.cutUntil)
	w.mu.Unlock()
	writes := r.verb == write
	switch {
	case sky.placed != nil:
		return sky.placed(p, r)
	case cut:
		f := lost()
		f.returns = pick(d, 0, 0, 30*time.Second)
		return f
	case now < sky.throttledUntil && d.chance(0.25):
		return lost()
	case now < sky.throttledUntil:
		wait := d.upTo(1500 * time.Millisecond)
		return fate{name: "THROTTLED", arrives: wait, returns: wait}
	case !w.stormy():
		return fate{}
	case d.chance(w.odds.lost):
		return lost()
	case writes && d.chance(w.odds.unanswered):
		return unanswered()
	case writes && d.chance(w.odds.repeated):
		return fate{name: "REPEATED", repeated: true}
	case writes && d.chance(w.odds.late):
		return late(d.upTo(time.Second, 15*time.Second, 15*time.Second, 90*time.Second, 5*time.Minute), pick(d, 0, 0, 40*time.Second))
	case d.chance(w.odds.slow):
		f := slow(d.upTo(12 * time.Second))
		f.arrives = pick(d, 0, f.arrives) // It may be the reply that is slow.
		return f
	}
	return fate{}
}

// risk exposes a process to the faults that strike while a request of its is on the way.
func (p *process) risk(d dice) {
	switch {
	case !p.w.stormy():
	case d.chance(p.w.odds.death):
		p.crash()
	case d.chance(p.w.odds.hangUp):
		p.hangUp()
	case d.chance(p.w.odds.freeze):
		p.freeze(d.upTo(12*time.Second, 45*time.Second, 4*time.Minute))
	}
}

// planMishaps sets the times of the faults that do not wait for a request.
func (w *world) planMishaps(d dice) {
	for range w.mishaps {
		slot := d.IntN(w.instances)
		lasts := d.upTo(5*time.Second, 40*time.Second, 3*time.Minute)
		function := pick(d, w.pausable()...)
		mishap := pick(d,
			func() { w.spoil("the store is DOWN", &w.weather.storeDownUntil, lasts, w.current()...) },
			func() { w.spoil("the store is THROTTLED", &w.weather.throttledUntil, lasts, w.current()...) },
			func() { w.spoil("the topic is DOWN", &w.weather.topicDownUntil, lasts) },
			func() { w.current()[slot].cutOff(lasts) },
			func() { w.current()[slot].freeze(lasts) },
			func() { w.current()[slot].crash() },
			func() { w.pause(function, lasts) },
			func() { w.deploy(lasts / 4) },
			func() { w.deploy(lasts / 4) },
		)
		w.after(d.upTo(busyFor), mishap)
	}
}

// spoil makes a fault last from now on, and records it as a trouble of those whom it keeps from the store.
func (w *world) spoil(what string, until *time.Duration, lasts time.Duration, victims ...*process) {
	w.story.announce("", "%s for %s", what, lasts.Round(time.Millisecond))
	w.disturb(lasts)
	for _, p := range victims {
		p.suffer(lasts)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	*until = max(*until, w.now()+lasts)
}

func (p *process) cutOff(lasts time.Duration) {
	p.w.spoil(p.name+" is CUT OFF from the store", &p.cutUntil, lasts, p)
}

// deploy replaces the instances one by one, so that two releases run side by side meanwhile.
func (w *world) deploy(between time.Duration) {
	w.story.announce("", "release %d is DEPLOYED", w.release.Add(1))
	for slot := range w.instances {
		old := w.current()[slot]
		if !old.isDead() { // Otherwise its successor is on the way.
			w.start(slot)
			go old.stop()
		}
		time.Sleep(between)
	}
}
