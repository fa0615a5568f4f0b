// Package census lists workflows. There is no index for it, so that a workflow's start
// and end pay nothing: the unfinished ones are found by their wake-ups, and those that
// have ended by a scan of the tables that they ran in.
package census

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine/control"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/store"
)

// width is how many tasks are read at once.
const width = 32

// Query selects the workflows that meet all of its fields that are set.
type Query struct {
	// Tables says where to look. Without any, workflows that have ended are not found.
	Tables       []string
	Type         string
	Phases       []layout.Phase
	Since, Until time.Time // These keep the workflows that started from Since, and before Until.
	// Limit keeps only that many of the latest workflows.
	Limit int
}

// Census lists an app's workflows.
type Census struct {
	db        *db.DB
	wakeups   *wakeup.Wakeups
	tasks     *task.Tasks
	controls  *control.Controls
	functions work.Functions
}

// New returns a Census. It does no I/O.
func New(database *db.DB, wakeups *wakeup.Wakeups, tasks *task.Tasks, controls *control.Controls, functions work.Functions) *Census {
	return &Census{db: database, wakeups: wakeups, tasks: tasks, controls: controls, functions: functions}
}

// Workflows returns what the query selects, the latest started first, without payloads, results or histories.
func (cs *Census) Workflows(ctx context.Context, q Query) ([]layout.Task, error) {
	var found []layout.Task
	for t, err := range cs.Unsorted(ctx, q) {
		if err != nil {
			return nil, err
		}
		t.Body = layout.Body{}
		t.History = nil
		t.Result = nil
		t.Version = "" // A task that has a version is taken for the whole row, and may be written back.
		found = append(found, t)
		if q.Limit > 0 && len(found)/2 > q.Limit {
			found = q.trim(found)
		}
	}
	return q.trim(found), nil
}

// Unsorted yields what the query selects as it finds it, so its memory does not grow. It
// ignores the limit, and a workflow that changes meanwhile may come more than once.
func (cs *Census) Unsorted(ctx context.Context, q Query) iter.Seq2[layout.Task, error] {
	return seq.From(func(yield func(layout.Task) bool) error {
		known := slices.Concat(layout.UnfinishedPhases, layout.EndedPhases)
		for _, phase := range q.Phases {
			if !slices.Contains(known, phase) {
				return fmt.Errorf("%.100q is not a workflow's state: use one of %q", phase, known)
			}
		}
		halts, err := cs.controls.Halts(ctx)
		if err != nil {
			return fmt.Errorf("list workflows: %w", err)
		}
		find := cs.followWakeups
		if q.WantsEnded() {
			find = cs.scanTables
		}
		for t, err := range seq.Filter(seq.Map(find(ctx, q), halts.Mark), q.selects) {
			if err != nil {
				return fmt.Errorf("list workflows: %w", err)
			}
			if !yield(t) {
				break
			}
		}
		return nil
	})
}

// Rank returns a text by which workflows sort in a listing, the latest started first. No two have the same.
func Rank(t layout.Task) string {
	return fmt.Sprintf("%020d %s %s %s", uint64(math.MaxInt64-t.Created.UnixNano()), t.Ref.Partition.Key, t.Ref.ID, t.Ref.Partition.Table)
}

// WantsEnded reports whether the query selects any workflow that has ended.
func (q Query) WantsEnded() bool { return slices.ContainsFunc(layout.EndedPhases, q.wants) }

func (q Query) wants(phase layout.Phase) bool {
	return len(q.Phases) == 0 || slices.Contains(q.Phases, phase)
}

func (q Query) looksIn(table string) bool {
	return len(q.Tables) == 0 || slices.ContainsFunc(q.Tables, func(name string) bool { return strings.EqualFold(name, table) })
}

