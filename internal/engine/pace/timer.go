package pace

import (
	"errors"
	"sync"
	"time"
)

// Whatever request the engine makes later by itself, it makes through one of the three methods here.
// No goroutine waits meanwhile, so Close waits only for a step that has begun.

const (
	// renewAhead is how long before its end a claim is renewed, unless it is so short that half
	// way comes later. A claim therefore survives an outage of that length, whenever it begins.
	renewAhead = 15 * time.Second
	// renewFor is how long a renewed claim lasts.
	renewFor = 2 * renewAhead
	// minRetryWait is the shortest wait after a try that failed.
	minRetryWait = 100 * time.Millisecond
)

// ErrNotHeld tells KeepClaim that the claim has ended, or has passed to another owner.
var ErrNotHeld = errors.New("the claim is no longer held")

// After runs do in the background once the wait is over, unless the process is closing by then.
func (b *Background) After(wait time.Duration, do func()) {
	b.repeat(wait, func() (time.Duration, bool) {
		if !b.IsClosing() {
			do()
		}
		return 0, false
	})
}

// KeepTrying follows a try that has just failed. It calls try in the background
// until that succeeds, and goes on while the process is closing.
func (b *Background) KeepTrying(try func() error) {
	failingSince := time.Now()
	b.repeat(retryWait(failingSince), func() (time.Duration, bool) {
		err := try()
		return retryWait(failingSince), err != nil
	})
}

// Renewal returns how long the claim on a task or a slot lasts once it has been renewed.
func (c Clock) Renewal() time.Duration { return c.Scaled(renewFor) }

// KeepClaim keeps a claim that ends at the deadline from lapsing. In good time it calls extend to
// store a deadline that is one renewal away, until stop is called or extend returns ErrNotHeld.
// It goes on while the process is closing, because the claim's handler may still be running.
func (b *Background) KeepClaim(deadline time.Time, renewal time.Duration, extend func(until time.Time) error) (stop func()) {
	return b.repeat(untilRenewal(deadline), func() (time.Duration, bool) {
		later := time.Now().Add(renewal)
		err := extend(later)
		if err != nil {
			// The tries come closer together as the deadline nears, and further apart once it has passed.
			return max(time.Until(deadline)/8, retryWait(deadline)), !errors.Is(err, ErrNotHeld)
		}
		deadline = later
		return untilRenewal(deadline), true
	})
}

func untilRenewal(deadline time.Time) time.Duration {
	term := time.Until(deadline)
	return max(term-renewAhead, term/2)
}

// retryWait grows with the time for which something has been failing, so that a long outage does not end in a stampede.
func retryWait(failingSince time.Time) time.Duration {
	return max(time.Since(failingSince)/8, minRetryWait)
}

// repeat runs step in the background after the first wait, and again after each wait that
// step returns. Once stop has been called, it sets no further timer.
func (b *Background) repeat(first time.Duration, step func() (next time.Duration, again bool)) (stop func()) {
	r := &repetition{background: b, step: step}
	r.runAfter(first)
	return r.stop
}

// repetition is a step, and the timer for its next run.
type repetition struct {
	background *Background
	step       func() (next time.Duration, again bool)

	mu      sync.Mutex
	timer   *time.Timer
	stopped bool
}

func (r *repetition) runAfter(wait time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.stopped {
		r.timer = time.AfterFunc(wait, func() { r.background.Go(r.run) })
	}
}

func (r *repetition) run() {
	next, again := r.step()
	if again {
		r.runAfter(next)
	}
}

func (r *repetition) stop() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stopped = true
	r.timer.Stop()
}
