package wakeup

import (
	"context"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
)

// ParkFor is how long Park puts a watchdog off. A limit's line parks its own watchdogs, and for days.
const ParkFor = 5 * time.Minute

// Park moves aside the watchdog of a task that must wait for something else. Whatever
// ends that wait brings the watchdog back, and ParkFor only covers a crash in between.
func (ws *Wakeups) Park(ctx context.Context, w layout.Wakeup) error {
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	parked := w
	parked.Due = ws.clock.In(ParkFor)
	parked.Parked = true
	parked.Tries = 0
	return ws.Move(ctx, w, parked)
}
