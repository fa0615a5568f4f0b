package invocation

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
)

// Decision is the outcome of a commit that refused or changed nothing.
//
// Until the handler acts on it, nothing is stored, and the next delivery decides
// afresh. The handler acts on it by changing something else, by running a tail
// step, or by succeeding. The decision is stored before any of those, so every later delivery gets the same one.
//
// Once acted on, it stands whatever the handler returns. Only a person can overrule it,
// or the handler itself, by taking a further step and then trying the same commit again.
type Decision struct {
	// Step names the commit.
	Step string
	// Refusal is nil if the closure succeeded.
	Refusal error
	// Copied means that Refusal was rebuilt from a receipt, so the handler may not recognise it.
	Copied bool
	// Outdated means that the decision is an earlier delivery's, and the closure would now succeed.
	Outdated bool
	// Try is how often the handler that came to the decision had tried the commit before.
	Try int
	// Keep stores the decision. It is nil once the decision is stored.
	Keep     func(context.Context) error
	Withdraw func(context.Context) error

	// storing is held while the decision is stored or withdrawn.
	storing pace.Slots
	// early means that the decision was stored in case the handler acts unseen, and nothing shows that it has.
	early bool
	// snoozed means that the decision's scope asked to run again later.
	snoozed bool
	// handled means that if the invocation fails, it is not by passing the refusal on.
	handled bool
	// followed means that the handler has come to a further step.
	followed bool
	// stepSnoozed means that a further step has asked to run again later.
	stepSnoozed bool
	// setAside means that the decision's item snoozed, so what follows the fan-out does not rest on it.
	setAside atomic.Bool
}

// whyItStands explains why a handler keeps failing with an earlier delivery's decision.
const whyItStands = "an earlier delivery acted on this commit's outcome, so it stands unless this is replayed with --force: " +
	"match it with errors.Is or errors.As and return nil, or, to wait for another, return Snooze from the closure"

// DecideNow is Decide for a handler that may act where the engine cannot see it. The decision
// is stored at once, and withdrawn if the handler takes no further step and asks for another try.
func (s *Scope) DecideNow(ctx context.Context, d *Decision) error {
	s.Decide(d)
	return d.keep(ctx, true)
}

// Decide records a decision that the handler is about to be given.
func (s *Scope) Decide(d *Decision) {
	d.storing = make(pace.Slots, 1)
	// An earlier delivery under a claim stored it at once, and may have died before it could withdraw it.
	d.early = d.Keep == nil && s.inv.fn.Declared().Claims()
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

// Reconsider forgets the decision of a commit that the handler is trying again. One that is stored is
// withdrawn only if the handler has done something since, and has come further than the run that stored it.
// Otherwise a duplicate's retry would overturn what the first delivery announced after its own.
// It returns how often the handler has now tried the commit again after a decision.
func (s *Scope) Reconsider(ctx context.Context, step string) (retries int, err error) {
	s.mu.Lock()
	i := slices.IndexFunc(s.decisions, func(d *Decision) bool { return d.Step == step })
	if i < 0 {
		defer s.mu.Unlock()
		return s.retries[step], nil
	}
	d := s.decisions[i]
	s.decisions = slices.Concat(s.decisions[:i], s.decisions[i+1:])
	if s.retries == nil {
		s.retries = map[string]int{}
	}
	s.retries[step]++
	retries = s.retries[step]
	further := retries > d.Try
	followed := d.followed
	s.mu.Unlock()
	return retries, d.withdrawIf(ctx, func() bool { return further && (followed || d.early) })
}

// Act stores the decisions that the scope's next step may rest on: its own, and
// those of the scopes around it. The other items of a fan-out are not among them.
func (s *Scope) Act(ctx context.Context) error {
	if s.parent != nil {
		err := s.parent.Act(ctx)
		if err != nil {
			return err
		}
	}
	return s.eachDecision(func(d *Decision) error {
		if d.setAside.Load() {
			return nil
		}
		return d.keep(ctx, false)
	})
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
		d.setAside.Store(d.snoozed && s.parent != nil)
	}
	p := s.parent
	if p != nil {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.decisions = append(p.decisions, s.decisions...)
		p.itemSnoozed = p.itemSnoozed || snoozed
	}
}

// conclude settles the decisions of a handler that has returned err, and returns the invocation's error.
func (s *Scope) conclude(ctx context.Context, err error) error {
	if err == nil {
		if s.inv.fn.Declared().Claims() {
			return nil // Its claim keeps it from running again.
		}
		return s.Act(ctx)
	}
	s.end(err)
	code := s.inv.failedCheck.Load()
	if code != nil {
		err = code.Mark(err)
	}
	ctx, cancel := pace.Aside(ctx)
	defer cancel()
	verdict := work.VerdictOf(err)
	var stuck atomic.Bool
	failure := s.eachDecision(func(d *Decision) error {
		asks := d.snoozed || !d.handled // This says whether the handler asks for another decision.
		wantsAnother := (d.Outdated && (asks || !d.followed)) || (d.Copied && !d.handled)
		return d.withdrawIf(ctx, func() bool {
			if (d.early && (asks || verdict.NothingHappened)) || (wantsAnother && s.inv.forced) {
				return true
			}
			stuck.CompareAndSwap(false, wantsAnother)
			return false
		})
	})
	if stuck.Load() {
		err = s.explainStanding(err)
	}
	if failure == nil {
		return err
	}
	failure = fmt.Errorf("%s; then %w", err.Error(), failure)
	if verdict.NothingHappened {
		return work.NotHappened(failure)
	}
	return failure
}

// explainStanding adds to the error of a handler that waits in vain for another decision. Its snooze
// becomes a failure, which in the end a person sees. The caller of an HTTP function has its own patience.
func (s *Scope) explainStanding(err error) error {
	if errors.Is(err, work.ErrSnoozed) && s.inv.fn.Trigger != manifest.HTTP {
		failure := fmt.Errorf("%s (%s)", err.Error(), whyItStands)
		if work.VerdictOf(err).NothingHappened {
			return work.NotHappened(failure)
		}
		return failure
	}
	return fmt.Errorf("%w (%s)", err, whyItStands)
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
	found := reflect.New(kind) // Errors.Is never matches an error that holds a slice or a map.
	return errors.As(err, found.Interface()) && reflect.DeepEqual(found.Elem().Interface(), d.Refusal)
}

func (d *Decision) keep(ctx context.Context, early bool) (err error) {
	err = d.storing.Acquire(ctx)
	if err != nil {
		return err
	}
	defer d.storing.Release()
	d.early = early
	if d.Keep != nil {
		err = d.Keep(ctx)
		if err == nil {
			d.Keep = nil
		}
	}
	return err
}

// withdrawIf removes a stored decision. It asks the condition once nothing else is storing it.
func (d *Decision) withdrawIf(ctx context.Context, condition func() bool) error {
	err := d.storing.Acquire(ctx)
	if err != nil {
		return err
	}
	defer d.storing.Release()
	stored := d.Keep == nil
	if !stored || !condition() {
		return nil
	}
	return d.Withdraw(ctx)
}
