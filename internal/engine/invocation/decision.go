package invocation

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
)

// Decision is the outcome of a commit that refused or changed nothing.
//
// Until the handler acts on it, nothing is stored, and the next delivery decides
// afresh. The handler acts on it by changing something else, by running a tail
// step, or by succeeding. The decision is stored before any of those, so every later delivery gets the same one.
//
// The handler can still ask for another try, by snoozing or by returning the
// refusal as its own error. A stored decision is then withdrawn. To pass on what a
// later step returned is not to ask, even if that is a snooze or the very same error.
type Decision struct {
	Step     string                      // names the commit
	Refusal  error                       // nil if the closure succeeded
	Copied   bool                        // Refusal was rebuilt from a receipt, so the handler may not recognise it
	Keep     func(context.Context) error // stores it; nil once it is stored
	Withdraw func(context.Context) error

	storing     pace.Slots // held while it is stored or withdrawn
	early       bool       // it was stored in case the handler acts unseen, and nothing shows that it has
	snoozed     bool       // its scope asked to run again later
	handled     bool       // if the invocation fails, it is not by passing the refusal on
	followed    bool       // the handler has come to a further step
	stepSnoozed bool       // a further step has asked to run again later
}

// howToRecognise explains why a handler keeps failing with an earlier delivery's refusal.
const howToRecognise = "an earlier delivery acted on this refusal, so it stands: match it with errors.Is, or with errors.As and its own type"

// DecideNow is Decide for a handler that may act where the engine cannot see it. The
// decision is stored at once, and withdrawn if the handler fails with no further step.
func (s *Scope) DecideNow(ctx context.Context, d *Decision) error {
	s.Decide(d)
	return d.keep(ctx, true)
}

// Decide records a decision that the handler is about to be given.
func (s *Scope) Decide(d *Decision) {
	d.storing = make(pace.Slots, 1)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.decisions = append(s.decisions, d)
}

// StepEnded tells the decisions that came before a step how it ended.
func (s *Scope) StepEnded(step string, err error) {
	if s.parent != nil {
		s.parent.StepEnded(step, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, d := range s.decisions {
		if d.Step == step {
			continue
		}
		d.followed = true
		d.handled = d.handled || d.carriedBy(err)
		d.stepSnoozed = d.stepSnoozed || errors.Is(err, work.ErrSnoozed)
	}
}

// Reconsider forgets the decision of a commit that the handler is trying again.
func (s *Scope) Reconsider(ctx context.Context, step string) error {
	s.mu.Lock()
	var d *Decision
	if i := slices.IndexFunc(s.decisions, func(d *Decision) bool { return d.Step == step }); i >= 0 {
		d, s.decisions = s.decisions[i], slices.Concat(s.decisions[:i], s.decisions[i+1:])
	}
	s.mu.Unlock()
	if d == nil {
		return nil
	}
	return d.withdraw(ctx)
}

// Act stores the decisions that the scope's next step may rest on: its own, and
// those of the scopes around it. The other items of a fan-out are not among them.
func (s *Scope) Act(ctx context.Context) error {
	if s.parent != nil {
		if err := s.parent.Act(ctx); err != nil {
			return err
		}
	}
	return s.eachDecision(func(d *Decision) error { return d.keep(ctx, false) })
}

func (s *Scope) eachDecision(do func(*Decision) error) error {
	s.mu.Lock()
	decisions := s.decisions
	s.mu.Unlock()
	if len(decisions) == 0 {
		return nil
	}
	var group errgroup.Group
	group.SetLimit(EachWidth)
	for _, d := range decisions {
		group.Go(func() error { return do(d) })
	}
	return group.Wait()
}

// end notes what a scope's error says about its decisions, and hands them to the scope around it.
func (s *Scope) end(err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	snoozed := errors.Is(err, work.ErrSnoozed)
	for _, d := range s.decisions {
		d.snoozed = d.snoozed || snoozed && !s.itemSnoozed && !d.stepSnoozed
		d.handled = d.handled || !d.carriedBy(err)
	}
	if p := s.parent; p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.decisions, p.itemSnoozed = append(p.decisions, s.decisions...), p.itemSnoozed || snoozed
	}
}

// conclude settles the decisions of a handler that has returned err, and returns the invocation's error.
func (s *Scope) conclude(ctx context.Context, err error) error {
	if err == nil {
		if s.Invocation.Function.Declared().Claims() {
			return nil // its claim keeps it from running again
		}
		return s.Act(ctx)
	}
	s.end(err)
	if code := s.Invocation.failedCheck.Load(); code != nil {
		err = code.Mark(err)
	}
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	verdict := work.VerdictOf(err)
	var unrecognised atomic.Bool
	failure := s.eachDecision(func(d *Decision) error {
		switch {
		case d.early, d.snoozed:
			return d.withdraw(ctx)
		case d.handled, verdict.Poison:
			return nil
		case d.Copied && !d.followed && !s.Invocation.Forced && !s.Invocation.Function.Declared().Claims():
			// The delivery that stored it went on from here, so this one has mistaken it for another error.
			// Only a handler with a claim stores a decision that it may never have acted on.
			unrecognised.Store(true)
			return nil
		}
		return d.withdraw(ctx)
	})
	if unrecognised.Load() {
		err = fmt.Errorf("%w (%s)", err, howToRecognise)
	}
	if failure == nil {
		return err
	}
	if failure = fmt.Errorf("%s; then %w", err.Error(), failure); verdict.NothingHappened {
		return work.NotHappened(failure)
	}
	return failure
}

// carriedBy reports whether err passes the decision's refusal on.
func (d *Decision) carriedBy(err error) bool {
	if d.Refusal == nil || err == nil {
		return false
	}
	kind := reflect.TypeOf(d.Refusal)
	if kind.Comparable() {
		return errors.Is(err, d.Refusal)
	}
	found := reflect.New(kind) // errors.Is never matches an error that holds a slice or a map
	return errors.As(err, found.Interface()) && reflect.DeepEqual(found.Elem().Interface(), d.Refusal)
}

func (d *Decision) keep(ctx context.Context, early bool) (err error) {
	if err := d.storing.Acquire(ctx); err != nil {
		return err
	}
	defer d.storing.Release()
	if d.early = early; d.Keep != nil {
		if err = d.Keep(ctx); err == nil {
			d.Keep = nil
		}
	}
	return err
}

func (d *Decision) withdraw(ctx context.Context) error {
	if err := d.storing.Acquire(ctx); err != nil {
		return err
	}
	defer d.storing.Release()
	if d.Keep != nil {
		return nil // it was never stored
	}
	return d.Withdraw(ctx)
}
