package simulation

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
)

// orders runs workflows whose steps are drawn at random, and signals and cancels them.
// Whatever befalls one, it must end with every step taken once, or with every step undone.
type orders struct {
	w    *world
	sent []order
	nods []nod
}

type order struct {
	ID    string
	Steps []step
}

// step is one thing that an order does.
type step struct {
	Kind    stepKind
	Name    string
	Account string  `json:",omitzero"`
	WaitMs  int     `json:",omitzero"`
	Replies []reply `json:",omitempty"`
	Items   int     `json:",omitzero"`
	Steps   []step  `json:",omitempty"` // of each item
}

type stepKind string

const (
	moves   stepKind = "move"   // a commit, in the order's partition or another
	charges stepKind = "charge" // a Step
	ships   stepKind = "ship"   // a Once
	sleeps  stepKind = "sleep"
	awaits  stepKind = "await"
	forks   stepKind = "each"
	balks   stepKind = "balk" // a commit that rejects
)

const (
	shop onceward.Table = "shop"

	orderPlaced    onceward.EventType[order]  = "order.placed"
	orderCancelled onceward.EventType[string] = "order.cancelled"
	orderApproved  onceward.EventType[nod]    = "order.approved"

	fulfil   onceward.Workflow[order, string] = "order.fulfil"
	approval onceward.Signal[string]          = "approval"
)

// nod asks for a signal to be sent, by a commit in some partition.
type nod struct{ ID, Order, From string }

var (
	desk    = shop.Partition("desk")
	orderID = regexp.MustCompile(`order-\d+`)
)

func newOrders(w *world) feature { return &orders{w: w} }

func (f *orders) register(app *runtime.App, p *process) {
	runtime.OnWorkflow(app, "Fulfil", fulfil, func(ctx context.Context, job onceward.Job[order]) (string, error) {
		defer p.occupy("the claim on "+job.ID, 1, job.ID)()
		return job.ID, f.take(ctx, p, job.ID, job.Data.Steps)
	})
	runtime.OnEvent(app, "Place", orderPlaced, receipt, onData(func(ctx context.Context, o order) error {
		_, err := onceward.Commit(ctx, desk, "place", func(tx *onceward.Tx) error {
			fulfil.Start(tx, o.ID, o)
			return nil
		})
		return err
	}))
	runtime.OnEvent(app, "Cancel", orderCancelled, receipt, onData(func(ctx context.Context, id string) error {
		_, err := onceward.Commit(ctx, desk, "cancel", func(tx *onceward.Tx) error {
			tx.Put("cancelled "+id, number{1})
			return tx.CancelJob(id)
		})
		if errors.Is(err, onceward.ErrNotPending) || errors.Is(err, onceward.ErrNotFound) {
			return nil
		}
		return err
	}))
	runtime.OnEvent(app, "Approve", orderApproved, receipt, onData(func(ctx context.Context, n nod) error {
		_, err := onceward.Commit(ctx, shop.Partition(n.From), "approve", func(tx *onceward.Tx) error {
			approval.Send(tx, desk, n.Order, n.ID)
			return nil
		})
		return err
	}))
	runtime.OnHTTP(app, "Outcome", "GET /api/orders/{id}", converges, func(reply http.ResponseWriter, r *http.Request) {
		result, err := fulfil.Result(r.Context(), desk, r.PathValue("id"))
		switch {
		case errors.Is(err, onceward.ErrFailed):
			result = "failed"
		case errors.Is(err, onceward.ErrCancelled):
			result = "cancelled"
		case err != nil:
			result = err.Error()
		}
		fmt.Fprint(reply, result)
	})
}

// take runs steps one after another. The path names the order, and the item that they belong to.
func (f *orders) take(ctx context.Context, p *process, path string, steps []step) error {
	for _, s := range steps {
		err := f.takeOne(ctx, p, path+" "+s.Name, s)
		if err != nil {
			return err
		}
	}
	return nil
}

func (f *orders) takeOne(ctx context.Context, p *process, id string, s step) (err error) {
	wait := time.Duration(s.WaitMs) * time.Millisecond
	call := func(ctx context.Context, key string) (string, error) { return p.call(ctx, id, key, s.Replies) }
	undo := func(ctx context.Context, key string) error {
		_, err := p.call(ctx, "undo "+id, key, s.Replies)
		return err
	}
	switch s.Kind {
	case moves:
		err = move(ctx, s.Account, s.Name, id)
		undo = func(ctx context.Context, _ string) error { return move(ctx, s.Account, "back", "undo "+id) }
	case charges:
		_, err = onceward.Step(ctx, s.Name, call)
	case ships:
		_, err = onceward.Once(ctx, s.Name, call)
	case sleeps:
		return onceward.Sleep(ctx, s.Name, wait)
	case awaits:
		return f.await(ctx, s.Name, id, wait)
	case forks:
		return onceward.Each(ctx, s.items(), itself, func(ctx context.Context, item string) error {
			return f.take(ctx, p, id+" "+item, s.Steps)
		})
	case balks:
		_, err = onceward.Commit(ctx, shop.Partition(s.Account), s.Name, func(*onceward.Tx) error {
			return onceward.Reject(errors.New("the account is closed"))
		})
		return err
	}
	if err == nil {
		onceward.Undo(ctx, "undo "+s.Name, undo)
	}
	return err
}

