package effect_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/effect"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/parttest"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
)

var (
	handle     = manifest.Function{Name: "Handle", Trigger: manifest.Event, Declaration: "Leased"}
	errTimeout = errors.New("the provider did not answer")
)

// deliver runs a handler for one and the same event.
func deliver(p *parttest.Process, handler func(context.Context) error) error {
	runner := p.Runner(parttest.With(effect.New(p.DB.Table, p.Tasks, p.Clock)))
	_, err := runner.RunEvent(p.Context(), p.Call, p.Functions.ByName[handle.Name], parttest.Event("id", "{}"), work.Unit{Run: handler}, nil)
	return err
}

// provider is what an effect calls.
type provider struct {
	keys    []string // There is one for each call.
	failure error
}

// charge delivers the event to a handler that calls the provider in a Once, and returns that one's result.
func (pr *provider) charge(p *parttest.Process) (result effect.Result, err error) {
	err = deliver(p, func(ctx context.Context) (err error) {
		result, err = effect.Once(ctx, "charge", codec.ResultShapeOf[string](), func(_ context.Context, key string) (effect.Result, error) {
			pr.keys = append(pr.keys, key)
			return effect.Result{JSON: []byte(`"paid"`)}, pr.failure
		})
		return err
	})
	return result, err
}

func TestOnceGivesALaterDeliveryItsStoredResult(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		var bank provider
		_, err := bank.charge(p)
		p.Must(err)
		result, err := bank.charge(p.Deploy(handle))
		if string(result.JSON) != `"paid"` || err != nil || len(bank.keys) != 1 {
			p.Errorf("got %s and %v after %d calls", result.JSON, err, len(bank.keys))
		}
	}, handle)
}

func TestOnceThatMayHaveHappenedWaitsForAPerson(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		bank := provider{failure: errTimeout}
		_, first := bank.charge(p)
		bank.failure = nil
		p.Pass(time.Hour)
		_, second := bank.charge(p)
		if !errors.Is(first, work.ErrStranded) || !errors.Is(second, work.ErrStranded) || len(bank.keys) != 1 {
			p.Errorf("got %v, and then %v, after %d calls", first, second, len(bank.keys))
		}
	}, handle)
}

func TestOnceThatDidNotHappenRunsAgainWithTheSameKey(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		bank := provider{failure: work.NotHappened(errTimeout)}
		_, err := bank.charge(p)
		if !errors.Is(err, errTimeout) {
			p.Fatalf("got %v", err)
		}
		bank.failure = nil
		_, err = bank.charge(p)
		if err != nil || len(bank.keys) != 2 || bank.keys[0] != bank.keys[1] {
			p.Errorf("got %v after calls with the keys %q", err, bank.keys)
		}
	}, handle)
}

func TestClaimKeepsDuplicatesOutAndCountsAttempts(t *testing.T) {
	parttest.Run(t, func(p *parttest.Process) {
		claimed := func(handler func(context.Context) error) error {
			return deliver(p, func(ctx context.Context) error { return effect.Claimed(ctx, handler) })
		}
		mustNotRun := func(context.Context) error { return errors.New("the duplicate ran") }

		var meanwhile error
		err := claimed(func(context.Context) error {
			meanwhile = claimed(mustNotRun)
			return errTimeout
		})
		if !errors.Is(err, errTimeout) || work.CodeOf(meanwhile) != work.CodeClaimed {
			p.Errorf("the first delivery got %v, and one beside it %v", err, meanwhile)
		}
		p.Must(claimed(func(ctx context.Context) error {
			n, known := invocation.Attempt(ctx)
			if n != 2 || !known {
				p.Errorf("the retry is attempt %d, and known is %t", n, known)
			}
			return nil
		}))
		p.Must(claimed(mustNotRun))
	}, handle)
}
