package runtime

import (
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/host/trigger"
)

// maxBackoff is the longest wait that Backoff takes.
const maxBackoff = 30 * pace.Day

// Backoff sets how long a job, a workflow's step or the replay of an event waits after
// its first failure, its second, and so on. The last wait serves for every later failure,
// until [MaxAttempts] is reached. Each is lengthened by up to a tenth, at random, so that
// work which failed together does not return together.
//
// Without it the waits are 10s, 30s, 1m, 5m, 10m, 30m and 1h. It does not change when
// Event Grid delivers an event again.
func Backoff(waits ...time.Duration) Option {
	return Option{name: "Backoff", suits: trigger.Storable, apply: func(r *registration) error {
		if len(r.BackoffSeconds) > 0 {
			return errors.New("runtime.Backoff is given twice: list all the waits in one")
		}
		if len(waits) == 0 {
			return errors.New("runtime.Backoff needs at least one wait")
		}
		for _, wait := range waits {
			if wait < time.Millisecond || wait > maxBackoff {
				return fmt.Errorf("runtime.Backoff has a wait of %s, but each must be from 1ms to 30 days: write it with a unit, as in 5*time.Second", wait)
			}
			r.BackoffSeconds = append(r.BackoffSeconds, wait.Seconds())
		}
		return nil
	}}
}
