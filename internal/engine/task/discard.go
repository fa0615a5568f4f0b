package task

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// A discarded event has no receipt, so nothing else would stop its next delivery. Before a
// stored event is cancelled, its id goes in a filter that every instance reads along with
// the pauses. Only a delivery that matches the filter reads the event's task, which decides.

// discarding is what a process keeps of its own discards.
type discarding struct {
	ids    *pace.Batcher[struct{}, string]
	latest atomic.Pointer[time.Time]
}

// newDiscardQueue returns the queue in which concurrent discards share one call of add.
func newDiscardQueue(background *pace.Background, add func(context.Context, []string) error) *pace.Batcher[struct{}, string] {
	return &pace.Batcher[struct{}, string]{
		Background: background, Linger: time.Millisecond, Full: 1000,
		Fits: func() func(string) bool { return func(string) bool { return true } },
		Send: func(ctx context.Context, ids []string) []error {
			return slices.Repeat([]error{add(ctx, ids)}, len(ids))
		},
	}
}

// since reports whether the process has discarded an event since a time.
func (d *discarding) since(t time.Time) bool {
	latest := d.latest.Load()
	return latest != nil && !latest.Before(t)
}

// announceDiscard puts a task in the filter, if it is a stored event that may be discarded.
func (ts *Tasks) announceDiscard(ctx context.Context, t layout.Task) error {
	if t.Kind != layout.Replay || t.State == layout.Done {
		return nil
	}
	d := &ts.discarding
	err := d.ids.Submit(ctx, struct{}{}, t.Ref.ID)[0]
	if err != nil {
		return fmt.Errorf("tell the app of the discard: %w", err)
	}
	d.latest.Store(new(time.Now()))
	return nil
}

func (ts *Tasks) addToFilter(ctx context.Context, ids []string) error {
	for wait := pace.Backoff(); ; {
		err := ts.rewriteFilter(ctx, ids)
		if !db.IsConflict(err) || wait(ctx) != nil {
			return err
		}
	}
}

func (ts *Tasks) rewriteFilter(ctx context.Context, ids []string) error {
	var discards layout.Discards
	op := store.Op{Action: store.Insert, Key: layout.DiscardsKey}
	row, err := ts.db.Get(ctx, ts.db.Table.Control(), op.Key)
	if err == nil {
		op.Action = store.Replace
		op.Version = row.Version
		discards, err = layout.Decode[layout.Discards](row)
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if ts.outlived(discards.Since) { // and so has every task in Previous
		discards = layout.Discards{Since: time.Now(), Previous: discards.Current}
	}
	filter, err := layout.UnpackIDFilters(discards.Current)
	if err != nil {
		return err
	}
	for _, id := range ids {
		filter.Add(id)
	}
	discards.At = time.Now()
	discards.Current = filter.Pack()
	op.Columns = layout.Encode(&discards)
	return ts.db.Writes.Write(ctx, ts.db.Table.Control(), op)
}

// outlived reports whether a task that ended at a time has expired.
func (ts *Tasks) outlived(ended time.Time) bool { return time.Since(ended) > ts.clock.Retention }

// AwaitDiscards returns once every instance has noticed what this process has discarded.
func (ts *Tasks) AwaitDiscards(ctx context.Context) error {
	latest := ts.discarding.latest.Load()
	if latest == nil {
		return nil
	}
	return pace.Await(ctx, time.After(ts.clock.Scaled(PauseDelay)-time.Since(*latest)))
}

// knownDiscards is the stored filter, as an instance holds it. The zero value holds nothing.
type knownDiscards struct {
	filter  *layout.IDFilter
	at      time.Time
	version store.Version
}

// updated returns what the row holds. It unpacks the row only if that has changed.
func (k knownDiscards) updated(row store.Row) (knownDiscards, error) {
	if row.Version == k.version {
		return k, nil
	}
	discards, err := layout.Decode[layout.Discards](row)
	if err != nil {
		return k, err
	}
	filter, err := layout.UnpackIDFilters(discards.Current, discards.Previous)
	return knownDiscards{filter: filter, at: discards.At, version: row.Version}, err
}

// IsDiscarded reports whether a person discarded the event, at least PauseDelay ago, for the function.
func (ps *Pauses) IsDiscarded(ctx context.Context, fn *work.Function, ev event.Event) (bool, error) {
	known, err := ps.current(ctx)
	if err != nil || known.discards.filter == nil || ps.tasks.outlived(known.discards.at) {
		return false, err
	}
	first := ps.tasks.db.Table.StoredEvent(fn.Lineage(), ev)
	for _, ref := range []layout.TaskRef{first, ps.tasks.underSubject(first, ev.Subject)} {
		if !known.discards.filter.MayHold(ref.ID) {
			continue
		}
		discarded, err := ps.tasks.holdsDiscarded(ctx, ref, ev.Subject)
		if discarded || err != nil {
			return discarded, err
		}
	}
	return false, nil
}

// holdsDiscarded reports whether a task is a discarded event that has the subject, which its id may not cover.
func (ts *Tasks) holdsDiscarded(ctx context.Context, ref layout.TaskRef, subject string) (bool, error) {
	t, err := ts.Load(ctx, ref)
	if err != nil || t.State != layout.Cancelled || ts.outlived(t.Updated) {
		return false, err
	}
	stored, err := ts.subjectOf(ctx, t)
	return err == nil && stored == subject, err
}
