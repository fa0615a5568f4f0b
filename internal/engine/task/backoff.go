package task

import (
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
)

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
