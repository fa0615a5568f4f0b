package task

import (
	"context"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
)

// A discarded event has no receipt, so nothing else would stop its next delivery. Before a
// stored event is cancelled, its id goes in a filter that every instance reads along with
// the pauses. Only a delivery that matches the filter reads the event's task, which decides.

// announceDiscard puts a task in the filter, if it is a stored event that may be discarded.
func (ts *Tasks) announceDiscard(ctx context.Context, t layout.Task) error {
	if t.Kind != layout.Replay || t.State == layout.Done {
		return nil
	}
	return ts.controls.Discard(ctx, t.Ref.ID)
}

// IsDiscarded reports whether a person discarded the event, at least control.Delay ago, for the function.
func (ts *Tasks) IsDiscarded(ctx context.Context, fn *work.Function, ev event.Event) (bool, error) {
	mayHold, err := ts.controls.Discards(ctx)
	if mayHold == nil {
		return false, err
	}
	first := ts.db.Table.StoredEvent(fn.Lineage(), ev)
	for _, ref := range []layout.TaskRef{first, ts.underSubject(first, ev.Subject)} {
		if !mayHold(ref.ID) {
			continue
		}
		discarded, err := ts.holdsDiscarded(ctx, ref, ev.Subject)
		if discarded || err != nil {
			return discarded, err
		}
	}
	return false, nil
}

// holdsDiscarded reports whether a task is a discarded event that has the subject, which its id may not cover.
func (ts *Tasks) holdsDiscarded(ctx context.Context, ref layout.TaskRef, subject string) (bool, error) {
	t, err := ts.Load(ctx, ref)
	if err != nil || t.State != layout.Cancelled || ts.clock.Expired(t.Updated) {
		return false, err
	}
	stored, err := ts.subjectOf(ctx, t)
	return err == nil && stored == subject, err
}
