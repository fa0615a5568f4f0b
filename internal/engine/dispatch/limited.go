package dispatch

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/convoy"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
)

var errAtLimit = errors.New("the function is at its limit")

// handleWithinLimit runs a delivered event if its function has room. Otherwise it
// asks for the event to be stored, and the stored event joins the line.
func (d *Dispatcher) handleWithinLimit(ctx context.Context, call work.Call, fn *work.Function, ev event.Event, unit work.Unit, place *convoy.Place) error {
	slot, err := d.limits.For(fn, unit.LimitKey).Enter(ctx, ev.ID)
	if err != nil {
		return err
	}
	if slot == nil {
		return work.WaitFor(time.Now(), errAtLimit)
	}
	unit.Run = slot.Use(unit.Run)
	inv, err := d.handle(ctx, call, fn, ev, unit, place)
	if inv.Late() == nil {
		slot.Release(ctx)
		return err
	}
	go func() {
		<-inv.Late()
		slot.Release(ctx)
	}()
	return err
}

// runWithinLimit runs a task if its function has room, and otherwise puts it in the line.
func (d *Dispatcher) runWithinLimit(ctx context.Context, call work.Call, r *readyTask) error {
	line := d.limits.For(r.fn, r.prepared.unit.LimitKey)
	slot, err := line.Enter(ctx, r.due.Ref.ID)
	if err != nil {
		return d.wakeups.BackOff(ctx, r.w, 1, err)
	}
	if slot == nil {
		return line.Join(ctx, r.w, r.due)
	}
	claimed := false
	err = d.claimAndRun(ctx, call, r, hooks{
		slot:    slot,
		claimed: func(*task.Lease) { claimed = true },
		ended: func(record func()) {
			record()
			slot.Release(ctx)
		},
	})
	if !claimed {
		slot.Release(ctx)
	}
	return err
}

// serveLine answers a line's wake-up: it runs the waiting tasks in every slot that is free.
func (d *Dispatcher) serveLine(ctx context.Context, call work.Call, w layout.Wakeup) error {
	fn := d.functions.ByName[w.Function]
	slots, openErr := d.limits.Open(ctx, fn, w)
	errs := make([]error, len(slots))
	var holders sync.WaitGroup
	for i, slot := range slots {
		h := &holder{dispatcher: d, call: call, fn: fn, slot: slot}
		holders.Go(func() { errs[i] = h.serve(ctx) })
	}
	holders.Wait()
	return errors.Join(append(errs, openErr)...)
}
