package invocation_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/parttest"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

var handle = manifest.Function{Name: "Handle", Trigger: manifest.Event, Declaration: "Receipt", Filter: manifest.Filter{Types: []string{"happened", "other"}}}

// handler is a test's handler, which is given its scope.
type handler func(context.Context, *invocation.Scope) error

// deliver runs a handler for an event. The unit may give a business key, or what a person has decided.
func deliver(p *parttest.Process, ev event.Event, unit work.Unit, do handler) (*invocation.Invocation, error) {
	unit.Run = func(ctx context.Context) error {
		scope, err := invocation.Of(ctx)
		if err != nil {
			return err
		}
		return do(ctx, scope)
	}
	return p.Runner().RunEvent(p.Context(), p.Call, p.Functions.ByName[handle.Name], ev, unit, nil)
}

func succeed(context.Context, *invocation.Scope) error { return nil }

func TestIdentityIsTheSameOnlyForTheSameWork(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		identityOf := func(ev event.Event, unit work.Unit) string {
			inv, err := deliver(p, ev, unit, succeed)
			p.Must(err)
			return inv.Identity()
		}
		one := parttest.Event("one", "1")
		two := parttest.Event("two", "2")
		otherType := one
		otherType.Type = "other"
		keyed := work.Unit{BusinessKey: "order"}

		for _, c := range []struct {
			name string
			a, b string
			same bool
		}{
			{"a redelivery", identityOf(one, work.Unit{}), identityOf(one, work.Unit{}), true},
			{"another id", identityOf(one, work.Unit{}), identityOf(two, work.Unit{}), false},
			{"one business key", identityOf(one, keyed), identityOf(two, keyed), true},
			{"one business key in two types", identityOf(one, keyed), identityOf(otherType, keyed), false},
			{"an event that is set apart", identityOf(one, work.Unit{}), identityOf(one, work.Unit{Apart: true}), false},
			{"one that is set apart twice", identityOf(one, work.Unit{Apart: true}), identityOf(one, work.Unit{Apart: true}), true},
		} {
			if (c.a == c.b) != c.same {
				p.Errorf("%s: got the identities %s and %s", c.name, c.a, c.b)
			}
		}
	}, handle)
}

func TestStepOfOtherDataUnderTheSameIDIsRefusedThoughTheHandlerDropsTheError(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		first, err := deliver(p, parttest.Event("id", "1"), work.Unit{}, succeed)
		p.Must(err)
		data, subject := first.Fingerprint()
		meetFirst := func(ctx context.Context, scope *invocation.Scope) error {
			_ = scope.Invocation().Recognise(ctx, "step", data, subject)
			return nil
		}

		again, err := deliver(p, parttest.Event("id", "1"), work.Unit{}, meetFirst)
		outcome := again.Ending(err).Outcome
		if outcome != work.Duplicate {
			p.Errorf("the same data ended as %q", outcome)
		}
		_, err = deliver(p, parttest.Event("id", "2"), work.Unit{}, meetFirst)
		if !errors.Is(err, work.ErrIDReused) {
			p.Errorf("other data gave %v", err)
		}
	}, handle)
}

func TestHandlerThatIgnoresItsDeadlineIsAbandonedAndStillHeard(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		errLate := errors.New("late")
		began := time.Now()
		inv, err := deliver(p, parttest.Event("id", "1"), work.Unit{}, func(context.Context, *invocation.Scope) error {
			time.Sleep(time.Minute)
			return errLate
		})
		if !errors.Is(err, invocation.ErrAbandoned) || time.Since(began) != work.DefaultTimeout+invocation.AbandonAfter {
			p.Errorf("got %v after %s", err, time.Since(began))
		}
		err = <-inv.Late()
		if !errors.Is(err, errLate) {
			p.Errorf("the handler's own error came as %v", err)
		}
		p.Pass(time.Minute) // The process withdraws its report of the handler.
	}, handle)
}

func TestDecisionIsStoredOnlyIfTheHandlerActsOnIt(t *testing.T) {
	errRefused := errors.New("refused")
	for name, c := range map[string]struct {
		then   handler
		stored bool
	}{
		"it succeeds":              {succeed, true},
		"it passes the refusal on": {func(context.Context, *invocation.Scope) error { return errRefused }, false},
		"it takes a step and fails": {func(ctx context.Context, scope *invocation.Scope) error {
			return errors.Join(scope.Act(ctx), errRefused)
		}, true},
	} {
		parttest.Run(t, func(p *parttest.Process) {
			stored := false
			set := func(to bool) func(context.Context) error {
				return func(context.Context) error {
					stored = to
					return nil
				}
			}
			_, _ = deliver(p, parttest.Event("id", "1"), work.Unit{}, func(ctx context.Context, scope *invocation.Scope) error {
				scope.Decide(&invocation.Decision{Step: "commit", Refusal: errRefused, Keep: set(true), Withdraw: set(false)})
				return c.then(ctx, scope)
			})
			if stored != c.stored {
				p.Errorf("when %s, stored is %t", name, stored)
			}
		}, handle)
	}
}

// commitsAfterARead returns a handler that reads a row, and then puts a commit in each of the partitions on its trail.
func commitsAfterARead(partitions ...string) handler {
	return func(ctx context.Context, scope *invocation.Scope) error {
		_ = invocation.Get(ctx, layout.UserPartition("routes", "any"), "any", &struct{}{})
		for _, key := range partitions {
			visit, err := scope.Invocation().Visit(ctx, layout.RowRef{Partition: layout.UserPartition("orders", key), Key: scope.ReceiptKey("pay")})
			if err != nil {
				return err
			}
			err = visit.Record(ctx)
			if err != nil {
				return err
			}
		}
		return nil
	}
}

func TestDeliveryAddsToATrailOnlyAfterFollowingIt(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		ev := parttest.Event("id", "1")
		_, err := deliver(p, ev, work.Unit{}, commitsAfterARead("a"))
		p.Must(err)

		_, err = deliver(p, ev, work.Unit{}, commitsAfterARead("b"))
		if !errors.Is(err, work.ErrPartitionChanged) {
			p.Errorf("going elsewhere gave %v", err)
		}
		p.Link.Break(func(store.Partition, []store.Op) parttest.Fault { return parttest.ReplyLost })
		_, err = deliver(p, ev, work.Unit{}, commitsAfterARead("a", "b"))
		if err != nil {
			p.Errorf("going on from the first delivery's partition gave %v", err)
		}
		p.Link.Break(nil)
		_, err = deliver(p, ev, work.Unit{Forced: true}, commitsAfterARead("c"))
		if err != nil {
			p.Errorf("going elsewhere by force gave %v", err)
		}
	}, handle)
}

func TestAttemptIsCountedForOneInvocationOnly(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		_, err := deliver(p, parttest.Event("id", "1"), work.Unit{}, func(ctx context.Context, scope *invocation.Scope) error {
			ctx = scope.Invocation().Counting(ctx, func() int { return 7 })
			n, known := invocation.Attempt(ctx)
			if n != 7 || !known {
				p.Errorf("under a count of its own: got %d and %t", n, known)
			}
			n, known = invocation.Attempt(p.Runner().Enter(ctx, p.Call, scope.Invocation().Function()))
			if n != 1 || known {
				p.Errorf("in another invocation within it: got %d and %t", n, known)
			}
			return nil
		})
		p.Must(err)
	}, handle)
}
