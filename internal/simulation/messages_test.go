package simulation

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/runtime"
)

// messages pays wages from a queue whose sender repeats itself under new ids. It covers messages that
// fail and are stored, business keys, Each, and a partition that follows from a read.
type messages struct {
	w    *world
	sent []payroll
}

type payroll struct {
	ID     string
	Staff  []string
	Script script // for the first of the staff
}

const (
	wages onceward.Table = "wages"

	yearClosed onceward.EventType[string] = "year.closed"
)

var calendar = wages.Partition("calendar")

func newMessages(w *world) feature { return &messages{w: w} }

func (f *messages) register(app *runtime.App, p *process) {
	runtime.OnQueue(app, "PayWages", "payrolls", receipt, func(ctx context.Context, roll payroll) error {
		return onceward.Each(ctx, roll.Staff, itself, func(ctx context.Context, name string) error {
			if name == roll.Staff[0] {
				err := p.play(roll.ID, roll.Script)
				if err != nil {
					return err
				}
			}
			return f.pay(ctx, roll.ID+" "+name)
		})
	}, runtime.BusinessKey(func(roll payroll) string { return roll.ID }))
	runtime.OnEvent(app, "CloseYear", yearClosed, receipt, func(ctx context.Context, _ onceward.Event[string]) error {
		return count(ctx, calendar, "close", "year")
	})
}

func itself(name string) string { return name }

func (f *messages) pay(ctx context.Context, wage string) error {
	var year number
	for _, err := range calendar.Scan(ctx, onceward.Range{}, &year) {
		if err != nil {
			return err
		}
	}
	return count(ctx, wagesOf(year.N), "pay", wage)
}

func wagesOf(year int) onceward.Partition { return wages.Partition(fmt.Sprint("year ", year)) }

func (f *messages) plan(d dice) {
	w := f.w
	for _, a := range arrivals(d, "payroll", 4) {
		roll := payroll{ID: a.id, Staff: holders[:1+d.IntN(len(holders))]}
		// A stored message has an id that the script cannot know, so it must not ask for the operator.
		roll.Script = pick(d, nil, nil, script{fails}, script{snoozes}, script{panics, lingers})
		f.sent = append(f.sent, roll)
		for i := range 1 + d.IntN(2) {
			at := a.at + d.upTo(0, 10*time.Second)
			m := trigger.Message{ID: fmt.Sprint(roll.ID, " copy ", i), Body: encode(roll), Time: w.began.Add(at)}
			w.after(at, func() { w.deliver(w.function("PayWages"), m) })
		}
	}
	if d.chance(0.3) {
		send(w, d.upTo(busyFor), yearClosed, "year-end", "")
	}
}

func (f *messages) check() {
	for _, roll := range f.sent {
		for _, name := range roll.Staff {
			wage := roll.ID + " " + name
			paid := f.w.stored(wagesOf(0), wage) + f.w.stored(wagesOf(1), wage)
			if paid > 1 || f.w.discards.of("PayWages") == 0 {
				f.w.expect(roll.ID, "wages of "+name, paid, 1)
			}
		}
	}
}
