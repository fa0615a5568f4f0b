package engine_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/runtime"
)

var singleShot = idempotency.SingleShot("sends a letter")

// provider is an outside effect, and a handler that records its result.
type provider struct {
	calls  atomic.Int64
	keys   map[string]bool
	answer func() (int64, error)
}

func (r *rig) charges() *provider {
	card := &provider{keys: map[string]bool{}, answer: func() (int64, error) { return 7, nil }}
	r.handle(receipt, func(ctx context.Context, in input) error {
		n, err := onceward.Once(ctx, "charge", func(_ context.Context, key string) (int64, error) {
			card.calls.Add(1)
			card.keys[key] = true
			return card.answer()
		})
		if err != nil {
			return err
		}
		_, err = onceward.Commit(ctx, counters.Partition(in.Key), "record", func(tx *onceward.Tx) error {
			tx.Put("counter", counter{N: n})
			return nil
		})
		return err
	})
	return card
}

func TestOnceIsDoneOrStrandedAfterAnyDeath(t *testing.T) {
	eachDeath(t, func(r *rig, arm func(*process)) {
		card := r.charges()
		victim, survivor := r.start(), r.start()
		arm(victim)
		victim.send("e1", keyA)
		time.Sleep(5 * time.Second)
		victim.mend()
		survivor.deliver("e1", keyA)
		survivor.pass(2*time.Minute, 20*time.Second)
		want(r, "at most one call", card.calls.Load() <= 1, true)
		if r.count("a") != 7 {
			_, err := survivor.in.Engine.Tasks.Resolve(r.Context(), survivor.onlyJob(layout.Stranded), card.calls.Load() == 1, []byte("7"))
			r.must(err)
			survivor.pass(10*time.Second, 10*time.Second)
			want(r, "stranding is logged", r.logged(`"msg":"`+work.LogStranded), 1)
		}
		want(r, "calls", card.calls.Load(), 1)
		want(r, "recorded result", r.count("a"), 7)
		want(r, "attention list", len(r.keys("a|")), 0)
	})
}

func TestOnceShrugsOffAStorageErrorAtAnyStep(t *testing.T) {
	for n := range int64(8) {
		for _, f := range []fault{failBefore, loseReply, sdkRetry} {
			bubble(t, func(r *rig) {
				card := r.charges()
				p := r.start()
				p.always(nth(n+1, anyRequest), f)
				if !p.send("e1", keyA) {
					p.deliver("e1", keyA)
				}
				p.pass(2*time.Minute, time.Minute)
				want(r, "calls", card.calls.Load(), 1)
				want(r, "recorded result", r.count("a"), 7)
				want(r, "stranded", len(p.jobs(layout.Stranded)), 0)
			})
		}
	}
}

// Nothing is redelivered, so only the wake-up that came first can find the claim.
func TestSingleShotClaimWritesItsWakeupFirst(t *testing.T) {
	bubble(t, func(r *rig) {
		r.charges()
		p, sweeper := r.start(), r.start()
		p.once(isClaim, p.dieAfter)
		p.send("e1", keyA)
		sweeper.recover()
		want(r, "effect", sweeper.onlyJob(layout.Stranded).Name, "charge")
	})
}

func TestClaimThatOutlivesItsWakeupIsFenced(t *testing.T) {
	bubble(t, func(r *rig) {
		card := r.charges()
		p, survivor := r.start(), r.start()
		var inFlight func() error
		p.once(isClaim, func(q request, do func() error) error {
			inFlight = do
			return p.dieBefore(q, do)
		})
		p.send("e1", keyA)
		survivor.recover()
		want(r, "the late claim is refused", inFlight() != nil, true)
		survivor.deliver("e1", keyA)
		want(r, "calls", card.calls.Load(), 1)
	})
}

func TestOnlyNotHappenedReleasesAClaim(t *testing.T) {
	for name, c := range map[string]struct {
		answer   func() (int64, error)
		stranded bool
	}{
		"not happened": {func() (int64, error) { return 0, onceward.NotHappened(errInjected) }, false},
		"unknown":      {func() (int64, error) { return 0, errInjected }, true},
		"rejected":     {func() (int64, error) { return 0, onceward.Reject(errInjected) }, true},
		"partly known": {func() (int64, error) { return 0, errors.Join(onceward.NotHappened(errInjected), errInjected) }, true},
		"panic":        {func() (int64, error) { panic("boom") }, true},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				card := r.charges()
				working := card.answer
				card.answer = c.answer
				p := r.start()
				want(r, "stored and acknowledged", p.send("e1", keyA), c.stranded)
				card.answer = working
				p.deliver("e1", keyA)
				p.recover()
				if c.stranded {
					want(r, "calls", card.calls.Load(), 1)
					job := p.onlyJob(layout.Stranded)
					_, err := p.in.Engine.Tasks.Retry(r.Context(), job, task.RetryOptions{})
					want(r, "retry without force", err, task.ErrMayHaveHappened)
					_, err = p.in.Engine.Tasks.Retry(r.Context(), job, task.RetryOptions{Force: true})
					r.must(err)
					p.pass(10*time.Second, 10*time.Second)
				}
				want(r, "calls", card.calls.Load(), 2)
				want(r, "provider keys", len(card.keys), 1)
				want(r, "recorded result", r.count("a"), 7)
			})
		})
	}
}

func TestDeathAfterAnEventsClaim(t *testing.T) {
	for _, declared := range []idempotency.Declaration{leased, singleShot} {
		t.Run(declared.String(), func(t *testing.T) {
			bubble(t, func(r *rig) {
				var runs int
				r.handle(declared, func(context.Context, input) error {
					runs++
					return nil
				})
				p, survivor := r.start(), r.start()
				p.once(isClaim, p.dieAfter)
				p.send("e1", keyA)
				survivor.deliver("e1", keyA)
				want(r, "runs under the live claim", runs, 0)
				survivor.recover()
				survivor.deliver("e1", keyA)
				if declared == leased {
					want(r, "runs", runs, 1)
					return
				}
				want(r, "runs", runs, 0)
				want(r, "stranded event", survivor.onlyJob(layout.Stranded).EventID, "e1")
			})
		})
	}
}

func TestDuplicateUnderALiveClaimIsKeptInCaseThatFails(t *testing.T) {
	bubble(t, func(r *rig) {
		var runs atomic.Int64
		fail := make(chan struct{})
		r.handle(leased, func(context.Context, input) error {
			if runs.Add(1) > 1 {
				return nil
			}
			<-fail
			return errInjected
		})
		p := r.start()
		wait := background(func() { p.send("e1", keyA) })
		p.deliver("e1", keyA)
		p.deliver("e1", keyA)
		want(r, "runs", runs.Load(), 1)
		close(fail)
		wait()
		p.recover()
		want(r, "runs", runs.Load(), 2)
	})
}

func TestSingleShotJobStrandsAndIsResolved(t *testing.T) {
	for _, happened := range []bool{true, false} {
		bubble(t, func(r *rig) {
			s := r.schedules(singleShot, incrementAndFinish, runtime.MaxAttempts(1))
			p, worker := r.start(), r.start()
			p.deliver("e1", keyA)
			worker.once(isClaim, worker.dieAfter)
			worker.runJob(p.dueEvent(s.at))
			p.recover()
			_, err := p.in.Engine.Tasks.Resolve(r.Context(), p.onlyJob(layout.Stranded), happened, nil)
			r.must(err)
			p.recover()
			p.onlyJob(layout.Done)
			want(r, "it ran again", r.count("a") == 1, !happened)
		})
	}
}
