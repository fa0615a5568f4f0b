package simulation

import (
	"context"
	"slices"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
)

// limits sends more exports than may run at once, as events and as jobs. It covers Concurrency, Rate and LimitBy.
type limits struct {
	w           *world
	concurrency int // zero for no such limit
	rate        int // in each ratePer; zero for no such limit
	sent        []export
	starts      []*run // guarded by the world's mutex
}

type export struct {
	ID, Customer string
	AsJob        bool
	TakesMs      int
	Script       script
}

const (
	exports onceward.Table = "exports"
	ratePer                = 5 * time.Second

	exportAsked  onceward.EventType[export] = "export.asked"
	exportQueued onceward.EventType[export] = "export.queued"
	exportDue    onceward.JobType[export]   = "export.due"
)

func newLimits(w *world) feature {
	d := w.luck.roll("limits")
	f := &limits{w: w, concurrency: d.IntN(3)}
	if f.concurrency == 0 || d.chance(0.3) {
		f.rate = 1 + d.IntN(2)
	}
	return f
}

func (f *limits) register(app *runtime.App, p *process) {
	options := []runtime.Option{runtime.LimitBy(func(e export) string { return e.Customer })}
	if f.concurrency > 0 {
		options = append(options, runtime.Concurrency(f.concurrency))
	}
	if f.rate > 0 {
		options = append(options, runtime.Rate(f.rate, ratePer))
	}
	run := func(ctx context.Context, e export) error { return f.export(ctx, p, e) }
	runtime.OnEvent(app, "ExportNow", exportAsked, receipt, onData(run), options...)
	runtime.OnJob(app, "ExportLater", exportDue, leased, onPayload(run), options...)
	runtime.OnEvent(app, "QueueExport", exportQueued, receipt, onData(func(ctx context.Context, e export) error {
		_, err := onceward.Commit(ctx, exports.Partition(e.Customer), "queue", func(tx *onceward.Tx) error {
			exportDue.Start(tx, e.ID, e)
			return nil
		})
		return err
	}))
}

func (f *limits) export(ctx context.Context, p *process, e export) error {
	limit := "the limit on events of " + e.Customer
	if e.AsJob {
		limit = "the limit on jobs of " + e.Customer
	}
	if f.rate > 0 && p.awake() {
		f.checkRate(p, limit, e.ID)
	}
	if f.concurrency > 0 {
		defer p.occupy(limit, f.concurrency, e.ID)()
	}
	time.Sleep(time.Duration(e.TakesMs) * time.Millisecond)
	err := p.play(e.ID, e.Script)
	if err != nil {
		return err
	}
	return count(ctx, exports.Partition(e.Customer), "export", e.ID)
}

// checkRate counts a start. A process that is frozen between its turn and the handler's first line cannot help being late.
func (f *limits) checkRate(p *process, limit, id string) {
	w := f.w
	w.mu.Lock()
	defer w.mu.Unlock()
	_, frozen := p.troubledSince(w.now() - time.Second)
	if frozen > 0 {
		return
	}
	p.tell("starts %s", id)
	f.starts = slices.DeleteFunc(f.starts, func(r *run) bool { return w.now()-r.began >= ratePer-2*w.skew })
	f.starts = append(f.starts, &run{what: limit, id: id, began: w.now()})
	var recent []string
	for _, r := range f.starts {
		if r.what == limit {
			recent = append(recent, r.id+" at "+r.began.String())
		}
	}
	if len(recent) > f.rate {
		w.fail(id, "%s allows %d in %s, but these started: %v", limit, f.rate, ratePer, recent)
	}
}

func (f *limits) plan(d dice) {
	jobShare := pick(d, 0, 0.5, 1)
	for _, a := range arrivals(d, "export", 10) {
		takes := d.upTo(100*time.Millisecond, 5*time.Second)
		e := export{ID: a.id, Customer: pick(d, "big", "big", "big", "small"), AsJob: d.chance(jobShare), TakesMs: int(takes.Milliseconds()), Script: planScript(d)}
		f.sent = append(f.sent, e)
		if e.AsJob {
			send(f.w, a.at, exportQueued, e.ID, e)
		} else {
			send(f.w, a.at, exportAsked, e.ID, e)
		}
	}
}

func (f *limits) check() {
	for _, e := range f.sent {
		f.w.expect(e.ID, "exports", f.w.stored(exports.Partition(e.Customer), e.ID), 1)
	}
}
