// Package inspect reads what an app has stored, for the operator's tools. It never writes.
package inspect

import (
	"context"
	"iter"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/spill"
	"github.com/onceward/onceward/store"
)

// width is how many rows are read at once.
const width = 32

// The states, in the groups whose tasks the store lists together.
var (
	Waiting = []layout.State{layout.Quarantined, layout.Stranded} // for a person
	Open    = []layout.State{layout.Pending, layout.Claimed}
	Ended   = []layout.State{layout.Done, layout.Cancelled}
)

// Query selects tasks. An empty list selects all.
type Query struct {
	States []layout.State
	Kinds  []layout.Kind
	// Unfinished keeps to tasks that have a wake-up or need a person. The cost then
	// follows their number, and not that of all the tasks that have ended.
	Unfinished bool
	// NotOf names functions whose wake-ups are passed over, which saves a read for each.
	NotOf []string
}

func selects[T comparable](list []T, anyOf ...T) bool {
	return len(list) == 0 || slices.ContainsFunc(anyOf, func(v T) bool { return slices.Contains(list, v) })
}

// Tasks yields tasks a page at a time, those that need a person first, in an order
// that is stable while nothing changes. Those come from the attention list,
// without their payload or earlier history; Tasks.Get reads one whole.
func Tasks(ctx context.Context, e *engine.Engine, q Query) iter.Seq2[layout.Task, error] {
	return seq.From(func(yield func(layout.Task) bool) error {
		for s, err := range shelves(ctx, e, q) {
			if err != nil {
				return err
			}
			for t, err := range tasksOn(ctx, e, s) {
				wanted := t.Exists() && selects(s.states, t.State) && selects(q.States, t.State) && selects(q.Kinds, t.Kind)
				if err != nil || wanted && !yield(t) {
					return err
				}
			}
		}
		return nil
	})
}

// A shelf is a range of rows that each lead to a task: entries of the attention
// list, wake-ups, or the tasks' own rows.
type shelf struct {
	partition store.Partition
	prefix    string
	states    []layout.State // A task in any other state is skipped, since another shelf has it.
	scheduled bool           // If set, tasks in the framework's own table are skipped for the same reason.
	notOf     []string       // as in Query
}

// shelves yields the shelves that may hold a task which the query selects.
func shelves(ctx context.Context, e *engine.Engine, q Query) iter.Seq2[shelf, error] {
	var (
		lanes                []layout.Lane
		fixed                []shelf
		usersOwn, frameworks bool // which tables the selected kinds are kept in
	)
	for _, lane := range layout.TaskLanes {
		for kind, traits := range layout.Kinds {
			if traits.Lane == lane && selects(q.Kinds, kind) {
				lanes = slices.Compact(append(lanes, lane))
				usersOwn = usersOwn || traits.UsersOwn
				frameworks = frameworks || !traits.UsersOwn
			}
		}
	}
	for _, p := range e.DB.Table.Shards(lanes...) {
		fixed = append(fixed, shelf{partition: p, prefix: layout.AttentionPrefix, states: Waiting})
	}
	if !q.Unfinished { // the other kinds are in the framework's table, which is read whole below
		lanes = slices.DeleteFunc(lanes, func(l layout.Lane) bool { return l != layout.JobLane })
	}
	for _, p := range e.DB.Table.Shards(lanes...) {
		fixed = append(fixed, shelf{partition: p, prefix: layout.WakeupPrefix, states: Open, scheduled: !q.Unfinished, notOf: q.NotOf})
	}
	if !q.Unfinished && frameworks {
		for _, p := range e.DB.Table.Shards(layout.OwnTasks) {
			fixed = append(fixed, shelf{partition: p, prefix: layout.TaskPrefix, states: slices.Concat(Open, Ended)})
		}
	}
	return func(yield func(shelf, error) bool) {
		for _, s := range fixed {
			if selects(q.States, s.states...) && !yield(s, nil) {
				return
			}
		}
		if q.Unfinished || !usersOwn || !selects(q.States, Ended...) {
			return
		}
		// Ended tasks in users' partitions are found by the wake-ups that will expire
		// them. A partition has one for each day on which it was written.
		expiries := e.Wakeups.In(ctx, e.DB.Table.Shards(layout.ExpiryLane), time.Time{}, 0)
		for w, err := range spill.Distinct(ctx, expiries, func(w layout.Wakeup) string { return w.ID }) {
			if err == nil && e.DB.Table.Holds(w.Target()) {
				continue
			}
			if !yield(shelf{partition: w.Target(), prefix: layout.TaskPrefix, states: Ended}, err) {
				return
			}
		}
	}
}

// tasksOn yields the tasks that a shelf's rows lead to. It follows several rows at
// once, since a wake-up's task costs a read.
func tasksOn(ctx context.Context, e *engine.Engine, s shelf) iter.Seq2[layout.Task, error] {
	return func(yield func(layout.Task, error) bool) {
		var rows []store.Row
		flush := func() bool {
			page := make([]layout.Task, len(rows))
			var reads errgroup.Group
			for i, row := range rows {
				reads.Go(func() (err error) {
					page[i], err = follow(ctx, e, s, row)
					return err
				})
			}
			err := reads.Wait()
			rows = rows[:0]
			return !slices.ContainsFunc(page, func(t layout.Task) bool { return !yield(t, err) || err != nil })
		}
		for row, err := range e.DB.Range(ctx, s.partition, layout.WithPrefix(s.prefix, 0)) {
			if err != nil {
				yield(layout.Task{}, err)
				return
			}
			if s.prefix != layout.WakeupPrefix {
				if !yield(follow(ctx, e, s, row)) {
					return
				}
				continue
			}
			rows = append(rows, row)
			if len(rows) == width && !flush() {
				return
			}
		}
		flush()
	}
}

// follow returns the task that a row leads to. For a stale wake-up it does not exist.
func follow(ctx context.Context, e *engine.Engine, s shelf, row store.Row) (layout.Task, error) {
	switch s.prefix {
	case layout.AttentionPrefix:
		return layout.ListedTask(row)
	case layout.TaskPrefix:
		return layout.TaskFrom(s.partition, row)
	}
	w, err := layout.Decode[layout.Wakeup](row)
	if err != nil || s.scheduled && e.DB.Table.Holds(w.Target()) || slices.Contains(s.notOf, w.Function) {
		return layout.Task{}, err
	}
	task, err := e.Tasks.Load(ctx, w.Task())
	if task.Generation != w.ID {
		return layout.Task{}, err
	}
	return task, err
}

// Outbox yields the wake-up of each commit whose events or tasks have not all been relayed, up
// to limit of each shard, or all for zero. It includes commits that are still relaying their own.
func Outbox(ctx context.Context, e *engine.Engine, limit int) iter.Seq2[layout.Wakeup, error] {
	return e.Outbox.Pending(ctx, e.DB.Table.Shards(layout.OutboxLane), limit)
}
