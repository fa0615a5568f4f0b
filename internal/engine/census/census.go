// Package census lists workflows. There is no index for it, so that a workflow's start
// and end pay nothing: the unfinished ones are found by their wake-ups, and those that
// have ended by a scan of the tables that they ran in.
package census

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// width is how many tasks are read at once.
const width = 32

// Query selects the workflows that meet all of its fields that are set.
type Query struct {
	Tables       []string // where to look; without any, workflows that have ended are not found
	Type         string
	Phases       []layout.Phase
	Since, Until time.Time // started from Since, and before Until
	Limit        int       // keeps the latest so many
}

// Census lists an app's workflows.
type Census struct {
	db        *db.DB
	wakeups   *wakeup.Wakeups
	tasks     *task.Tasks
	functions work.Functions
}

// New returns a Census. It does no I/O.
func New(database *db.DB, wakeups *wakeup.Wakeups, tasks *task.Tasks, functions work.Functions) *Census {
	return &Census{db: database, wakeups: wakeups, tasks: tasks, functions: functions}
}

// Workflows returns what the query selects, the latest started first, without payloads, results or histories.
func (cs *Census) Workflows(ctx context.Context, q Query) ([]layout.Task, error) {
	known := slices.Concat(layout.UnfinishedPhases, layout.EndedPhases)
	for _, phase := range q.Phases {
		if !slices.Contains(known, phase) {
			return nil, fmt.Errorf("%.100q is not a workflow's state: use one of %q", phase, known)
		}
	}
	c := count{Query: q, census: cs}
	find := c.followWakeups
	if q.WantsEnded() {
		find = c.scanTables
	}
	err := find(ctx)
	if err != nil {
		return nil, fmt.Errorf("list workflows: %w", err)
	}
	c.trim()
	return c.found, nil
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

// count is one call of Workflows.
type count struct {
	Query
	census *Census
	found  []layout.Task
}

func (c *count) consider(t layout.Task) {
	if !c.selects(t) {
		return
	}
	t.Body = layout.Body{}
	t.History = nil
	t.Result = nil
	c.found = append(c.found, t)
	if c.Limit > 0 && len(c.found)/2 > c.Limit {
		c.trim()
	}
}

// trim puts what was found in order, and drops what is over the limit.
func (c *count) trim() {
	slices.SortFunc(c.found, func(a, b layout.Task) int {
		return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(a.Ref.Partition.Key, b.Ref.Partition.Key), cmp.Compare(a.Ref.ID, b.Ref.ID))
	})
	if c.Limit > 0 && len(c.found) > c.Limit {
		c.found = c.found[:c.Limit]
	}
}

func (c *count) scanTables(ctx context.Context) error {
	scanner, scans := c.census.db.Store.(store.Scanner)
	if !scans {
		return errors.New("the app's store does not implement store.Scanner, so only unfinished workflows can be listed")
	}
	for _, table := range c.Tables {
		jobs := store.TableRange{Table: table, Keys: []store.Range{layout.WithPrefix(layout.TaskPrefix, 0)}}
		for row, err := range scanner.ScanTable(ctx, jobs) {
			if err != nil {
				return err
			}
			if !layout.IsWorkflow(row.Columns) {
				continue
			}
			t, err := layout.TaskFrom(store.Partition{Table: table, Key: row.Partition}, row.Row)
			if err != nil {
				return err
			}
			c.consider(t)
		}
	}
	return nil
}

func (c *count) followWakeups(ctx context.Context) error {
	refs, err := c.unfinished(ctx)
	if err != nil {
		return err
	}
	for some := range slices.Chunk(refs, width) {
		page := make([]layout.Task, len(some))
		var reads errgroup.Group
		for i, ref := range some {
			reads.Go(func() (err error) {
				page[i], err = c.census.tasks.Load(ctx, ref)
				return err
			})
		}
		err := reads.Wait()
		if err != nil {
			return err
		}
		for _, t := range page {
			c.consider(t)
		}
	}
	return nil
}

// unfinished locates the tasks that may be unfinished workflows of the query's. It reads the
// attention list second, so that a task which joins that meanwhile is met at least once.
func (c *count) unfinished(ctx context.Context) ([]layout.TaskRef, error) {
	var refs []layout.TaskRef
	seen := map[layout.TaskRef]bool{}
	add := func(function string, ref layout.TaskRef) {
		if !seen[ref] && c.mayHold(function, ref.Partition) {
			seen[ref] = true
			refs = append(refs, ref)
		}
	}
	shards := c.census.db.Table.Shards(layout.JobLane)
	for w, err := range c.census.wakeups.In(ctx, shards, time.Time{}, 0) {
		if err != nil {
			return nil, err
		}
		add(w.Function, w.Task())
	}
	for _, shard := range shards {
		for entry, err := range layout.Records[layout.Listed](c.census.db.Range(ctx, shard, layout.WithPrefix(layout.AttentionPrefix, 0))) {
			if err != nil {
				return nil, err
			}
			add(entry.Function, layout.TaskRef{Partition: store.Partition{Table: entry.Table, Key: entry.Partition}, ID: entry.ID})
		}
	}
	return refs, nil
}

// mayHold reports whether a function's task in a partition is worth reading.
func (c *count) mayHold(function string, p store.Partition) bool {
	if c.census.db.Table.Holds(p) || !c.looksIn(p.Table) {
		return false
	}
	fn := c.census.functions.ByName[function]
	return fn == nil || fn.Workflow && (c.Type == "" || fn.JobType == c.Type)
}
