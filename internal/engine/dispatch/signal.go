package dispatch

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/store"
)

// signalsPerRun lets one batch delete the signals that a run has carried, however large they are.
const signalsPerRun = 25

// carrier stands in for a function when a task moves signals.
var carrier = &work.Function{Function: manifest.Function{Name: manifest.ReplayFunction, Declaration: string(declaration.Leased)}}

// carrying returns the runnable of a task whose work is to make commits.
func (d *Dispatcher) carrying(call work.Call, do func(ctx context.Context, claim layout.Task) error) runnable {
	return runnable{timeout: carrier.Timeout(), run: func(ctx context.Context, claim layout.Task, _ work.Unit) (*invocation.Invocation, error) {
		unit := work.Unit{Run: func(ctx context.Context) error { return do(ctx, claim) }}
		return d.runner.RunJob(ctx, call, carrier, event.Event{ID: claim.Ref.ID, Trace: claim.Trace}, unit, claim)
	}}
}

// looseSignal sends a signal to its key. One that was stored because nothing took it is sent only when a person asks.
func (d *Dispatcher) looseSignal(call work.Call, _ *work.Function, t layout.Task, payload []byte) (runnable, error) {
	if t.Reason != "" && len(t.History) == 0 {
		return runnable{}, errors.New(t.Reason)
	}
	signal, err := layout.DecodeSignal(payload)
	return d.carrying(call, func(ctx context.Context, _ layout.Task) error {
		err := commit.DeliverSignal(ctx, signal)
		if err != nil {
			return fmt.Errorf("a signal for %.100q was not taken: %w", signal.Key, err)
		}
		return nil
	}), err
}

// mailbag empties a bag in order. Each signal has a commit of its own, so a run that is repeated moves none twice.
func (d *Dispatcher) mailbag(call work.Call, _ *work.Function, _ layout.Task, payload []byte) (runnable, error) {
	var e emptying
	err := codec.Unmarshal(payload, &e.label)
	r := d.carrying(call, func(ctx context.Context, claim layout.Task) error { return e.run(ctx, d.db, claim) })
	r.keep = e.keep
	return r, err
}

// emptying is one run of a mailbag.
type emptying struct {
	label layout.Label
	moved []store.Row
	// emptied is how many of the bag's first signals are known to have left it.
	emptied int
}

func (e *emptying) run(ctx context.Context, from store.Reader, bag layout.Task) error {
	rows, err := seq.Collect(from.Range(ctx, bag.Ref.Partition, layout.WithPrefix(bag.InboxPrefix(), signalsPerRun)))
	if err != nil {
		return fmt.Errorf("read the signals: %w", err)
	}
	for _, row := range rows {
		message, err := layout.LoadMessage(ctx, from, bag.Ref.Partition, row)
		if err != nil {
			return err
		}
		err = commit.MoveSignal(ctx, row.Key, e.label, message)
		if err != nil {
			return err
		}
		e.moved = append(e.moved, row)
	}
	if len(rows) < signalsPerRun {
		e.emptied = bag.Workflow.Signals
	}
	return nil
}

// keep takes the signals that were moved out of the bag, in the write that ends the run.
func (e *emptying) keep(bag *layout.Task) {
	bag.Workflow.Taken = max(bag.Workflow.Taken+len(e.moved), e.emptied)
	bag.Chunks = nil
	for _, row := range e.moved {
		bag.Chunks = append(bag.Chunks, layout.BodyOf(row).Deletes(row.Key, "")...)
	}
}