func move(ctx context.Context, account, name, id string) error {
	return count(ctx, shop.Partition(account), name, id)
}

// await takes a signal, if one comes in time, and records which.
func (f *orders) await(ctx context.Context, name, id string, timeout time.Duration) error {
	signal, err := approval.Await(ctx, name, timeout)
	if errors.Is(err, onceward.ErrTimedOut) {
		return nil
	}
	if err != nil {
		return err
	}
	if f.w.tries.add("signal "+signal+" by "+id) == 1 {
		f.w.expect(signal, "steps that took the signal", f.w.tries.add("signal "+signal), 1)
		f.w.expect(id, "signals that the step took", f.w.tries.add("signal by "+id), 1)
	}
	return nil
}

func (s step) items() (items []string) {
	for i := range s.Items {
		items = append(items, fmt.Sprintf("%s item %02d", s.Name, i))
	}
	return items
}

func planSteps(d dice, prefix string, most int, kinds ...stepKind) (steps []step) {
	for i := range 1 + d.IntN(most) {
		s := step{Kind: pick(d, kinds...)}
		s.Name = fmt.Sprint(prefix, s.Kind, i)
		switch s.Kind {
		case moves, balks:
			s.Account = pick(d, desk.Key, "till", "safe")
		case charges, ships:
			s.Replies = planReplies(d)
		case sleeps, awaits:
			s.WaitMs = 1 + int(d.upTo(time.Second, 40*time.Second).Milliseconds())
		case forks:
			s.Items = 1 + d.IntN(3)
			s.Steps = planSteps(d, "its ", 2, moves, moves, charges, sleeps)
		}
		steps = append(steps, s)
	}
	return steps
}

func (f *orders) plan(d dice) {
	w := f.w
	for _, a := range arrivals(d, "order", 4) {
		o := order{ID: a.id, Steps: planSteps(d, "", 5, moves, moves, moves, charges, charges, ships, sleeps, awaits, forks)}
		if d.chance(0.25) {
			o.Steps = append(o.Steps, planSteps(d, "last ", 1, balks)...)
		}
		f.sent = append(f.sent, o)
		send(w, a.at, orderPlaced, o.ID, o)
		if d.chance(0.4) {
			send(w, a.at+d.upTo(20*w.latency, 5*time.Second, time.Minute), orderCancelled, "cancel "+o.ID, o.ID)
		}
		for _, s := range o.Steps {
			if s.Kind == awaits && d.chance(0.8) {
				n := nod{ID: o.ID + " nod for " + s.Name, Order: o.ID, From: pick(d, desk.Key, "till")}
				f.nods = append(f.nods, n)
				send(w, a.at+d.upTo(0, 30*time.Second), orderApproved, n.ID, n)
			}
		}
	}
}

func (f *orders) check() {
	w := f.w
	for _, o := range f.sent {
		request := func(*process) *http.Request { return newRequest(http.MethodGet, "/api/orders/"+o.ID, nil) }
		reply := w.serve(w.luck.roll("outcome"), request, time.Minute)
		outcome := reply.Body.String()
		balked := o.Steps[len(o.Steps)-1].Kind == balks
		cancelled := w.stored(desk, "cancelled "+o.ID) > 0
		completed := outcome == o.ID
		allowed := completed && !balked && !cancelled || outcome == "failed" && balked || outcome == "cancelled" && cancelled
		if !allowed {
			w.fail(o.ID, "its outcome is %q, though balked is %t and cancelled is %t", outcome, balked, cancelled)
		}
		f.checkSteps(o.ID, o.Steps, completed)
	}
	for _, n := range f.nods {
		if w.tries.of("signal "+n.ID) == 0 && w.discards.of("signal for "+n.Order) == 0 {
			w.fail(n.Order, "the signal %q was neither taken nor listed for a person", n.ID)
		}
	}
}

// checkSteps checks that every step was taken and stands, or else that each that was taken has been undone.
func (f *orders) checkSteps(path string, steps []step, completed bool) {
	w := f.w
	subject := orderID.FindString(path)
	for _, s := range steps {
		id := path + " " + s.Name
		taken, undone := 0, w.provider.keys.of("undo "+id)
		switch s.Kind {
		case moves:
			taken = w.stored(shop.Partition(s.Account), id)
			undone = w.stored(shop.Partition(s.Account), "undo "+id)
		case charges:
			taken = w.provider.keys.of(id)
		case ships:
			taken = w.provider.byID.of(id)
		default:
			for _, item := range s.items() {
				f.checkSteps(id+" "+item, s.Steps, completed)
			}
			continue
		}
		if completed || taken > 1 {
			w.expect(subject, "effects of "+id, taken, 1)
		}
		w.expect(subject, "undoings of "+id, undone, taken*oneIf(!completed))
	}
}
