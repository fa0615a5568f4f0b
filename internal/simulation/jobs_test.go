package simulation

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
)

// jobs schedules, moves and cancels jobs. It covers claims, watchdogs, retries, Finish, and refusals that are withdrawn.
type jobs struct {
	w    *world
	sent []chore
	runs tally
}

type chore struct {
	ID, List string
	DueMs    int    // since the world began
	Announce bool   // its commit publishes too, and so needs an outbox entry
	Finishes bool   // its handler calls Finish
	NotYet   []bool // whether each of the first runs of its closure refuses
	Script   script
}

type choreChange struct {
	ID, List string
	DueMs    int // zero to cancel
}

const (
	chores onceward.Table = "chores"

	choreAsked   onceward.EventType[chore]       = "chore.asked"
	choreChanged onceward.EventType[choreChange] = "chore.changed"
	choreNews    onceward.EventType[string]      = "chore.news"
	choreDue     onceward.JobType[chore]         = "chore.due"
)

var errNotYet = errors.New("it is too soon")

func newJobs(w *world) feature { return &jobs{w: w} }

func (w *world) atMs(ms int) time.Time { return w.began.Add(time.Duration(ms) * time.Millisecond) }

func (f *jobs) register(app *runtime.App, p *process) {
	runtime.OnEvent(app, "AskChore", choreAsked, receipt, f.schedule)
	runtime.OnEvent(app, "ChangeChore", choreChanged, receipt, f.change)
	runtime.OnJob(app, "DoChore", choreDue, leased, func(ctx context.Context, job onceward.Job[chore]) error {
		defer p.occupy("the claim on "+job.ID, 1, job.ID)()
		f.checkStart(job)
		err := p.play(job.ID, job.Data.Script)
		if err != nil {
			return err
		}
		return f.do(ctx, job)
	})
	runtime.OnEvent(app, "HearNews", choreNews, receipt, func(ctx context.Context, e onceward.Event[string]) error {
		return count(ctx, chores.Partition("news"), "hear", e.Data)
	})
}

func (f *jobs) schedule(ctx context.Context, e onceward.Event[chore]) error {
	c := e.Data
	_, err := onceward.Commit(ctx, chores.Partition(c.List), "schedule", func(tx *onceward.Tx) error {
		choreDue.Start(tx, c.ID, c, onceward.At(f.w.atMs(c.DueMs)))
		tx.Put("due "+c.ID, number{c.DueMs})
		if c.Announce {
			choreNews.Publish(tx, "scheduled "+c.ID)
		}
		return nil
	})
	return err
}

func (f *jobs) change(ctx context.Context, e onceward.Event[choreChange]) error {
	c := e.Data
	_, err := onceward.Commit(ctx, chores.Partition(c.List), "change", func(tx *onceward.Tx) error {
		if c.DueMs == 0 {
			tx.Put("cancelled "+c.ID, number{1})
			return tx.CancelJob(c.ID)
		}
		tx.Put("due "+c.ID, number{c.DueMs})
		return tx.RescheduleJob(c.ID, f.w.atMs(c.DueMs))
	})
	if errors.Is(err, onceward.ErrNotPending) || errors.Is(err, onceward.ErrNotFound) {
		return nil
	}
	return err
}

func (f *jobs) do(ctx context.Context, job onceward.Job[chore]) error {
	notYet := next(f.w, "closure "+job.ID, job.Data.NotYet)
	_, err := onceward.Commit(ctx, job.Partition, "do", func(tx *onceward.Tx) error {
		if notYet {
			return errNotYet
		}
		choreNews.Publish(tx, "done "+job.ID)
		if job.Data.Finishes {
			job.Finish(tx, "swept")
		}
		return add(tx, "done "+job.ID, 1)
	})
	return err
}

// checkStart checks that a job is not early, and that without faults it is not late.
func (f *jobs) checkStart(job onceward.Job[chore]) {
	w := f.w
	late := time.Since(job.Due)
	if f.runs.add(job.ID) == 1 && w.faultless() {
		late = time.Since(w.atMs(w.stored(job.Partition, "due "+job.ID)))
	}
	if late < 0 {
		w.fail(job.ID, "it started %s early", -late)
	}
	// A retry that the operator asks for waits for the sweep.
	if w.faultless() && w.rejections.of(job.ID) == 0 && late > time.Second+20*w.latency {
		w.fail(job.ID, "it started %s late, though nothing had gone wrong", late)
	}
}

func (f *jobs) plan(d dice) {
	dueAfter := func(at time.Duration) int {
		return 1 + int((at + d.upTo(0, 5*time.Second, 2*time.Minute)).Milliseconds())
	}
	for _, a := range arrivals(d, "chore", 8) {
		c := chore{ID: a.id, List: pick(d, "home", "work"), DueMs: dueAfter(a.at), Announce: d.chance(0.4), Finishes: d.chance(0.5), Script: planScript(d)}
		c.NotYet = pick(d, nil, []bool{true}, []bool{false, true})
		f.send(a.at, c)
		if d.chance(0.4) {
			at := a.at + d.upTo(time.Second, 30*time.Second)
			send(f.w, at, choreChanged, "change "+c.ID, choreChange{ID: c.ID, List: c.List, DueMs: pick(d, 0, dueAfter(at))})
		}
	}
}

func (f *jobs) send(at time.Duration, c chore) {
	f.sent = append(f.sent, c)
	send(f.w, at, choreAsked, c.ID, c)
}

func (f *jobs) check() {
	w := f.w
	news := chores.Partition("news")
	for _, c := range f.sent {
		list := chores.Partition(c.List)
		done := w.stored(list, "done "+c.ID)
		w.expect(c.ID, "commits and cancellations", done+w.stored(list, "cancelled "+c.ID), 1)
		w.expect(c.ID, "events that say it is done", w.stored(news, "done "+c.ID), done)
		w.expect(c.ID, "events that say it is scheduled", w.stored(news, "scheduled "+c.ID), oneIf(c.Announce))
	}
}
