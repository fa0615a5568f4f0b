package trigger

import (
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/dispatch"
)

// answerMargin is the time after a handler's deadline in which it is abandoned, its outcome is stored, and the host is answered.
const answerMargin = 10 * time.Second

// LongestInvocation returns how long the host may have to wait for the function's answer.
func LongestInvocation(f manifest.Function) time.Duration {
	longest := time.Duration(f.TimeoutSeconds * float64(time.Second))
	if f.BuiltIn {
		return longest // Each ends in its own time, or is counted as the function that it replays.
	}
	if Of(f).Stores && !Of(f).Polled && f.BatchSize != 1 {
		longest += dispatch.BatchPatience
	}
	return longest + answerMargin
}
