package simulation

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/runtime"
)

// readings takes numbered readings from an event hub, in batches. It covers the order within a key,
// keys that are held behind a failure, and messages that share a commit's batch.
type readings struct {
	w    *world
	sent []reading
	hub  []trigger.Message

	oneCommit bool // the function promises so, and bills nothing
}

type reading struct {
	ID, Meter string
	Number    int  // counts from 1 for each meter
	Alarms    bool // its commit publishes
	Billed    bool // it makes a second commit, in another partition
	Script    script
}

const (
	meters onceward.Table = "meters"

	meterAlarmed onceward.EventType[string] = "meter.alarmed"
)

var (
	bills  = meters.Partition("bills")
	alarms = meters.Partition("alarms")
)

func newReadings(w *world) feature {
	return &readings{w: w, oneCommit: w.luck.roll("one commit").chance(0.5)}
}

func (f *readings) register(app *runtime.App, p *process) {
	var options []runtime.Option
	if f.oneCommit {
		options = append(options, runtime.OneCommit())
	}
	runtime.OnEventHub(app, "Read", "readings", receipt, func(ctx context.Context, e onceward.Event[reading]) error {
		r := e.Data
		p.tell("takes %s, as the event %s", r.ID, e.ID)
		err := p.play(e.ID, r.Script)
		if err != nil {
			return err
		}
		_, err = onceward.Commit(ctx, meters.Partition(r.Meter), "read", func(tx *onceward.Tx) error {
			applied, err := read(tx, "applied")
			if err != nil {
				return err
			}
			if r.Alarms {
				meterAlarmed.Publish(tx, r.ID)
			}
			tx.Put("applied", number{applied + 1})
			return add(tx, r.ID, applied+1)
		})
		if err != nil || !r.Billed {
			return err
		}
		return count(ctx, bills, "bill", r.ID)
	}, options...)
	runtime.OnEvent(app, "Alarm", meterAlarmed, receipt, onData(func(ctx context.Context, id string) error {
		return count(ctx, alarms, "alarm", id)
	}))
}

func (f *readings) plan(d dice) {
	numbers := map[string]int{}
	for _, a := range arrivals(d, "reading", 16) {
		r := reading{ID: a.id, Meter: pick(d, "gas", "gas", "water"), Alarms: d.chance(0.2), Billed: d.chance(0.3) && !f.oneCommit}
		if d.chance(0.5) {
			r.Script = planScript(d)
		}
		numbers[r.Meter]++
		r.Number = numbers[r.Meter]
		f.sent = append(f.sent, r)
		f.hub = append(f.hub, trigger.Message{ID: r.ID, Sequence: int64(len(f.sent)), Headers: event.Headers{Key: r.Meter}, Body: encode(r), Time: f.w.began.Add(a.at)})
	}
	f.w.after(0, f.pump)
}

// pump is the host reading one partition of the hub. It repeats a batch until that is taken, and
// sometimes goes back to an earlier checkpoint, as when the partition passes to another instance.
func (f *readings) pump() {
	w := f.w
	fn := w.function("Read")
	for next, tries := 0, 1; next < len(f.hub) && !w.isOver(); {
		d := w.luck.roll("hub")
		time.Sleep(time.Until(f.hub[next].Time) + d.upTo(0, time.Second))
		var batch []trigger.Message
		for _, m := range f.hub[next:] {
			if !m.Time.After(time.Now()) {
				m.Deliveries = tries
				batch = append(batch, m)
			}
		}
		span := fmt.Sprint(batch[0].ID, " to ", batch[len(batch)-1].ID)
		if !w.invoke(d, fn.Name, trigger.Of(fn).Write(fn, batch...), 5*time.Minute) {
			w.story.announce("", "Read does not acknowledge %s", span)
			tries = pick(d, 1, tries+1) // Another instance counts from 1 again.
			time.Sleep(5 * time.Second)
			continue
		}
		w.story.announce("", "Read acknowledges %s", span)
		tries = 1
		next += len(batch)
		if w.stormy() && d.chance(w.odds.duplicate) {
			next = d.IntN(next)
		}
	}
}

func (f *readings) check() {
	w := f.w
	for _, r := range f.sent {
		w.expect(r.ID, "its place in its meter's order", w.stored(meters.Partition(r.Meter), r.ID), r.Number)
		w.expect(r.ID, "bills", w.stored(bills, r.ID), oneIf(r.Billed))
		w.expect(r.ID, "alarms", w.stored(alarms, r.ID), oneIf(r.Alarms))
	}
}
