package simulation

import (
	"context"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
)

// effects pays through a provider that would pay twice if it were asked twice. It covers Once, SingleShot
// and Leased, strandings, and the operator's decisions.
type effects struct {
	w    *world
	sent []payment
}

type payment struct {
	ID      string
	Way     onceward.EventType[payment]
	Replies []reply
	Script  script
}

const (
	payments onceward.Table = "payments"

	payOnce          onceward.EventType[payment] = "pay.once"
	payOnceInJob     onceward.EventType[payment] = "pay.once.job"
	paySingleShot    onceward.EventType[payment] = "pay.shot"
	paySingleShotJob onceward.EventType[payment] = "pay.shot.job"
	payLeased        onceward.EventType[payment] = "pay.leased"

	onceDue       onceward.JobType[payment] = "pay.once.due"
	singleShotDue onceward.JobType[payment] = "pay.shot.due"
)

var ledger = payments.Partition("ledger")

func newEffects(w *world) feature { return &effects{w: w} }

func (f *effects) register(app *runtime.App, p *process) {
	once := func(ctx context.Context, pay payment) error {
		confirmation, err := onceward.Once(ctx, "pay", func(ctx context.Context, key string) (string, error) {
			return p.call(ctx, pay.ID, key, pay.Replies)
		})
		if err != nil {
			return err
		}
		f.w.expect(pay.ID, "payments that its result confirms", f.w.provider.byKey.of(confirmation), 1)
		return f.record(ctx, p, pay)
	}
	shoot := func(ctx context.Context, pay payment) error {
		_, err := p.call(ctx, pay.ID, pay.ID, pay.Replies)
		return err
	}
	runtime.OnEvent(app, "PayOnce", payOnce, receipt, onData(once))
	runtime.OnJob(app, "PayOnceLater", onceDue, receipt, onPayload(once))
	runtime.OnEvent(app, "PaySingleShot", paySingleShot, singleShot, onData(shoot))
	runtime.OnJob(app, "PaySingleShotLater", singleShotDue, singleShot, onPayload(shoot))
	runtime.OnEvent(app, "PayLeased", payLeased, leased, onData(func(ctx context.Context, pay payment) error {
		defer p.occupy("the claim on "+pay.ID, 1, pay.ID)()
		return f.record(ctx, p, pay)
	}))
	runtime.OnEvent(app, "PutOffPayment", payOnceInJob, receipt, onData(f.putOff), runtime.Also(paySingleShotJob))
}

func (f *effects) putOff(ctx context.Context, pay payment) error {
	job := onceDue
	if pay.Way == paySingleShotJob {
		job = singleShotDue
	}
	_, err := onceward.Commit(ctx, ledger, "put off", func(tx *onceward.Tx) error {
		job.Start(tx, pay.ID, pay)
		return nil
	})
	return err
}

func (f *effects) record(ctx context.Context, p *process, pay payment) error {
	err := p.play(pay.ID, pay.Script)
	if err != nil {
		return err
	}
	return count(ctx, ledger, "record", pay.ID)
}

func (f *effects) plan(d dice) {
	for _, a := range arrivals(d, "payment", 8) {
		way := pick(d, payOnce, payOnce, payOnceInJob, paySingleShot, paySingleShotJob, payLeased)
		f.send(a.at, payment{ID: a.id, Way: way, Replies: planReplies(d), Script: planScript(d)})
	}
}

func (f *effects) send(at time.Duration, pay payment) {
	f.sent = append(f.sent, pay)
	send(f.w, at, pay.Way, pay.ID, pay)
}

func (f *effects) check() {
	for _, pay := range f.sent {
		records := pay.Way != paySingleShot && pay.Way != paySingleShotJob
		f.w.expect(pay.ID, "payments", f.w.provider.byID.of(pay.ID), oneIf(pay.Way != payLeased))
		f.w.expect(pay.ID, "records", f.w.stored(ledger, pay.ID), oneIf(records))
	}
}
