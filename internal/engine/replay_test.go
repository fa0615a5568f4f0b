package engine_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/engine/control"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/runtime"
)

func (p *process) ingest(id string, published time.Time) (added bool) {
	p.Helper()
	letter := task.DeadLetter{Function: "Handle", Event: []byte(rawEvent(id, keyA)), Published: published}
	_, added, err := p.in.Engine.Tasks.Ingest(p.Context(), p.in.Engine.NewCall(), letter)
	p.must(err)
	return added
}

func TestPoisonIsStoredWholeAndOnlyThenAcknowledged(t *testing.T) {
	for reason, raw := range map[string]string{
		"undecodable data":   rawEvent("e1", `{"Key":7}`),
		"shares no field":    rawEvent("e1", `{"message":{"name":"a"}}`),
		"there is none":      rawEvent("e1", `null`),
		"invalid data":       rawEvent("e1", `{"Key":"","pad":"`+strings.Repeat("😀", 260_000)+`"}`),
		"duplicate object":   rawEvent("e1", `{"Key":"a","Key":"b"}`),
		"unknown event type": `{"id":"e1","eventType":"other","data":{"Key":"a"}}`,
		"not an event":       `{"hello":"world"}`,
	} {
		t.Run(reason, func(t *testing.T) {
			bubble(t, func(r *rig) {
				r.commits(incrementAndPublish)
				p := r.start()
				p.always(func(q request) bool { return q.setsJob(layout.Quarantined) }, failBefore)
				want(r, "acknowledged without being stored", p.post("Handle", "event", raw), false)
				p.mend()
				for range 2 {
					want(r, "acknowledged", p.post("Handle", "event", raw), true)
				}
				p.recover()
				job, err := p.in.Engine.Tasks.Get(r.Context(), p.onlyJob(layout.Quarantined).Ref)
				r.must(err)
				payload, err := p.in.Engine.Tasks.Payload(r.Context(), job)
				r.must(err)
				want(r, "the payload is whole", string(payload) == raw, true)
				want(r, job.Reason+" names the cause", strings.Contains(job.Reason, reason), true)
				want(r, "logged", r.logged(`"msg":"`+work.LogQuarantined), 1)
			})
		})
	}
}

func TestReplayMeetsTheFirstDeliverysReceipts(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p := r.start()
		p.deliver("applied", keyA)
		for _, first := range []bool{true, false} {
			want(r, "added", p.ingest("applied", time.Now()), first)
			want(r, "added", p.ingest("new", time.Now()), first)
			p.recover()
		}
		want(r, "count", r.count("a"), 2)
		outcomes := map[string]work.Outcome{}
		for _, job := range p.jobs(layout.Done) {
			outcomes[job.EventID] = job.Outcome
			want(r, "the history names the invocation and build", job.History[0].Invocation != "" && job.History[0].Build != "", true)
		}
		want(r, "outcomes", outcomes["applied"]+" "+outcomes["new"], "duplicate applied")
	})
}

func TestOutsizedDiagnosticsDoNotStopAReplay(t *testing.T) {
	bubble(t, func(r *rig) {
		r.commits(incrementAndPublish)
		p := r.start()
		letter := task.DeadLetter{Function: "Handle", Event: []byte(rawEvent("e1", keyA)), Published: time.Now(), Diagnostics: map[string]string{}}
		for i := range 40 {
			letter.Diagnostics[strings.Repeat(`"`, 900+i)] = strings.Repeat(`\`, 5000)
		}
		_, _, err := p.in.Engine.Tasks.Ingest(r.Context(), p.in.Engine.NewCall(), letter)
		r.must(err)
		p.recover()
		want(r, "count", r.count("a"), 1)
	})
}

func TestIngestingAgainNeverResetsTheCap(t *testing.T) {
	bubble(t, func(r *rig) {
		var runs int
		r.handle(receipt, func(context.Context, input) error {
			runs++
			return errInjected
		}, runtime.MaxAttempts(3))
		p := r.start()
		for range 20 {
			p.ingest("e1", time.Now())
			p.pass(20*time.Second, 10*time.Second)
		}
		want(r, "runs", runs, 3)
		p.onlyJob(layout.Quarantined)
	})
}

func TestOnlyWhatIsSafeIsReplayedUnasked(t *testing.T) {
	old := -34 * 24 * time.Hour
	for name, c := range map[string]struct {
		declared     idempotency.Declaration
		age          time.Duration
		wrong, right task.RetryOptions
	}{
		"too old": {receipt, old, task.RetryOptions{Unsafe: true}, task.RetryOptions{Force: true}},
		"unsafe":  {idempotency.Unsafe("legacy"), 0, task.RetryOptions{Force: true}, task.RetryOptions{Unsafe: true}},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(r *rig) {
				var runs int
				r.handle(c.declared, func(context.Context, input) error {
					runs++
					return errInjected
				}, runtime.MaxAttempts(2))
				p := r.start()
				p.ingest("e1", time.Now().Add(c.age))
				_, err := p.in.Engine.Tasks.Retry(r.Context(), p.onlyJob(layout.Quarantined), c.wrong)
				want(r, "the other flag is refused", err != nil, true)
				p.recover()
				want(r, "runs", runs, 0)
				_, err = p.in.Engine.Tasks.Retry(r.Context(), p.onlyJob(layout.Quarantined), c.right)
				r.must(err)
				p.recover()
				want(r, "an Unsafe handler gets one run, any other its attempts", runs == 1, c.right.Unsafe)
				p.onlyJob(layout.Quarantined)
			})
		})
	}
}

func TestSnoozedEventComesBackAsAJob(t *testing.T) {
	bubble(t, func(r *rig) {
		var runs []time.Time
		r.handle(receipt, func(context.Context, input) error {
			if runs = append(runs, time.Now()); len(runs) == 1 {
				return onceward.Snooze(5 * time.Minute)
			}
			return nil
		})
		p := r.start()
		p.deliver("e1", keyA)
		p.recover()
		want(r, "runs", len(runs), 2)
		want(r, "wait", runs[1].Sub(runs[0]), 5*time.Minute)
	})
}

func TestPauseParksDeliveriesWithoutUsingAttempts(t *testing.T) {
	bubble(t, func(r *rig) {
		var runs int
		r.handle(idempotency.Unsafe("legacy"), func(context.Context, input) error {
			runs++
			return nil
		}, runtime.MaxAttempts(1))
		p, operator := r.start(), r.start()
		p.deliver("before", keyA)
		r.must(operator.in.Engine.Controls.Pause(r.Context(), "Handle"))
		time.Sleep(control.Delay)
		p.deliver("parked", keyA)
		p.pass(time.Hour, time.Minute)
		want(r, "runs while paused", runs, 1)
		r.must(operator.in.Engine.Controls.Resume(r.Context(), "Handle"))
		p.pass(20*time.Second, 10*time.Second)
		want(r, "runs", runs, 2)
	})
}
