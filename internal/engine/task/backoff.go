package task

import (
	"cmp"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
)

// defaultMaxAttempts spreads a task's attempts over about two hours.
const defaultMaxAttempts = 8

// MaxAttempts returns how often a task is tried before it is quarantined.
func (ts *Tasks) MaxAttempts(t *layout.Task) int {
	fn, _ := t.HandlerIn(ts.functions)
	if fn != nil {
		return cmp.Or(fn.MaxAttempts, defaultMaxAttempts)
	}
	return defaultMaxAttempts
}

// retryAt returns when to run a task again, now that its latest attempt has failed.
func (ts *Tasks) retryAt(t *layout.Task) time.Time {
	fn, _ := t.HandlerIn(ts.functions)
	if fn == nil || len(fn.BackoffSeconds) == 0 {
		return ts.clock.RetryAt(t.Attempts)
	}
	failures := min(max(t.Attempts, 1), len(fn.BackoffSeconds))
	seconds := fn.BackoffSeconds[failures-1]
	return ts.clock.RetryIn(time.Duration(seconds * float64(time.Second)))
}
