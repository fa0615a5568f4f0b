package dispatch

import (
	"context"
	"errors"
	"slices"
	"time"

	"go.uber.org/zap"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/convoy"
	"github.com/onceward/onceward/internal/engine/hold"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
)

// storeWidth is how many of one key's messages are stored at once. Their writes share requests.
const storeWidth = 32

// keyRun is the messages of one key in a batch, in their order.
type keyRun struct {
	batch    *batch
	key      string
	holdID   string
	messages []Message

	// ranStored means that this process has run stored messages, and woken none after them.
	ranStored bool
}

// deliver runs the messages until one fails. It stores that one, and the rest behind it.
func (k *keyRun) deliver(ctx context.Context, held bool) error {
	if held {
		first, err := k.catchUp(ctx)
		if err != nil {
			return err
		}
		if first != nil {
			return k.store(ctx, k.messages, waitBehind())
		}
	}
	// A message that comes again is stored before it runs, in case it is what killed the last process.
	fresh := slices.IndexFunc(k.messages, func(m Message) bool { return m.Repeated })
	if fresh < 0 {
		fresh = len(k.messages)
	}
	succeeded, cause := convoy.Run(fresh, k.batch.stream.convoyHabit(), func(i int, place *convoy.Place) error { return k.run(ctx, k.messages[i], place) })
	rest := k.messages[succeeded:]
	switch {
	case len(rest) == 0:
		return nil
	case cause != nil:
		return k.store(ctx, rest, cause)
	}
	err := k.storeUnannounced(ctx, rest, work.WaitFor(now(), errRepeated))
	if err != nil {
		return err
	}
	first, err := k.catchUp(ctx)
	if first != nil {
		err = k.batch.d.tasks.Wake(ctx, *first)
	}
	k.leaveToWatchdog(err)
	return nil
}

func waitBehind() error { return work.WaitFor(now(), convoy.ErrBehind) }

// run runs one message's handler in its place.
func (k *keyRun) run(ctx context.Context, m Message, place *convoy.Place) error {
	ev, err := event.Parse(m.Event)
	if err != nil {
		return work.Reject(err)
	}
	return k.batch.attempt(ctx, m, ev, place)
}

// store holds the key and stores the messages. The cause is why the first did not succeed.
func (k *keyRun) store(ctx context.Context, messages []Message, cause error) error {
	ctx = context.WithoutCancel(ctx)
	err := k.storeUnannounced(ctx, messages, cause)
	if err != nil {
		return err
	}
	// If an older message is first, whoever ends that will wake the next.
	first, err := k.batch.d.tasks.FirstHeld(ctx, k.holdID)
	if first != nil && (!first.Created.Before(k.batch.began.Truncate(time.Millisecond)) || k.ranStored) {
		err = k.batch.d.tasks.Wake(ctx, *first)
	}
	k.leaveToWatchdog(err)
	return nil
}

func (k *keyRun) storeUnannounced(ctx context.Context, messages []Message, cause error) error {
	k.batch.stored.Store(true)
	taskIDs := make([]string, len(messages))
	for i, m := range messages {
		ev, err := event.Parse(m.Event)
		if err != nil {
			return err
		}
		taskIDs[i] = k.batch.d.db.Table.StoredEvent(k.batch.fn.Lineage(), ev).ID
	}
	err := k.batch.d.roster.Admit(ctx, nil)
	if err == nil {
		err = hold.In(k.batch.d.db).Append(ctx, k.batch.call, k.batch.fn, k.key, taskIDs)
	}
	if err != nil {
		return errors.Join(cause, err)
	}
	keeping, ctx := errgroup.WithContext(wakeup.Unannounced(ctx))
	keeping.SetLimit(storeWidth)
	for _, m := range messages {
		own := cause
		cause = waitBehind()
		if m.Refusal != nil {
			own = work.Reject(m.Refusal)
		}
		keeping.Go(func() error {
			if ctx.Err() != nil { // One has failed, so all of them will come again.
				return context.Cause(ctx)
			}
			return k.batch.d.tasks.Keep(ctx, k.batch.callFor(m), k.batch.fn, m.Event, own)
		})
	}
	return keeping.Wait()
}

// catchUp runs the key's stored messages that only wait their turn, and returns the first that
// is left, if any. A stored message is slower than a live one, so a busy key would never be
// free again unless its new messages waited for the old.
func (k *keyRun) catchUp(ctx context.Context) (*layout.Task, error) {
	var last layout.TaskRef
	for {
		first, err := k.batch.d.tasks.FirstHeld(ctx, k.holdID)
		if first == nil || first.Ref == last {
			return first, err
		}
		here := k.mayRunHere(ctx, *first)
		if !here {
			return first, err
		}
		last = first.Ref
		k.ranStored = true
		k.leaveToWatchdog(k.runStored(ctx, *first))
	}
}

// mayRunHere is false for a message that has failed, which might keep the batch's other keys waiting.
func (k *keyRun) mayRunHere(ctx context.Context, t layout.Task) bool {
	if !t.IsDue() || t.Attempts > 0 || k.batch.fn.Limit.IsSet() || time.Since(k.batch.began) > BatchPatience/2 {
		return false
	}
	paused, err := k.batch.d.controls.IsPaused(ctx, k.batch.fn)
	return err == nil && !paused && k.batch.d.roster.Admit(ctx, k.batch.fn) == nil
}

func (k *keyRun) runStored(ctx context.Context, t layout.Task) error {
	w := k.batch.d.tasks.WatchdogOf(t)
	err := k.batch.d.wakeups.Set(ctx, w) // It may have been parked for minutes.
	if err != nil {
		return err
	}
	r, err := k.batch.d.readied(ctx, k.batch.call, w, t)
	if err != nil {
		return err
	}
	return k.batch.d.claimAndRun(ctx, k.batch.call, r, hooks{keepsTurn: true, claimed: func(*task.Lease) {}, ended: func(record func()) { record() }})
}

func (k *keyRun) leaveToWatchdog(err error) {
	if err != nil {
		k.batch.call.Logger(k.batch.fn.Name, "").Warn("a stored message is left to its watchdog", zap.Error(err))
	}
}

// passOn wakes the next message of a key, if the task that has just ended held that key.
func (d *Dispatcher) passOn(ctx context.Context, call work.Call, ended layout.Task) {
	err := d.tasks.PassOn(ctx, ended)
	if err != nil {
		call.Logger(ended.Function, ended.EventID).Warn("the key's next message is left to its watchdog", zap.Error(err))
	}
}
