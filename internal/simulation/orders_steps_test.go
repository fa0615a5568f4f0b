package simulation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward"
)

// step is one thing that an order does.
type step struct {
	Kind      stepKind
	Name      string
	Change    change  `json:",omitzero"`
	Account   string  `json:",omitzero"`
	WaitMs    int     `json:",omitzero"`
	Replies   []reply `json:",omitempty"`
	Items     int     `json:",omitzero"`
	AtMost    int     `json:",omitzero"`
	Steps     []step  `json:",omitempty"` // of each item, or of the child
	Tolerated bool    `json:",omitzero"`  // the order goes on if the step fails for good
}

type stepKind string

const (
	moves    stepKind = "move"   // a commit, in the order's partition or another
	charges  stepKind = "charge" // a Step
	ships    stepKind = "ship"   // a Once
	sleeps   stepKind = "sleep"
	awaits   stepKind = "await"
	forks    stepKind = "each"
	calls    stepKind = "child"
	reads    stepKind = "read"    // a read between steps, of a row that keeps changing
	seals    stepKind = "seal"    // the point of no return
	balks    stepKind = "balk"    // a commit that rejects
	exhausts stepKind = "exhaust" // a Step that fails on every attempt
)

// change is what every release after the first has done to a step.
type change string

const (
	added   change = "added"
	removed change = "removed"
	renamed change = "renamed"
)

var errClosed = errors.New("the account is closed")

// nameIn returns what a release calls the step, or nothing if the workflow is not to take it.
func (s step) nameIn(ctx context.Context, release int) string {
	gate := "the change to " + s.Name
	switch {
	case s.Change == added && (release == 0 || !onceward.Added(ctx, gate)):
		return ""
	case s.Change == removed && release > 0 && onceward.Added(ctx, gate):
		return ""
	case s.Change == renamed && release > 0:
		return onceward.Renamed(ctx, s.Name, "new "+s.Name)
	}
	return s.Name
}

func (s step) items() (items []string) {
	for i := range s.Items {
		items = append(items, fmt.Sprintf("%s item %02d", s.Name, i))
	}
	return items
}

// take runs steps one after another. The path names the order, and the item or the child that they belong to.
func (f *orders) take(ctx context.Context, p *process, path string, steps []step) error {
	for _, s := range steps {
		name := s.nameIn(ctx, p.release)
		if name == "" {
			continue
		}
		err := f.takeOne(ctx, p, path+" "+s.Name, name, s)
		final := errors.Is(err, errClosed) || errors.Is(err, onceward.ErrFailed) || errors.Is(err, onceward.ErrOutOfAttempts)
		if final && s.Tolerated {
			continue
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// takeOne takes a step under a name. Its effects are counted under the id, which no release changes.
func (f *orders) takeOne(ctx context.Context, p *process, id, name string, s step) (err error) {
	wait := time.Duration(s.WaitMs) * time.Millisecond
	account := shop.Partition(s.Account)
	call := func(ctx context.Context, key string) (string, error) { return p.call(ctx, id, key, s.Replies) }
	undo := func(ctx context.Context, key string) error {
		_, err := p.call(ctx, "undo "+id, key, s.Replies)
		return err
	}
	switch s.Kind {
	case moves:
		_, err = onceward.Commit(ctx, account, name, func(tx *onceward.Tx) error { return errors.Join(add(tx, id, 1), add(tx, "moves", 1)) })
		undo = func(ctx context.Context, _ string) error { return count(ctx, account, "back", "undo "+id) }
	case charges:
		_, err = onceward.Step(ctx, name, call)
	case ships:
		_, err = onceward.Once(ctx, name, call)
	case calls:
		err = f.callChild(ctx, id, name, s.Steps)
	case sleeps:
		return onceward.Sleep(ctx, name, wait)
	case awaits:
		return f.await(ctx, id, name, wait)
	case forks:
		return f.fork(ctx, p, id, s)
	case reads:
		return quote(ctx, name)
	case seals:
		return f.seal(ctx, id)
	case balks:
		_, err = onceward.Commit(ctx, account, name, func(*onceward.Tx) error { return onceward.Reject(errClosed) })
		return err
	case exhausts:
		_, err = onceward.Step(ctx, name, func(context.Context, string) (bool, error) {
			return false, onceward.NotHappened(errors.New("nobody answers"))
		})
		return err
	}
	if err == nil {
		onceward.Undo(ctx, "undo "+s.Name, undo)
	}
	return err
}

func (f *orders) callChild(ctx context.Context, id, name string, steps []step) error {
	result, err := fulfil.Call(ctx, name, order{ID: id, Steps: steps})
	if err != nil {
		return err
	}
	f.seen.add("success of " + id)
	if result != id {
		f.w.fail(id, "its child's result is %q", result)
	}
	return nil
}

func (f *orders) fork(ctx context.Context, p *process, id string, s step) error {
	var options []onceward.EachOption
	if s.AtMost > 0 {
		options = append(options, onceward.AtMost(s.AtMost))
	}
	return onceward.Each(ctx, s.items(), itself, func(ctx context.Context, item string) error {
		return f.take(ctx, p, id+" "+item, s.Steps)
	}, options...)
}

// await takes the first of two signals, if one comes in time, and records which.
func (f *orders) await(ctx context.Context, id, name string, timeout time.Duration) error {
	var approved, overridden *nod
	err := onceward.AwaitFirst(ctx, name, timeout, approval.Into(&approved), override.Into(&overridden))
	if errors.Is(err, onceward.ErrTimedOut) {
		return nil
	}
	if err != nil {
		return err
	}
	got := *cmp.Or(approved, overridden)
	first, _ := f.taken.LoadOrStore(id, got)
	if first != got || (got.Signal == approval) != (approved != nil) {
		f.w.fail(got.Order, "%s took %v, and then %v", id, first, got)
	}
	return nil
}

// quote fails the workflow if a resume reads something other than the first run did.
func quote(ctx context.Context, name string) error {
	var now number
	err := till.Get(ctx, "moves", &now)
	if err != nil && !errors.Is(err, onceward.ErrNotFound) {
		return err
	}
	first, _, err := onceward.CommitResult(ctx, till, name, func(tx *onceward.Tx) (int, error) { return now.N, add(tx, "moves", 1) })
	if err == nil && first != now.N {
		return onceward.Reject(fmt.Errorf("it read %d, and then %d", first, now.N))
	}
	return err
}

func (f *orders) seal(ctx context.Context, id string) error {
	err := onceward.PointOfNoReturn(ctx)
	if err == nil {
		f.seen.add("seal of " + orderID.FindString(id))
	}
	return err
}
