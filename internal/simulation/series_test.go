package simulation

import (
	"context"
	"fmt"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
)

// series debounces a workflow on the edits of a page, and has a job recur until it is stopped.
type series struct {
	w       *world
	edits   int
	missed  onceward.MissedTicks
	scripts map[string]script // for the jobs of each key
}

const (
	pages onceward.Table = "pages"
	// tickEvery is the period of the report's schedule.
	tickEvery = 20 * time.Second

	pageEdited    onceward.EventType[string] = "page.edited"
	reportOrdered onceward.EventType[string] = "report.ordered"
	reportStopped onceward.EventType[string] = "report.stopped"

	indexDue  onceward.Workflow[int, bool] = "page.index"
	reportDue onceward.JobType[string]     = "report.due"
)

var wiki = pages.Partition("wiki")

func newSeries(w *world) feature {
	d := w.luck.roll("series")
	// The id of a series' job is not known in advance, so no script asks for the operator.
	scripts := []script{nil, {fails}, {snoozes, panics}, {lingers, overruns}}
	return &series{
		w:       w,
		missed:  pick(d, onceward.RunAll, onceward.RunLatest, onceward.RunNone),
		scripts: map[string]script{"index": pick(d, scripts...), "report": pick(d, scripts...)},
	}
}

func (f *series) register(app *runtime.App, p *process) {
	inWiki := func(write func(*onceward.Tx) error) func(context.Context, onceward.Event[string]) error {
		return func(ctx context.Context, _ onceward.Event[string]) error {
			_, err := onceward.Commit(ctx, wiki, "ask", write)
			return err
		}
	}
	runtime.OnEvent(app, "Edit", pageEdited, receipt, inWiki(func(tx *onceward.Tx) error {
		version, err := read(tx, "version")
		tx.Put("version", number{version + 1})
		indexDue.Start(tx, "index", version+1, onceward.Debounce(2*time.Second, 15*time.Second))
		return err
	}))
	runtime.OnEvent(app, "OrderReport", reportOrdered, receipt, inWiki(func(tx *onceward.Tx) error {
		reportDue.Start(tx, "report", "", onceward.Recur(onceward.Recurrence{Schedule: "*/20 * * * * *", Missed: f.missed}))
		return nil
	}))
	// If this overtakes the order, it fails and is delivered again.
	runtime.OnEvent(app, "StopReport", reportStopped, receipt, inWiki(func(tx *onceward.Tx) error { return tx.CancelJob("report") }))

	runtime.OnWorkflow(app, "Index", indexDue, func(ctx context.Context, job onceward.Job[int]) (bool, error) {
		err := onceward.Sleep(ctx, "settle", time.Second)
		if err != nil {
			return false, err
		}
		return true, f.advance(ctx, p, "index", job.Data, false)
	})
	runtime.OnJob(app, "Report", reportDue, leased, func(ctx context.Context, job onceward.Job[string]) error {
		if time.Now().Before(job.Tick) {
			f.w.fail("report", "the tick of %s started early", clock(job.Tick))
		}
		return f.advance(ctx, p, "report", int(job.Tick.Sub(f.w.began)/tickEvery)+1, f.missed == onceward.RunAll)
	})
}

// advance records that a key's job has brought it up to a number, and counts a fault if that is out of order.
func (f *series) advance(ctx context.Context, p *process, key string, to int, skipsNone bool) error {
	defer p.occupy("the series "+key, 1, fmt.Sprint(key, " ", to))()
	err := p.play(key, f.scripts[key])
	if err != nil {
		return err
	}
	_, err = onceward.Commit(ctx, wiki, "advance", func(tx *onceward.Tx) error {
		from, err := read(tx, key)
		if err != nil {
			return err
		}
		tx.Put(key, number{to})
		if to <= from || skipsNone && from > 0 && to > from+1 {
			return add(tx, key+" out of order", 1)
		}
		return nil
	})
	return err
}

func (f *series) plan(d dice) {
	w := f.w
	for _, a := range arrivals(d, "edit", 10) {
		f.edits++
		send(w, a.at, pageEdited, a.id, "")
	}
	// A tick is a time on the wall, which the stand-in for a wrong clock would move.
	if w.skew == 0 && d.chance(0.6) {
		at := d.upTo(busyFor / 2)
		send(w, at, reportOrdered, "report order", "")
		send(w, at+d.between(0, busyFor), reportStopped, "report stop", "")
	}
}

func (f *series) check() {
	w := f.w
	w.expect("index", "the version that was indexed last", w.stored(wiki, "index"), f.edits)
	w.expect("index", "jobs that were repeated or out of order", w.stored(wiki, "index out of order"), 0)
	w.expect("report", "ticks that were repeated, skipped or out of order", w.stored(wiki, "report out of order"), 0)
}