func (q Query) selects(t layout.Task) bool {
	started := !t.Created.Before(q.Since) && (q.Until.IsZero() || t.Created.Before(q.Until))
	return t.Workflow.On && started && q.wants(t.Phase()) && (q.Type == "" || q.Type == t.Type)
}

// trim puts workflows in order, each as it was last found, and drops what is over the limit.
func (q Query) trim(found []layout.Task) []layout.Task {
	byRank := map[string]layout.Task{}
	for _, t := range found {
		byRank[Rank(t)] = t
	}
	ranks := slices.Sorted(maps.Keys(byRank))
	if q.Limit > 0 && len(ranks) > q.Limit {
		ranks = ranks[:q.Limit]
	}
	found = found[:0]
	for _, rank := range ranks {
		found = append(found, byRank[rank])
	}
	return found
}

func (cs *Census) scanTables(ctx context.Context, q Query) iter.Seq2[layout.Task, error] {
	return seq.From(func(yield func(layout.Task) bool) error {
		scanner, scans := cs.db.Store.(store.Scanner)
		if !scans {
			return errors.New("the app's store does not implement store.Scanner, so only unfinished workflows can be listed")
		}
		for _, table := range q.Tables {
			jobs := store.TableRange{Table: table, Keys: []store.Range{layout.WithPrefix(layout.TaskPrefix, 0)}}
			for row, err := range scanner.ScanTable(ctx, jobs) {
				if err != nil {
					return err
				}
				if !layout.IsWorkflow(row.Columns) {
					continue
				}
				t, err := layout.TaskFrom(store.Partition{Table: table, Key: row.Partition}, row.Row)
				if err != nil || !yield(t) {
					return err
				}
			}
		}
		return nil
	})
}

func (cs *Census) followWakeups(ctx context.Context, q Query) iter.Seq2[layout.Task, error] {
	return seq.From(func(yield func(layout.Task) bool) error {
		for refs, err := range seq.Chunk(cs.unfinished(ctx, q), width) {
			if err != nil {
				return err
			}
			page, err := cs.load(ctx, refs)
			if err != nil {
				return err
			}
			for _, t := range page {
				if !yield(t) {
					return nil
				}
			}
		}
		return nil
	})
}

func (cs *Census) load(ctx context.Context, refs []layout.TaskRef) ([]layout.Task, error) {
	page := make([]layout.Task, len(refs))
	var reads errgroup.Group
	for i, ref := range refs {
		reads.Go(func() (err error) {
			page[i], err = cs.tasks.Load(ctx, ref)
			return err
		})
	}
	return page, reads.Wait()
}

// unfinished locates the tasks that may be unfinished workflows of the query's. It reads the
// attention list second, so that a task which joins that meanwhile is met at least once.
func (cs *Census) unfinished(ctx context.Context, q Query) iter.Seq2[layout.TaskRef, error] {
	return seq.From(func(yield func(layout.TaskRef) bool) error {
		shards := cs.db.Table.Shards(layout.JobLane)
		for w, err := range cs.wakeups.In(ctx, shards, time.Time{}, 0) {
			if err != nil || cs.mayHold(q, w.Function, w.Target()) && !yield(w.Task()) {
				return err
			}
		}
		for _, shard := range shards {
			for row, err := range cs.db.Range(ctx, shard, layout.WithPrefix(layout.AttentionPrefix, 0)) {
				if err != nil {
					return err
				}
				listed, err := layout.ListedTask(row)
				if err != nil || cs.mayHold(q, listed.Function, listed.Ref.Partition) && !yield(listed.Ref) {
					return err
				}
			}
		}
		return nil
	})
}

// mayHold reports whether a function's task in a partition is worth reading.
func (cs *Census) mayHold(q Query, function string, p store.Partition) bool {
	if cs.db.Table.Holds(p) || !q.looksIn(p.Table) {
		return false
	}
	fn := cs.functions.ByName[function]
	return fn == nil || fn.Workflow && (q.Type == "" || fn.JobType == q.Type)
}
