package engine_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/runtime"
	"github.com/onceward/onceward/store"
)

// overlap counts runs, and those that began while another was under way.
type overlap struct{ all, running, overlapping atomic.Int64 }

func (o *overlap) begin() (end func()) {
	o.all.Add(1)
	if o.running.Add(1) > 1 {
		o.overlapping.Add(1)
	}
	return func() { o.running.Add(-1) }
}

func anyRequest(request) bool { return true }

// eachClaim runs a test for every kind of claim. The test gives register the work to
// do under it, and the returned function starts that work in a process.
func eachClaim(t *testing.T, test func(r *rig, register func(work func(context.Context) error) (begin func(*process)))) {
	job := func(declared idempotency.Declaration) func(*rig, func(context.Context) error) func(*process) {
		return func(r *rig, work func(context.Context) error) func(*process) {
			s := r.schedules(declared, func(ctx context.Context, _ onceward.Job[input]) error { return work(ctx) })
			s.at = time.Now()
			return func(p *process) {
				p.deliver("e1", keyA)
				p.runJob(p.dueEvent(s.at))
			}
		}
	}
	event := func(declared idempotency.Declaration) func(*rig, func(context.Context) error) func(*process) {
		return func(r *rig, work func(context.Context) error) func(*process) {
			r.handle(declared, func(ctx context.Context, _ input) error { return work(ctx) })
			return func(p *process) {
				if !p.send("e1", keyA) {
					p.ingest("e1", time.Now())
				}
			}
		}
	}
	for name, kind := range map[string]func(*rig, func(context.Context) error) func(*process){
		"leased job": job(leased), "single-shot job": job(singleShot), "leased event": event(leased), "single-shot event": event(singleShot),
		"stored event": func(r *rig, work func(context.Context) error) func(*process) {
			event(receipt)(r, work)
			return func(p *process) {
				p.ingest("e1", time.Now())
				p.runJob(p.dueEvent(time.Now()))
			}
		},
		"once": func(r *rig, work func(context.Context) error) func(*process) {
			return event(receipt)(r, func(ctx context.Context) error {
				_, err := onceward.Once(ctx, "charge", func(ctx context.Context, _ string) (int, error) { return 7, work(ctx) })
				return err
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				test(r, func(work func(context.Context) error) func(*process) { return kind(r, work) })
			})
		})
	}
}

func (p *process) wantAllDone() {
	p.Helper()
	p.pass(2*time.Minute, time.Minute)
	want(p.rig, "unfinished", len(p.jobs(layout.Pending, layout.Claimed, layout.Stranded, layout.Quarantined)), 0)
	want(p.rig, "attention list and wake-ups", len(p.keys("a|"))+len(p.keys("w|")), 0)
}

func TestClaimIsKeptWhileItsHandlerRuns(t *testing.T) {
	eachClaim(t, func(r *rig, register func(func(context.Context) error) func(*process)) {
		var runs overlap
		begin := register(func(context.Context) error {
			defer runs.begin()()
			time.Sleep(8 * time.Minute)
			return nil
		})
		slow, other := r.start(), r.start()
		begin(slow)
		other.pass(7*time.Minute, 10*time.Second)
		want(r, "strandings", r.logged(`"msg":"stranded`), 0)
		other.recover()
		want(r, "runs", runs.all.Load(), 1)
		other.wantAllDone()
	})
}

func TestHungJobCountsAsOverdueAndItsLateFailureIsRetried(t *testing.T) {
	bubble(t, func(r *rig) {
		s := r.schedules(leased, func(ctx context.Context, job onceward.Job[input]) error {
			if job.Attempt > 1 {
				return incrementAndFinish(ctx, job)
			}
			time.Sleep(8 * time.Minute)
			return errInjected
		})
		p := r.start()
		p.deliver("e1", keyA)
		p.runJob(p.dueEvent(s.at))
		p.pass(7*time.Minute, 10*time.Second)
		status, err := p.in.Engine.Sweeper.Status(r.Context(), 0)
		r.must(err)
		want(r, "overdue", status.Overdue, 1)
		p.recover()
		want(r, "first outcome", p.onlyJob(layout.Done).History[0].Error, errInjected.Error())
	})
}

func TestOutcomeOutlastsAnOutage(t *testing.T) {
	eachClaim(t, func(r *rig, register func(func(context.Context) error) func(*process)) {
		var p *process
		var runs int
		begin := register(func(context.Context) error {
			runs++
			p.always(anyRequest, failBefore)
			time.AfterFunc(20*time.Second, p.mend)
			return nil
		})
		p = r.start()
		began := time.Now()
		begin(p)
		want(r, "the reply was prompt", time.Since(began) < 5*time.Second, true)
		other := r.start()
		other.recover()
		want(r, "runs", runs, 1)
		other.wantAllDone()
	})
}

