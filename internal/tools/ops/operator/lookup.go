package operator

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/store"
)

// readsAtOnce is how many ids are looked up side by side.
const readsAtOnce = 64

// named yields the tasks that the filter's ids name, once it has found them all. Meanwhile it
// keeps only where they are, since a file can name more tasks than fit in memory.
func (o *Operator) named(ctx context.Context, f Filter, searches ...inspect.Query) iter.Seq2[layout.Task, error] {
	return seq.From(func(yield func(layout.Task) bool) error {
		refs, err := o.lookUp(ctx, f, searches)
		if err != nil {
			return err
		}
		for some := range slices.Chunk(refs, readsAtOnce) {
			tasks, err := readTasks(ctx, o.Engine, some)
			if err != nil {
				return err
			}
			for _, t := range tasks {
				if t.Exists() && !yield(t) { // it may have expired since
					return nil
				}
			}
		}
		return nil
	})
}

// lookUp finds the tasks that the ids name. A task's full id takes one read. For an event's id, or a
// job's id without its partition, it searches the store, and stops once every id has been found.
func (o *Operator) lookUp(ctx context.Context, f Filter, searches []inspect.Query) ([]layout.TaskRef, error) {
	l := lookup{engine: o.Engine, matches: o.matcher(f), seen: map[layout.TaskRef]bool{}}
	missing := map[string]bool{}
	for ids := range slices.Chunk(f.IDs, readsAtOnce) {
		refs := make([]layout.TaskRef, len(ids))
		for i, id := range ids {
			refs[i] = o.Engine.DB.Table.ParseRef(id)
		}
		tasks, err := readTasks(ctx, o.Engine, refs)
		if err != nil {
			return nil, err
		}
		for i, t := range tasks {
			if !l.keep(t) {
				missing[ids[i]] = true
			}
		}
	}
	// The last search is the costly one: it reads every partition that has receipts.
	searches = append(searches,
		inspect.Query{Kinds: layout.KindsWith(func(k layout.Traits) bool { return !k.Staged })},
		inspect.Query{Kinds: layout.KindsWith(func(k layout.Traits) bool { return k.Staged }), Unfinished: true},
		inspect.Query{Kinds: layout.KindsWith(func(k layout.Traits) bool { return k.UsersOwn }), States: inspect.Ended})
	for _, q := range searches {
		if len(missing) == 0 || len(q.Kinds) > 0 && !slices.ContainsFunc(q.Kinds, func(k layout.Kind) bool { return among(f.storedKinds(), k) }) {
			continue
		}
		if err := l.search(ctx, q, missing); err != nil {
			return nil, err
		}
	}
	if len(missing) > 0 {
		first := slices.IndexFunc(f.IDs, func(id string) bool { return missing[id] })
		return nil, &NotFoundError{ID: f.IDs[first], Others: len(missing) - 1}
	}
	return l.refs, nil
}

type lookup struct {
	engine  *engine.Engine
	matches func(layout.Task) bool
	seen    map[layout.TaskRef]bool
	refs    []layout.TaskRef
}

// search keeps every task that has one of the ids, and strikes those ids off.
func (l *lookup) search(ctx context.Context, q inspect.Query, missing map[string]bool) error {
	sought := maps.Clone(missing)
	var listed []layout.TaskRef
	for t, err := range inspect.Tasks(ctx, l.engine, q) {
		if err != nil {
			return err
		}
		if slices.ContainsFunc(namesOf(t), func(name string) bool { return sought[name] }) {
			listed = append(listed, t.Ref)
		}
	}
	for refs := range slices.Chunk(listed, readsAtOnce) {
		tasks, err := readTasks(ctx, l.engine, refs) // A listing can be out of date.
		if err != nil {
			return err
		}
		for _, t := range tasks {
			if !l.keep(t) {
				continue
			}
			for _, name := range namesOf(t) {
				delete(missing, name)
			}
		}
	}
	return nil
}

// namesOf returns the ids by which a search finds a task.
func namesOf(t layout.Task) []string {
	return slices.DeleteFunc([]string{t.Ref.ID, t.EventID, t.MessageID}, func(name string) bool { return name == "" })
}

// keep reports whether a task exists and the filter selects it. If so it notes the task, once.
func (l *lookup) keep(t layout.Task) bool {
	if !t.Exists() || !l.matches(t) {
		return false
	}
	if !l.seen[t.Ref] {
		l.seen[t.Ref] = true
		l.refs = append(l.refs, t.Ref)
	}
	return true
}

// readTasks reads tasks side by side. Where there is none, or could be none, it returns one that does not exist.
func readTasks(ctx context.Context, e *engine.Engine, refs []layout.TaskRef) ([]layout.Task, error) {
	tasks := make([]layout.Task, len(refs))
	var reads errgroup.Group
	for i, ref := range refs {
		if ref.Partition.Validate() != nil || store.ValidateKey(ref.ID) != nil {
			continue
		}
		reads.Go(func() error {
			t, err := e.Tasks.Get(ctx, ref)
			if errors.Is(err, store.ErrNotFound) {
				return nil
			}
			tasks[i] = t
			return err
		})
	}
	err := reads.Wait()
	return tasks, err
}

// NotFoundError reports an id that matches nothing.
type NotFoundError struct {
	ID     string
	Others int // how many more ids match nothing
}

// Error names the id.
func (e *NotFoundError) Error() string {
	if e.Others > 0 {
		return fmt.Sprintf("found nothing with the id %.200q, nor with %d more of the ids", e.ID, e.Others)
	}
	return fmt.Sprintf("found nothing with the id %.200q", e.ID)
}

// Get returns the task that has the id, or a NotFoundError. Unlike One, it never searches.
func (o *Operator) Get(ctx context.Context, id string) (layout.Task, error) {
	tasks, err := readTasks(ctx, o.Engine, []layout.TaskRef{o.Engine.DB.Table.ParseRef(id)})
	if err == nil && !tasks[0].Exists() {
		err = &NotFoundError{ID: id}
	}
	return tasks[0], err
}

// One returns the task that the filter's one id names. Of an event's several, it takes the one that needs a person.
func (o *Operator) One(ctx context.Context, f Filter) (layout.Task, error) {
	tasks, err := seq.Collect(o.named(ctx, f, inspect.Query{Kinds: f.Kinds, States: inspect.Waiting}))
	if err != nil {
		return layout.Task{}, err
	}
	needsPerson := func(t layout.Task) bool { return t.State.NeedsPerson() }
	if slices.ContainsFunc(tasks, needsPerson) {
		tasks = slices.DeleteFunc(tasks, func(t layout.Task) bool { return !needsPerson(t) })
	}
	switch len(tasks) {
	case 0: // it expired while it was being looked up
		return layout.Task{}, &NotFoundError{ID: f.IDs[0]}
	case 1:
		return tasks[0], nil
	}
	var choices strings.Builder
	for _, t := range tasks {
		fmt.Fprintf(&choices, "\n  %s  %s, %s", RowOf(t).ID, t.Function, t.State)
	}
	return layout.Task{}, fmt.Errorf("%d tasks match, so name one:%s", len(tasks), &choices)
}
