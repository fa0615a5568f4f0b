package engine_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
)

// rejectsUntil registers a handler that rejects every event until it is mended, and then counts them in "a".
func (r *rig) rejectsUntil(mended *bool) {
	r.handle(receipt, func(ctx context.Context, _ input) error {
		if !*mended {
			return onceward.Reject(errInjected)
		}
		return addTo(ctx, "a", "add")
	})
}

func (p *process) discardAll() {
	for _, held := range p.jobs(layout.Quarantined) {
		_, err := p.in.Engine.Tasks.Cancel(p.Context(), held)
		p.must(err)
	}
	p.must(p.in.Engine.Controls.AwaitDiscards(p.Context()))
}

func TestDiscardedEventStaysDiscarded(t *testing.T) {
	bubble(t, func(r *rig) {
		mended := false
		r.rejectsUntil(&mended)
		p, other := r.start(), r.start()
		other.deliver("e1", keyA)
		p.discardAll()
		mended = true

		other.deliver("e1", keyA)
		r.start().deliver("e1", keyA)
		want(r, "its dead letter is stored", p.ingest("e1", time.Now()), false)
		r.must(p.in.Engine.Controls.Pause(r.Context(), "Handle"))
		p.deliver("e1", keyA)
		r.must(p.in.Engine.Controls.Resume(r.Context(), "Handle"))
		p.pass(time.Minute, 20*time.Second)
		want(r, "applied", r.count("a"), 0)
		p.onlyJob(layout.Cancelled)

		other.deliver("e1", `{"Key":"corrected"}`)
		want(r, "applied with other data", r.count("a"), 1)
	})
}

func TestDiscardIsOfOneSubjectAndLastsAsLongAsAReceipt(t *testing.T) {
	bubble(t, func(r *rig) {
		const day = 24 * time.Hour
		mended := false
		r.rejectsUntil(&mended)
		p := r.start()
		send := func(id, subject string) {
			want(r, "acknowledged", p.post("Handle", "event", fmt.Sprintf(`{"id":%q,"subject":%q,"type":%q,"data":%s}`, id, subject, added, keyA)), true)
		}
		for id := range strings.FieldsSeq("old middle new") { // the filter is begun afresh for the last
			time.Sleep(20 * day)
			send(id, "x")
			send(id, "y")
			p.discardAll()
		}
		mended = true
		for id := range strings.FieldsSeq("middle new") {
			send(id, "x")
			send(id, "y")
		}
		want(r, "applied", r.count("a"), 0)
		send("new", "z")
		send("old", "x")
		want(r, "applied under another subject, or after 40 days", r.count("a"), 2)
	})
}

func TestDiscardsCostANewEventNothing(t *testing.T) {
	bubble(t, func(r *rig) {
		mended := false
		r.rejectsUntil(&mended)
		p := r.start()
		for i := range 20 {
			p.deliver(fmt.Sprint("bad", i), keyA)
		}
		p.discardAll()
		mended = true
		p.deliver("first", keyA)
		time.Sleep(3 * time.Second) // for the first commit's bookkeeping
		var requests atomic.Int64
		p.always(func(request) bool { requests.Add(1); return false }, failBefore)
		p.deliver("second", keyA)
		want(r, "requests", requests.Load(), 1)
	})
}

func TestCorrectionToNotHappenedRunsTheEffectOrIsRefused(t *testing.T) {
	for declared, refusal := range map[idempotency.Declaration]error{receipt: nil, leased: task.ErrFinished} {
		bubble(t, func(r *rig) {
			tries := 0
			r.handle(declared, func(ctx context.Context, _ input) error {
				_, err := onceward.Once(ctx, "charge", func(context.Context, string) (int, error) {
					tries++
					if tries == 1 {
						return 0, errInjected
					}
					return 2, nil
				})
				if err != nil {
					return err
				}
				return addTo(ctx, "paid", "pay")
			})
			p := r.start()
			p.deliver("e1", keyA)
			decided, err := p.in.Engine.Tasks.Resolve(r.Context(), p.onlyJob(layout.Stranded), true, []byte("1"))
			r.must(err)
			p.recover()
			want(r, "paid", r.count("paid"), 1)

			_, err = p.in.Engine.Tasks.Resolve(r.Context(), decided, false, nil)
			want(r, "refused as expected", errors.Is(err, refusal), true)
			p.recover()
			want(r, "the effect ran again", tries == 2, refusal == nil)
			want(r, "paid", r.count("paid"), 1)
			want(r, "pending", len(p.jobs(layout.Pending)), 0)
		})
	}
}