func TestKnownOutcomeWinsOverAStranding(t *testing.T) {
	for _, takes := range []time.Duration{0, 4 * time.Minute} {
		bubble(t, func(r *rig) {
			card := r.charges()
			p, other := r.start(), r.start()
			card.answer = func() (int64, error) {
				p.always(anyRequest, failBefore)
				time.Sleep(takes)
				return 7, nil
			}
			p.send("e1", keyA)
			other.pass(time.Minute, 10*time.Second)
			want(r, "reason", other.onlyJob(layout.Stranded).Reason, "the claim expired before an outcome was recorded")
			other.deliver("e1", keyA)
			p.mend()
			other.pass(time.Minute, 10*time.Second)
			want(r, "stranded", len(other.jobs(layout.Stranded)), 0)
			other.recover()
			want(r, "calls", card.calls.Load(), 1)
			want(r, "recorded result", r.count("a"), 7)
			other.wantAllDone()
		})
	}
}

func TestClaimWhoseReplyWasLostInAnOutageIsGivenBack(t *testing.T) {
	bubble(t, func(r *rig) {
		card := r.charges()
		p, other := r.start(), r.start()
		p.once(isClaim, func(q request, do func() error) error {
			p.always(anyRequest, failBefore)
			return loseReply(q, do)
		})
		want(r, "acknowledged", p.send("e1", keyA), false)
		p.mend()
		other.recover()
		other.deliver("e1", keyA)
		want(r, "calls", card.calls.Load(), 1)
		other.wantAllDone()
	})
}

func TestHangUpDoesNotCutSingleShotWorkShort(t *testing.T) {
	for _, declared := range []idempotency.Declaration{receipt, singleShot} {
		bubble(t, func(r *rig) {
			connection, hangUp := context.WithCancel(r.Context())
			var calls int
			call := func(ctx context.Context, _ string) (int, error) {
				calls++
				hangUp()
				time.Sleep(3 * time.Second)
				return 7, ctx.Err()
			}
			r.handle(declared, func(ctx context.Context, _ input) (err error) {
				if declared == singleShot {
					_, err = call(ctx, "")
				} else {
					_, err = onceward.Once(ctx, "charge", call)
				}
				return err
			})
			p := r.start()
			p.postOn(connection, "Handle", "event", rawEvent("e1", keyA))
			p.recover()
			p.deliver("e1", keyA)
			want(r, "calls", calls, 1)
			p.wantAllDone()
		})
	}
}

func TestResultThatIsHardToStoreStrandsNothing(t *testing.T) {
	type result struct {
		Text string
		Rate float64
	}
	for name, c := range map[string]struct {
		result result
		kept   bool
	}{
		"large":       {result{Text: strings.Repeat("x", 50_000)}, true},
		"in chunks":   {result{Text: strings.Repeat("x", 2<<20-100)}, true},
		"too large":   {result{Text: strings.Repeat("x", 2<<20)}, false},
		"unencodable": {result{Rate: math.Inf(1)}, false},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				var calls int
				var got result
				r.handle(receipt, func(ctx context.Context, _ input) (err error) {
					got, err = onceward.Once(ctx, "charge", func(context.Context, string) (result, error) {
						calls++
						return c.result, nil
					})
					return err
				})
				p := r.start()
				p.deliver("e1", keyA)
				want(r, "the first run has the result", got == c.result, true)
				done := p.onlyJob(layout.Done)
				p.deliver("e1", keyA)
				want(r, "the second run has the result", got == c.result, c.kept)
				if !c.kept {
					held := p.onlyJob(layout.Quarantined)
					want(r, held.Reason+" names the cure", strings.Contains(held.Reason, "resolve "+done.Ref.ID), true)
					_, err := p.in.Engine.Tasks.Resolve(r.Context(), done, true, []byte(`{"Text":"given"}`))
					r.must(err)
					_, err = p.in.Engine.Tasks.Retry(r.Context(), held, task.RetryOptions{})
					r.must(err)
					p.recover()
					want(r, "result", got.Text, "given")
				}
				want(r, "calls", calls, 1)
				p.pass(38*24*time.Hour, 24*time.Hour)
				want(r, "rows after expiry", len(r.keys("!ow:")), 0)
			})
		})
	}
}

