package engine_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/runtime"
)

func TestFanOutReleasesAClaimOnlyIfNoItemHappened(t *testing.T) {
	for _, refusal := range []func() error{
		func() error { return onceward.NotHappened(errInjected) },
		func() error { return onceward.Snooze(time.Second) },
	} {
		for stranded, items := range [][]string{{"refused"}, {"sent", "refused"}} {
			bubble(t, func(r *rig) {
				var letters atomic.Int64
				r.handle(singleShot, func(ctx context.Context, _ input) error {
					return onceward.Each(ctx, items, strings.Clone, func(_ context.Context, item string) error {
						if item == "refused" {
							return refusal()
						}
						letters.Add(1)
						return nil
					})
				})
				p := r.start()
				p.send("e1", keyA)
				p.send("e1", keyA)
				want(r, "letters", int(letters.Load()), len(items)-1)
				want(r, "stranded", len(p.jobs(layout.Stranded)), stranded)
			})
		}
	}
}

// causelessError is the kind of error that may have causes, and has none.
type causelessError struct{}

func (causelessError) Error() string   { return "the provider timed out" }
func (causelessError) Unwrap() []error { return nil }

func TestErrorWithNoCausesAsksForNothing(t *testing.T) {
	bubble(t, func(r *rig) {
		want(r, "outcome", work.OutcomeOf(causelessError{}), work.Failed)
		r.charges().answer = func() (int64, error) { return 0, causelessError{} }
		p := r.start()
		p.send("e1", keyA)
		p.onlyJob(layout.Stranded)
	})
}

func TestJobRunsUnderItsHandlersPresentDeclaration(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.schedules(leased, incrementAndFinish)
		r.start().deliver("e1", keyA)

		var runs int
		r.app = runtime.New()
		r.schedules(singleShot, func(context.Context, onceward.Job[input]) error {
			runs++
			return errInjected
		})
		newer := r.start()
		newer.runJob(newer.dueEvent(s.at))
		newer.pass(time.Minute, 20*time.Second)
		want(r, "runs", runs, 1)
		newer.onlyJob(layout.Stranded)
	})
}

// The claim takes nine seconds to write and cannot be renewed, so only the
// handler's context can keep its run from reaching into the next.
func TestSlowClaimDoesNotLetAJobRunPastIt(t *testing.T) {
	bubble(t, func(r *rig) {
		var runs overlap
		s := r.schedules(leased, func(ctx context.Context, _ onceward.Job[input]) error {
			defer runs.begin()()
			<-ctx.Done()
			return ctx.Err()
		})
		slow, other := r.start(), r.start()
		slow.deliver("e1", keyA)
		due := slow.dueEvent(s.at)
		raw, err := due.MarshalJSON()
		r.must(err)
		open := slow.gate(isClaim)
		wait := background(func() { want(r, "acknowledged", slow.post("Run", "event", string(raw)), true) })
		time.Sleep(9 * time.Second)
		slow.always(func(q request) bool { return len(q.ops) > 0 }, failBefore)
		open()
		time.Sleep(22 * time.Second)
		other.runJob(due)
		wait()
		want(r, "runs", runs.all.Load(), 2)
		want(r, "runs side by side", runs.overlapping.Load(), 0)
	})
}

// JSON makes six characters of a control character, and the history is one column.
func TestBinaryErrorsDoNotOverflowAJobsHistory(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.schedules(leased, func(context.Context, onceward.Job[input]) error {
			return textError("the provider said " + strings.Repeat("\x01", 2000))
		})
		p := r.start()
		p.deliver("e1", keyA)
		time.Sleep(time.Until(s.at))
		p.pass(4*time.Hour, 10*time.Minute)
		reason := p.onlyJob(layout.Quarantined).Reason
		want(r, reason+" names the cause", strings.HasPrefix(reason, "the provider said"), true)
	})
}

type textError string

func (e textError) Error() string { return string(e) }

// The process lives, and knows that it never began.
func TestDeadlineDuringAClaimStrandsNothing(t *testing.T) {
	t.Run("once", func(t *testing.T) {
		bubble(t, func(r *rig) {
			var calls atomic.Int64
			r.handle(receipt, func(ctx context.Context, _ input) error {
				_, err := onceward.Once(ctx, "charge", func(context.Context, string) (int64, error) { return calls.Add(1), nil })
				return err
			}, runtime.Timeout(time.Second))
			p := r.start()
			time.AfterFunc(1500*time.Millisecond, p.gate(isClaim))
			want(r, "acknowledged", p.send("e1", keyA), false)
			p.pass(time.Minute, 20*time.Second)
			want(r, "stranded", len(p.jobs(layout.Stranded)), 0)
			p.deliver("e1", keyA)
			want(r, "calls", calls.Load(), 1)
		})
	})
	t.Run("job", func(t *testing.T) {
		bubble(t, func(r *rig) {
			s := r.schedules(singleShot, incrementAndFinish)
			p := r.start()
			p.deliver("e1", keyA)
			raw, err := p.dueEvent(s.at).MarshalJSON()
			r.must(err)
			connection, cancel := context.WithTimeout(r.Context(), time.Second)
			defer cancel()
			time.AfterFunc(2*time.Second, p.gate(isClaim))
			want(r, "acknowledged", p.postOn(connection, "Run", "event", string(raw)), true)
			p.pass(2*time.Minute, 20*time.Second)
			want(r, "count", r.count("a"), 1)
		})
	})
}
