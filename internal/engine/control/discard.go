package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/store"
)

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

// Discard adds the id of a stored event's task to the filter of those that may be discarded.
func (cs *Controls) Discard(ctx context.Context, taskID string) error {
	err := cs.discarding.Submit(ctx, struct{}{}, taskID)[0]
	if err != nil {
		return fmt.Errorf("tell the app of the discard: %w", err)
	}
	cs.lastDiscard.Store(new(time.Now()))
	return nil
}

// Discards returns a test that is true of every id that was discarded at least Delay ago, and
// seldom of another. It returns nil if there is no discard whose task could still be stored.
func (cs *Controls) Discards(ctx context.Context) (mayHold func(taskID string) bool, err error) {
	known, err := cs.current(ctx)
	if err != nil || known.discards.filter == nil || cs.clock.Expired(known.discards.at) {
		return nil, err
	}
	return known.discards.filter.mayHold, nil
}

// AwaitDiscards returns once every instance has noticed what this process has discarded.
func (cs *Controls) AwaitDiscards(ctx context.Context) error {
	last := cs.lastDiscard.Load()
	if last == nil {
		return nil
	}
	return pace.Await(ctx, time.After(cs.clock.Scaled(Delay)-time.Since(*last)))
}

// discardedSince reports whether this process has discarded an event since a time.
func (cs *Controls) discardedSince(t time.Time) bool {
	last := cs.lastDiscard.Load()
	return last != nil && !last.Before(t)
}

func (cs *Controls) addToFilter(ctx context.Context, ids []string) error {
	return db.UntilNoConflict(ctx, func() error { return cs.rewriteFilter(ctx, ids) })
}

func (cs *Controls) rewriteFilter(ctx context.Context, ids []string) error {
	var discards discardsRow
	row, err := cs.db.Get(ctx, cs.db.Table.Control(), discardsKey)
	if err == nil {
		discards, err = layout.Decode[discardsRow](row)
	}
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if cs.clock.Expired(discards.Since) { // Then so has every task in Previous.
		discards = discardsRow{Since: time.Now(), Previous: discards.Current}
	}
	filter, err := unpackIDFilters(discards.Current)
	if err != nil {
		return err
	}
	for _, id := range ids {
		filter.add(id)
	}
	discards.At = time.Now()
	discards.Current = filter.pack()
	return cs.db.Writes.Write(ctx, cs.db.Table.Control(), db.PutOver(row.Version, discardsKey, layout.Encode(&discards)))
}

// knownDiscards is the stored filter, as an instance holds it. The zero value holds nothing.
type knownDiscards struct {
	filter *idFilter
	at     time.Time
}

func discardsIn(row store.Row) (knownDiscards, error) {
	discards, err := layout.Decode[discardsRow](row)
	if err != nil {
		return knownDiscards{}, err
	}
	filter, err := unpackIDFilters(discards.Current, discards.Previous)
	return knownDiscards{filter: filter, at: discards.At}, err
}
