package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/store"
)

// lookUp reads the tasks that the ids name. A task's full id takes one read. For an event's id, or a
// job's id without its partition, it searches the store, and stops once every id has been found.
func (o *Operator) lookUp(ctx context.Context, f Filter, searches ...inspect.Query) ([]layout.Task, error) {
	l := lookup{engine: o.Engine, matches: o.matcher(f), seen: map[layout.TaskRef]bool{}}
	missing := map[string]bool{}
	for _, id := range f.IDs {
		if found, err := l.read(ctx, o.Engine.DB.Table.ParseRef(id)); err != nil {
			return nil, err
		} else if !found {
			missing[id] = true
		}
	}
	// The last search is the costly one: it reads every partition that has receipts.
	searches = append(searches,
		inspect.Query{Kinds: layout.KindsWith(func(k layout.Traits) bool { return !k.Staged })},
		inspect.Query{Kinds: layout.KindsWith(func(k layout.Traits) bool { return k.Staged }), Unfinished: true},
		inspect.Query{Kinds: layout.KindsWith(func(k layout.Traits) bool { return k.UsersOwn }), States: inspect.Ended})
	for _, q := range searches {
		if len(missing) == 0 || len(q.Kinds) > 0 && !slices.ContainsFunc(q.Kinds, func(k layout.Kind) bool { return among(f.Kinds, k) }) {
			continue
		}
		if err := l.search(ctx, q, missing); err != nil {
			return nil, err
		}
	}
	if i := slices.IndexFunc(f.IDs, func(id string) bool { return missing[id] }); i >= 0 {
		return nil, &NotFoundError{f.IDs[i]}
	}
	return l.tasks, nil
}

type lookup struct {
	engine  *engine.Engine
	matches func(layout.Task) bool
	seen    map[layout.TaskRef]bool
	tasks   []layout.Task
}

// search reads every task that has one of the ids, and then strikes those ids off.
func (l *lookup) search(ctx context.Context, q inspect.Query, missing map[string]bool) error {
	sought := maps.Clone(missing)
	delete(sought, "") // Every task that has no event would match the empty id.
	for t, err := range inspect.Tasks(ctx, l.engine, q) {
		found := false
		if err == nil && (sought[t.EventID] || sought[t.Ref.ID]) {
			found, err = l.read(ctx, t.Ref)
		}
		if err != nil {
			return err
		}
		for _, id := range []string{t.EventID, t.Ref.ID} {
			if found && sought[id] {
				delete(missing, id)
			}
		}
	}
	return nil
}

// read keeps a task, once, if it exists and the filter selects it.
func (l *lookup) read(ctx context.Context, ref layout.TaskRef) (found bool, err error) {
	if legal := ref.Partition.Validate() == nil && store.ValidateKey(ref.ID) == nil; !legal || l.seen[ref] {
		return l.seen[ref], nil
	}
	t, err := l.engine.Tasks.Get(ctx, ref)
	if err == nil && l.matches(t) {
		l.seen[ref], l.tasks = true, append(l.tasks, t)
	} else if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return l.seen[ref], err
}

// NotFoundError reports an id that matches nothing.
type NotFoundError struct{ ID string }

// Error names the id.
func (e *NotFoundError) Error() string {
	return fmt.Sprintf("found nothing with the id %.200q", e.ID)
}

// Get returns the task that has the id, or a NotFoundError. Unlike One, it never searches.
func (o *Operator) Get(ctx context.Context, id string) (layout.Task, error) {
	l := lookup{engine: o.Engine, matches: o.matcher(Filter{}), seen: map[layout.TaskRef]bool{}}
	found, err := l.read(ctx, o.Engine.DB.Table.ParseRef(id))
	if !found {
		return layout.Task{}, cmp.Or[error](err, &NotFoundError{id})
	}
	return l.tasks[0], nil
}

// One returns the task that the filter's one id names. Of an event's several, it takes the one that needs a person.
func (o *Operator) One(ctx context.Context, f Filter) (layout.Task, error) {
	tasks, err := o.lookUp(ctx, f, inspect.Query{Kinds: f.Kinds, States: inspect.Waiting})
	if err != nil {
		return layout.Task{}, err
	}
	needsPerson := func(t layout.Task) bool { return t.State.NeedsPerson() }
	if slices.ContainsFunc(tasks, needsPerson) {
		tasks = slices.DeleteFunc(tasks, func(t layout.Task) bool { return !needsPerson(t) })
	}
	if len(tasks) == 1 {
		return tasks[0], nil
	}
	var choices strings.Builder
	for _, t := range tasks {
		fmt.Fprintf(&choices, "\n  %s  %s, %s", RowOf(t).ID, t.Function, t.State)
	}
	return layout.Task{}, fmt.Errorf("%d tasks match, so name one:%s", len(tasks), &choices)
}
