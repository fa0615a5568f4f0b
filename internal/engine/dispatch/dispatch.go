// Package dispatch decides which handler runs, and what its error leads to. Work
// comes in three ways: as a delivered event (dispatch.go), as a task that is due
// (worker.go), or from the app's own outbox (native.go).
package dispatch

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/control"
	"github.com/onceward/onceward/internal/engine/convoy"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/effect"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/limit"
	"github.com/onceward/onceward/internal/engine/outbox"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/engine/workflow"
)

// validationType is Event Grid's handshake. The host answers it, but one that slips through is not poison.
const validationType = "Microsoft.EventGrid.SubscriptionValidationEvent"

var errPaused = work.CodePaused.New("the function is paused")

// Config is what a Dispatcher is built from.
type Config struct {
	Runner     *invocation.Runner
	DB         *db.DB
	Wakeups    *wakeup.Wakeups
	Outbox     *outbox.Outbox
	Tasks      *task.Tasks
	Controls   *control.Controls
	Limits     *limit.Limits
	Workflows  *workflow.Workflows
	Roster     *roster.Roster
	Clock      pace.Clock
	Background *pace.Background
	Functions  work.Functions
	Observer   work.Observer
	Log        *zap.Logger // It is for work that belongs to no invocation.
	Blobs      blobs.Store // It is nil if the app has none.
}

// Dispatcher runs an app's handlers.
type Dispatcher struct {
	runner     *invocation.Runner
	db         *db.DB
	wakeups    *wakeup.Wakeups
	outbox     *outbox.Outbox
	tasks      *task.Tasks
	controls   *control.Controls
	limits     *limit.Limits
	workflows  *workflow.Workflows
	roster     *roster.Roster
	clock      pace.Clock
	background *pace.Background
	functions  work.Functions
	observer   work.Observer
	log        *zap.Logger
	blobs      blobs.Store

	subscribers []subscriber
	streams     sync.Map // It maps each function that takes messages to its *stream.
}

// New returns a Dispatcher. It does no I/O.
func New(c Config) *Dispatcher {
	return &Dispatcher{
		runner:      c.Runner,
		db:          c.DB,
		wakeups:     c.Wakeups,
		outbox:      c.Outbox,
		tasks:       c.Tasks,
		controls:    c.Controls,
		limits:      c.Limits,
		workflows:   c.Workflows,
		roster:      c.Roster,
		clock:       c.Clock,
		background:  c.Background,
		functions:   c.Functions,
		observer:    c.Observer,
		log:         c.Log,
		blobs:       c.Blobs,
		subscribers: subscribersAmong(c.Functions),
	}
}

// Deliver hands a function the event that raw was read as. It returns nil only when the
// event has been handled or stored. An error, which it has logged, asks for redelivery.
func (d *Dispatcher) Deliver(ctx context.Context, call work.Call, fn *work.Function, raw []byte, ev event.Event, decode work.Decoder) error {
	if ev.Type == validationType {
		return nil
	}
	return d.answer(ctx, call, fn, raw, ev, d.deliver(ctx, call, fn, ev, decode, nil))
}

// Refuse is Deliver for what could not be read as an event. It quarantines that, and ev is as much as was read.
func (d *Dispatcher) Refuse(ctx context.Context, call work.Call, fn *work.Function, raw []byte, ev event.Event, cause error) error {
	return d.answer(ctx, call, fn, raw, ev, work.Reject(cause))
}

// deliver runs an event's handler, unless something stands in its way. The place is nil unless the event is one of a key's messages in a batch.
func (d *Dispatcher) deliver(ctx context.Context, call work.Call, fn *work.Function, ev event.Event, decode work.Decoder, place *convoy.Place) error {
	if !fn.Filter.MatchesSubject(ev.Subject) {
		call.Logger(fn.Name, ev.ID).Info("ignored: the subject is outside the function's filter", zap.String("subject", ev.Subject))
		return nil
	}
	err := d.roster.Admit(ctx, fn)
	if errors.Is(err, roster.ErrHeld) {
		return work.WaitFor(time.Now(), err)
	} else if err != nil {
		return err
	}
	discarded, err := d.tasks.IsDiscarded(ctx, fn, ev)
	if err != nil {
		return err
	}
	if discarded {
		call.Logger(fn.Name, ev.ID).Info("ignored: a person has discarded this event")
		return nil
	}
	paused, err := d.controls.IsPaused(ctx, fn)
	if err != nil {
		return err
	}
	if paused {
		return work.WaitFor(time.Now(), errPaused)
	}
	unit, err := decodeEvent(fn, ev, decode)
	if err != nil {
		return err
	}
	if fn.Limit.IsSet() {
		return d.handleWithinLimit(ctx, call, fn, ev, unit, place)
	}
	_, err = d.handle(ctx, call, fn, ev, unit, place)
	return err
}

func decodeEvent(fn *work.Function, ev event.Event, decode work.Decoder) (work.Unit, error) {
	if decode == nil || !fn.Filter.MatchesType(ev.Type) {
		return work.Unit{}, work.Reject(fmt.Errorf("unknown event type %q: the function takes %s", ev.Type, strings.Join(fn.Filter.Types, ", ")))
	}
	unit, err := decode.Call(ev)
	if err != nil {
		return work.Unit{}, work.Reject(err)
	}
	return unit, nil
}

// handle runs an event's handler as its declaration demands. A live delivery
// and a replay both end here, so they share their receipts.
func (d *Dispatcher) handle(ctx context.Context, call work.Call, fn *work.Function, ev event.Event, unit work.Unit, place *convoy.Place) (*invocation.Invocation, error) {
	if !unit.Forced && d.outlivedItsReceipts(fn, ev) {
		return nil, work.Reject(task.ErrEventTooOld)
	}
	if fn.Declared().Claims() && call.Reprocess == "" { // A run that a person asked for has only its task's claim.
		handler := unit.Run
		unit.Run = func(ctx context.Context) error { return effect.Claimed(ctx, handler) }
	}
	return d.runner.RunEvent(ctx, call, fn, ev, unit, place)
}

// outlivedItsReceipts reports whether an event, by its own time, may have been applied
// so long ago that nothing would show it. A function that is younger than its
// receipts has forgotten nothing, so a first backfill goes through.
func (d *Dispatcher) outlivedItsReceipts(fn *work.Function, ev event.Event) bool {
	hasTime := ev.Time.Year() > 1970 // An earlier time can only be an unset field or a wrong unit.
	return hasTime && d.clock.TooOld(ev.Time) && fn.Declared().Deduplicates() && !fn.AnyAge && d.roster.MayHaveForgotten(fn)
}

// answer turns how a delivery ended into what its sender is told.
func (d *Dispatcher) answer(ctx context.Context, call work.Call, fn *work.Function, raw []byte, ev event.Event, err error) error {
	if err == nil {
		return nil
	}
	if work.OutcomeOf(err) != work.Failed {
		// Failing would make Event Grid hold back healthy events behind this one.
		err = d.tasks.Keep(ctx, call, fn, raw, err)
		if err == nil {
			return nil
		}
	}
	call.Logger(fn.Name, ev.ID).Error(work.LogFailed, zap.Error(err))
	return err
}
