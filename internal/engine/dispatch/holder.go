package dispatch

import (
	"context"
	"errors"
	"sync"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/limit"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
)

// holder runs one waiting task after another in a limit's slot. It reads the next while one
// runs, and records each outcome while the next does, so only a claim lies between two.
type holder struct {
	dispatcher *Dispatcher
	call       work.Call
	fn         *work.Function // It is nil if the app no longer has the function.
	slot       *limit.Slot

	// ahead is the task to run next, if it has been read.
	ahead       *waiting
	recording   []<-chan struct{} // Each is closed once an outcome has been recorded.
	overrunning <-chan struct{}   // It is set if a handler outlives its deadline, and closed when that ends.
}

// waiting is a task that is ready to be claimed, and its place in the line.
type waiting struct {
	task  *readyTask
	place layout.Waiter
}

// serve runs tasks for as long as the slot allows, and then releases it.
func (h *holder) serve(ctx context.Context) error {
	err := h.runAll(ctx)
	if h.overrunning == nil {
		h.slot.Release(ctx)
	} else {
		go func() {
			<-h.overrunning
			h.slot.Release(ctx)
		}()
	}
	for _, recorded := range h.recording {
		<-recorded
	}
	return err
}

func (h *holder) runAll(ctx context.Context) error {
	for h.overrunning == nil && h.slot.Reusable() {
		next, err := h.next(ctx)
		if next == nil {
			return err
		}
		err = h.run(ctx, next)
		if err != nil {
			return err
		}
	}
	return nil
}

// next returns the task that was read ahead, or else chooses one.
func (h *holder) next(ctx context.Context) (*waiting, error) {
	next := h.ahead
	h.ahead = nil
	if next != nil {
		return next, nil
	}
	return h.choose(ctx, true)
}

// choose returns the next task in the line, or nil. It clears away those that no longer wait.
// During a pause it leaves the line as it is, and the line's own wake-up is parked.
func (h *holder) choose(ctx context.Context, idle bool) (*waiting, error) {
	for h.slot.Reusable() {
		paused, err := h.isPaused(ctx)
		if paused || err != nil {
			return nil, err
		}
		place, err := h.slot.Next(ctx, idle)
		if place == nil {
			return nil, err
		}
		ready, err := h.dispatcher.ready(ctx, h.call, place.Wakeup)
		if ready != nil {
			return &waiting{task: ready, place: *place}, nil
		}
		err = errors.Join(err, h.slot.Dismiss(ctx, *place))
		if err != nil {
			return nil, err
		}
	}
	return nil, nil
}

func (h *holder) isPaused(ctx context.Context) (bool, error) {
	if h.fn == nil {
		return false, nil
	}
	return h.dispatcher.controls.IsPaused(ctx, h.fn)
}

// run claims and runs one task. It does not wait for the outcome to be recorded.
func (h *holder) run(ctx context.Context, next *waiting) error {
	var (
		claimed  bool
		aside    sync.WaitGroup
		unparked = make(chan struct{})
		returned = make(chan struct{})
		recorded = make(chan struct{})
	)
	defer aside.Wait()
	err := h.dispatcher.claimAndRun(ctx, h.call, next.task, hooks{
		slot: h.slot,
		claimed: func(lease *task.Lease) {
			claimed = true
			aside.Go(func() {
				err := lease.Unpark(ctx)
				close(unparked)
				// Until its watchdog is back, only its place in the line would find a task whose process died.
				if err == nil {
					h.moveOn(ctx, next.place)
				}
			})
		},
		ended: func(record func()) {
			close(returned)
			h.dispatcher.background.Go(func() {
				defer close(recorded)
				<-unparked // The recording moves or drops the watchdog, so it must know where that is.
				record()
			})
		},
	})
	if !claimed {
		return errors.Join(err, h.slot.Dismiss(ctx, next.place))
	}
	select {
	case <-returned:
		h.recording = append(h.recording, recorded)
	default:
		h.overrunning = returned
	}
	return err
}

// moveOn takes the task that is running out of the line, and reads the next.
// If a failure lasts, runAll meets it again and reports it.
func (h *holder) moveOn(ctx context.Context, place layout.Waiter) {
	err := h.slot.Leave(ctx, place)
	if err == nil {
		h.ahead, _ = h.choose(ctx, false)
	}
}
