package dispatch

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/internal/engine/erase"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// erasureRecheck is how long an erasure waits for something that is under way.
const erasureRecheck = 5 * time.Second

// erasure works on an erasure for half of a run's time, and stores how far it got as the run ends.
func (d *Dispatcher) erasure(call work.Call, _ *work.Function, _ layout.Task, payload []byte) (runnable, error) {
	job, err := erase.DecodeJob(payload)
	r := d.carrying(call, func(ctx context.Context, claim layout.Task) error {
		config := erase.Config{DB: d.db, Tasks: d.tasks, Wakeups: d.wakeups, Clock: d.clock, Blobs: d.blobs}
		err := job.Run(ctx, config, claim, time.Now().Add(carrier.Timeout()/2))
		if errors.Is(err, erase.ErrBusy) {
			return work.WaitFor(d.clock.In(erasureRecheck), err)
		}
		return err
	})
	r.keep = job.Keep
	return r, err
}
