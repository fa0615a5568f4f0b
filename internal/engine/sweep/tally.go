package sweep

import (
	"sync"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/work"
)

// tally counts errors and keeps the first, so that an outage makes one log line.
// It is read only once all who add to it have ended.
type tally struct {
	mu    sync.Mutex
	count int
	first error
}

// add counts err, unless it is nil.
func (t *tally) add(err error) {
	if err == nil {
		return
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.count++
	if t.count == 1 {
		t.first = err
	}
}

func (t *tally) warn(call work.Call) { warnOfFailures(call, t.count, t.first) }

func warnOfFailures(call work.Call, count int, first error) {
	if first != nil {
		call.Logger(manifest.SweepFunction, "").Warn("some due work failed, and will be tried again", zap.Int("count", count), zap.Error(first))
	}
}
