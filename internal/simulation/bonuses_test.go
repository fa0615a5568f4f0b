package simulation

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/runtime"
)

// bonuses has events add points to members' rows, while an operator backfills those rows and reprocesses the events.
type bonuses struct {
	w      *world
	sent   []points
	owed   sync.Map // the members whose rows were there when the backfill began
	queued sync.Map // the events that were taken for reprocessing
}

type points struct{ ID, Member string }

const (
	members onceward.Table = "members"
	// bonus is more than all of a member's points, so a row shows how often it has had each.
	bonus = 1000

	pointsEarned onceward.EventType[points] = "points.earned"
)

func newBonuses(w *world) feature { return &bonuses{w: w} }

func (f *bonuses) register(app *runtime.App, _ *process) {
	runtime.OnEvent(app, "Earn", pointsEarned, receipt, onData(func(ctx context.Context, p points) error {
		key := "points"
		if onceward.Reprocessing(ctx) != "" {
			key = "again " + p.ID
		}
		return count(ctx, members.Partition(p.Member), "earn", key)
	}))
	runtime.OnBackfill(app, "Bonus", members, "points", func(_ *onceward.Tx, _ onceward.Place, row *number) error {
		row.N += bonus
		return nil
	})
}

func (f *bonuses) plan(d dice) {
	for _, a := range arrivals(d, "points", 12) {
		p := points{ID: a.id, Member: fmt.Sprint("member-", d.IntN(5))}
		f.sent = append(f.sent, p)
		send(f.w, a.at, pointsEarned, p.ID, p)
		for range d.IntN(3) { // The operator may run the command twice.
			f.w.after(a.at+d.upTo(time.Second, time.Minute), func() { f.reprocess(p) })
		}
	}
	rate := pick(d, 0, 0.5, 2.0)
	f.w.after(d.upTo(busyFor), func() { f.backfill(rate) })
}

func (f *bonuses) backfill(rate float64) {
	for _, p := range f.sent {
		if f.w.stored(members.Partition(p.Member), "points") > 0 {
			f.owed.Store(p.Member, true)
		}
	}
	f.w.story.tell("", "the operator starts the backfill")
	f.w.operate("Bonus", func(ctx context.Context, o *operator.Operator) error {
		return o.Engine.Backfills.Of(&work.Function{Function: f.w.function("Bonus")}).Start(ctx, rate)
	})
}

func (f *bonuses) reprocess(p points) {
	ev := event.Event{ID: p.ID, Source: "/outside", Type: string(pointsEarned), Data: encode(p)}
	original := []operator.Original{{Event: encode(ev), Published: time.Now()}}
	f.w.operate(p.ID, func(ctx context.Context, o *operator.Operator) error {
		return o.Reprocess(ctx, operator.Reprocessing{Function: "Earn", Label: "fix"}, seq.Of(original, nil), func(r operator.Reprocessed) {
			f.w.story.tell("", "the operator reprocesses %s: %s %s", p.ID, r.Verdict, r.Why)
			if r.Verdict == operator.Queued {
				f.queued.Store(p.ID, true)
			}
		})
	})
}

func (f *bonuses) check() {
	w := f.w
	earned := map[string]int{}
	for _, p := range f.sent {
		earned[p.Member]++
		_, queued := f.queued.Load(p.ID)
		w.expect(p.ID, "second runs", w.stored(members.Partition(p.Member), "again "+p.ID), oneIf(queued))
	}
	for member, points := range earned {
		total := w.stored(members.Partition(member), "points")
		w.expect(member, "points", total%bonus, points)
		_, owed := f.owed.Load(member)
		if owed || total/bonus > 1 {
			w.expect(member, "bonuses", total/bonus, 1)
		}
	}
}
