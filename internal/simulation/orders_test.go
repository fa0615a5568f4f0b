package simulation

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
)

// orders runs workflows whose steps are drawn at random, and signals, cancels and deploys over them.
// Whatever befalls one, it must end with every step taken once, or with every step undone.
// This file has its functions. The files beside it have the steps, the plan and the checks.
type orders struct {
	w       *world
	limited bool
	sent    []order
	nods    []nod
	seen    tally    // what handlers have been told, such as that a child has succeeded
	taken   sync.Map // the signal that each step has taken
}

// order is a workflow's payload, and the program that it runs.
type order struct {
	ID    string
	Steps []step
	Then  []step `json:",omitempty"` // what it restarts with

	Restarted bool `json:",omitzero"`
}

// nod asks for a signal to be sent, by a commit in some partition.
type nod struct {
	ID, Order, From string
	Signal          onceward.Signal[nod]
	Number          int // in the order of that partition's commits
}

const (
	shop onceward.Table = "shop"

	orderPlaced    onceward.EventType[order]  = "order.placed"
	orderCancelled onceward.EventType[string] = "order.cancelled"
	orderApproved  onceward.EventType[nod]    = "order.approved"

	fulfil   onceward.Workflow[order, string] = "order.fulfil"
	approval onceward.Signal[nod]             = "approval"
	override onceward.Signal[nod]             = "override"
	reached  onceward.Progress[string]        = "reached"
)

var (
	desk = shop.Partition("desk") // where the workflows live
	till = shop.Partition("till")
)

func newOrders(w *world) feature { return &orders{w: w, limited: w.luck.roll("orders").chance(0.2)} }

func (f *orders) register(app *runtime.App, p *process) {
	var options []runtime.Option
	if f.limited {
		options = append(options, runtime.Concurrency(2))
	}
	runtime.OnWorkflow(app, "Fulfil", fulfil, func(ctx context.Context, job onceward.Job[order]) (string, error) {
		return f.fulfil(ctx, p, job)
	}, options...)
	runtime.OnEvent(app, "Place", orderPlaced, receipt, onData(f.place))
	runtime.OnEvent(app, "Cancel", orderCancelled, receipt, onData(f.cancel))
	runtime.OnEvent(app, "Approve", orderApproved, receipt, onData(f.approve))
	runtime.OnHTTP(app, "Outcome", "GET /api/orders/{id}", converges, f.outcome)
}

func (f *orders) fulfil(ctx context.Context, p *process, job onceward.Job[order]) (string, error) {
	o := job.Data
	defer p.occupy("the claim on "+job.ID, 1, o.ID)()
	if o.Restarted {
		f.seen.add("restart of " + o.ID)
	}
	err := f.take(ctx, p, o.ID, o.Steps)
	if err != nil {
		return "", err
	}
	if len(o.Then) > 0 {
		return "", job.Restart(order{ID: o.ID, Steps: o.Then, Restarted: true})
	}
	reached.Report(ctx, "the end")
	return o.ID, nil
}

func (f *orders) place(ctx context.Context, o order) error {
	_, err := onceward.Commit(ctx, desk, "place", func(tx *onceward.Tx) error {
		fulfil.Start(tx, o.ID, o)
		return nil
	})
	return err
}

func (f *orders) cancel(ctx context.Context, id string) error {
	_, err := onceward.Commit(ctx, desk, "cancel", func(tx *onceward.Tx) error {
		tx.Put("cancelled "+id, number{1})
		return tx.CancelJob(id)
	})
	if errors.Is(err, onceward.ErrNotPending) || errors.Is(err, onceward.ErrNotFound) {
		return nil
	}
	return err
}

func (f *orders) approve(ctx context.Context, n nod) error {
	_, err := onceward.Commit(ctx, shop.Partition(n.From), "approve", func(tx *onceward.Tx) error {
		sent, err := read(tx, "nods")
		numbered := n
		numbered.Number = sent + 1
		tx.Put("nods", number{numbered.Number})
		n.Signal.Send(tx, desk, n.Order, numbered)
		return err
	})
	return err
}

func (f *orders) outcome(reply http.ResponseWriter, r *http.Request) {
	id := r.PathValue("id")
	result, err := fulfil.Result(r.Context(), desk, id)
	if err == nil && result == id {
		result, err = reached.Get(r.Context(), desk, id)
	}
	switch {
	case errors.Is(err, onceward.ErrFailed):
		result = "failed"
	case errors.Is(err, onceward.ErrCancelled):
		result = "cancelled"
	case err != nil:
		result = err.Error()
	}
	fmt.Fprint(reply, result)
}
