package task

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// ErrSingleShot reports a function whose handler must never run twice for one event.
var ErrSingleShot = errors.New("the function is declared SingleShot, so it never runs twice for one event")

// ErrNotHandled reports an event whose first run is still owed. To reprocess it as well would apply it twice.
var ErrNotHandled = errors.New("it has yet to be handled for the first time: replay it or discard it")

// ErrAgeUnknown reports an event that may be older than the record of its effects.
var ErrAgeUnknown = errors.New("it has no time, so it may be older than its receipts, and running it could repeat a Once")

// Rerun is an event that a person wants a function to handle once more.
type Rerun struct {
	Function *work.Function
	Event    []byte
	// Label names the occasion. The event runs once under each label.
	Label string
	// Published is when the event first came, if that is known better than from its own time.
	Published time.Time
	// Force runs the event although it may be too old, or its function is Unsafe.
	Force  bool
	DryRun bool
}

// Reprocess stores an event to run again, unless it has been stored under that label before.
func (ts *Tasks) Reprocess(ctx context.Context, r Rerun) (stored layout.Task, added bool, err error) {
	if r.Function.Is(declaration.SingleShot) {
		return stored, false, ErrSingleShot
	}
	ev, err := event.Parse(r.Event)
	if err != nil {
		return stored, false, err
	}
	fresh := ts.newStoredEvent(r.Function.Name, r.Event)
	err = ts.mustBeHandled(ctx, fresh, r.Event)
	if err != nil {
		return stored, false, err
	}
	fresh.Ref = ts.db.Table.Task(layout.Hash(fresh.Ref.ID, ev.Subject, "reprocess", r.Label))
	fresh.SetPayload(r.Event)
	fresh.Reprocess = r.Label
	fresh.Hold = "" // Its key's later messages have run long since.
	fresh.AllowOld = r.Force
	fresh.AllowUnsafe = r.Force && r.Function.Is(declaration.Unsafe)
	// The record of a Once expires with the receipts, and without it the effect would be repeated.
	fresh.Published = r.Published
	if r.Published.IsZero() && ev.Time.Year() > 1970 {
		fresh.Published = ev.Time
	}
	obstacle := ts.Obstacle(fresh)
	if errors.Is(obstacle, ErrTooOld) && fresh.Published.IsZero() {
		obstacle = ErrAgeUnknown
	}
	if obstacle == nil && !r.DryRun {
		return ts.Add(ctx, fresh)
	}
	stored, err = ts.Load(ctx, fresh.Ref)
	if err != nil || stored.Exists() {
		return stored, false, err
	}
	return fresh, obstacle == nil, obstacle
}

// mustBeHandled returns ErrNotHandled if the event's own delivery is stored and has not ended.
func (ts *Tasks) mustBeHandled(ctx context.Context, delivery layout.Task, raw []byte) error {
	for {
		stored, err := ts.Load(ctx, delivery.Ref)
		if err != nil || !stored.Exists() {
			return err
		}
		moved, err := ts.moveIfOtherSubject(ctx, &delivery, raw, stored)
		switch {
		case err != nil:
			return err
		case moved:
		case stored.Watched():
			return ErrNotHandled
		default:
			return nil
		}
	}
}
