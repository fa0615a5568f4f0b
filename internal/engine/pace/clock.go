// Package pace decides when things happen and how many happen at once: the
// engine's waits, its background goroutines, and its queues.
package pace

import (
	"math/rand/v2"
	"time"
)

const (
	// Day is 24 hours.
	Day = 24 * time.Hour
	// DefaultRetention is how long receipts, tombstones and ended tasks are kept.
	DefaultRetention = 35 * Day
	// MinRetention leaves a day in which a dead letter can still be replayed.
	MinRetention = trustMargin + Day

	// An event's first receipt can be older than the event appears, by the day
	// for which Event Grid retries and by clock error. This margin covers both.
	trustMargin = 2 * Day
)

// RetryWaits are the waits after a first failure, a second, and so on.
var RetryWaits = [...]time.Duration{10 * time.Second, 30 * time.Second, time.Minute, 5 * time.Minute, 10 * time.Minute, 30 * time.Minute, time.Hour}

// Clock holds an app's settings about time.
type Clock struct {
	// Scale divides back-off waits and leases. It is at least 1.
	Scale     float64
	Retention time.Duration
}

// Scaled shortens a wait by the time scale, but not so far that a busy machine trips over it.
func (c Clock) Scaled(d time.Duration) time.Duration {
	return max(time.Duration(float64(d)/c.Scale), min(d, 500*time.Millisecond))
}

// In returns the time after a scaled wait.
func (c Clock) In(d time.Duration) time.Time { return time.Now().Add(c.Scaled(d)) }

// RetryAt returns when to try again after so many failures, with up to a tenth of jitter.
func (c Clock) RetryAt(failures int) time.Time {
	return c.RetryIn(RetryWaits[min(max(failures, 1), len(RetryWaits))-1])
}

// RetryIn returns the time after a scaled wait, with up to a tenth of jitter.
func (c Clock) RetryIn(wait time.Duration) time.Time {
	wait = c.Scaled(wait)
	return time.Now().Add(wait + rand.N(wait/10))
}

// TooOld reports whether the receipts for something published then may have expired.
func (c Clock) TooOld(published time.Time) bool {
	return time.Since(published) > c.Retention-trustMargin
}

// ExpiresAt returns the first moment at which a row that was written at a time has expired.
func (c Clock) ExpiresAt(written time.Time) time.Time { return written.Add(c.Retention) }

// Expired reports whether a row that was written at a time has been kept for the whole retention.
func (c Clock) Expired(written time.Time) bool { return !time.Now().Before(c.ExpiresAt(written)) }