func TestErrorAfterFinishReopensTheJob(t *testing.T) {
	for name, c := range map[string]struct {
		declared idempotency.Declaration
		err      error
		state    layout.State
		runs     int
	}{
		"failure":     {leased, errInjected, layout.Done, 2},
		"rejection":   {leased, onceward.Reject(errInjected), layout.Quarantined, 1},
		"single-shot": {singleShot, onceward.NotHappened(errInjected), layout.Stranded, 1},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				var runs int
				s := r.schedules(c.declared, func(ctx context.Context, job onceward.Job[input]) error {
					r.must(incrementAndFinish(ctx, job))
					if runs++; runs == 1 {
						return c.err
					}
					return nil
				})
				p := r.start()
				p.deliver("e1", keyA)
				p.runJob(p.dueEvent(s.at))
				p.recover()
				want(r, "it has the outcome that Finish gave", p.onlyJob(c.state).Outcome == "counted", c.state == layout.Done)
				want(r, "runs", runs, c.runs)
				want(r, "count", r.count("a"), 1)
			})
		})
	}
}

func TestOnlyAJobThatHasHadNoEffectCanBeCancelled(t *testing.T) {
	snooze := func(context.Context) error { return onceward.Snooze(time.Minute) }
	charge := func(ctx context.Context, answer error) {
		_, _ = onceward.Once(ctx, "charge", func(context.Context, string) (int, error) { return 7, answer })
	}
	for name, c := range map[string]struct {
		first       func(context.Context) error
		cancellable bool
	}{
		"snoozed":      {snooze, true},
		"not happened": {func(context.Context) error { return onceward.NotHappened(errInjected) }, true},
		"not charged":  {func(ctx context.Context) error { charge(ctx, onceward.NotHappened(errInjected)); return snooze(ctx) }, true},
		"only looked": {func(ctx context.Context) error {
			_, _ = onceward.Commit(ctx, counters.Partition("b"), "look", func(*onceward.Tx) error { return nil })
			return snooze(ctx)
		}, true},
		"failed":   {func(context.Context) error { return errInjected }, false},
		"charged":  {func(ctx context.Context) error { charge(ctx, nil); return snooze(ctx) }, false},
		"stranded": {func(ctx context.Context) error { charge(ctx, errInjected); return snooze(ctx) }, false},
		"committed": {func(ctx context.Context) error {
			_, _ = onceward.Commit(ctx, counters.Partition("b"), "add", incrementAndPublish)
			return snooze(ctx)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				run := c.first
				s := r.schedules(leased, func(ctx context.Context, _ onceward.Job[input]) error {
					defer func() { run = snooze }()
					return run(ctx)
				}, runtime.MaxAttempts(3))
				p := r.start()
				p.deliver("e1", keyA)
				p.runJob(p.dueEvent(s.at))
				p.pass(3*time.Minute, 20*time.Second)
				p.deliver("e2", cancelA)
				want(r, "refused", errors.Is(*s.refusal.Load(), onceward.ErrNotPending), !c.cancellable)
				want(r, "cancelled", len(p.jobs(layout.Cancelled)) == 1, c.cancellable)
			})
		})
	}
}

func TestUnsentEventGoesOnlyWhereItWasNotConfirmed(t *testing.T) {
	bubble(t, func(r *rig) {
		r.mirror = true
		r.commits(incrementAndPublish)
		p := r.start()
		p.always(func(q request) bool { return q.backbone == "mirror" }, failBefore)
		p.deliver("e1", keyA)
		time.Sleep(34 * 24 * time.Hour)
		p.recover()
		_, err := p.in.Engine.Tasks.Retry(r.Context(), p.onlyJob(layout.Quarantined), task.RetryOptions{Force: true})
		r.must(err)
		p.pass(time.Minute, 10*time.Second)
		p.mend()
		p.recover()
		want(r, "copies on Event Grid", len(r.published("eventgrid")), 1)
		want(r, "copies on the mirror", len(r.published("mirror")), 1)
	})
}

func TestWakeupOfAnotherFormatHoldsNothingBack(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p := r.start()
		shards := p.in.Engine.DB.Table.Shards(layout.Lanes...)
		for _, shard := range shards {
			newer := store.Op{Action: store.Insert, Key: layout.DueKey(time.Now()) + "|x", Columns: store.Columns{"format": store.Int32(layout.Format + 1)}}
			_, err := r.store.Apply(r.Context(), shard, []store.Op{newer})
			r.must(err)
		}
		p.pass(time.Minute, time.Minute)
		status, err := p.in.Engine.Sweeper.Status(r.Context(), 0)
		r.must(err)
		want(r, "the sweep is recorded", status.LastSweep.Equal(time.Now()), true)
		want(r, "warnings", r.logged("it is in format"), 1)
		want(r, "wake-ups left alone", len(r.keys("w|")), len(shards)-layout.ExpiryLane.Shards)
	})
}
