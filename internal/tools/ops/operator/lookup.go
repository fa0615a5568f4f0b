package operator

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/internal/tools/ops/spill"
	"github.com/onceward/onceward/store"
)

// readsAtOnce is how many ids are looked up side by side.
const readsAtOnce = 64

// named yields the tasks that the filter's ids name, once it has found them all.
func (o *Operator) named(ctx context.Context, f Filter, searches ...inspect.Query) iter.Seq2[layout.Task, error] {
	return seq.From(func(yield func(layout.Task) bool) error {
		found, err := spill.New[layout.TaskRef](ctx)
		if err != nil {
			return err
		}
		defer found.Close()
		for t, err := range o.namedInto(ctx, found, f, searches...) {
			if err != nil || !yield(t) {
				return err
			}
		}
		return nil
	})
}

// namedInto is named for a caller that asks which tasks were found. It keeps only
// where they are, since a file can name more tasks than fit in memory.
func (o *Operator) namedInto(ctx context.Context, found *spill.Map[layout.TaskRef], f Filter, searches ...inspect.Query) iter.Seq2[layout.Task, error] {
	return seq.From(func(yield func(layout.Task) bool) error {
		l := lookup{engine: o.Engine, matches: o.matcher(f), found: found}
		err := l.run(ctx, f, searches)
		if err != nil {
			return err
		}
		halts, err := o.Engine.Controls.Halts(ctx)
		if err != nil {
			return err
		}
		for t, err := range readEach(ctx, o.Engine, found.AsAdded(ctx)) {
			if err != nil || t.Exists() && !yield(halts.Mark(t)) { // it may have expired since
				return err
			}
		}
		return nil
	})
}

// lookup finds the tasks that some ids name.
type lookup struct {
	engine  *engine.Engine
	matches func(layout.Task) bool
	found   *spill.Map[layout.TaskRef]
	missing *spill.Checklist // It has the ids that a read did not find, and a search strikes them off.
}

// run takes one read for a task's full id. For an event's id, or a job's id without its
// partition, it searches the store, and stops once every id has been found.
func (l *lookup) run(ctx context.Context, f Filter, searches []inspect.Query) (err error) {
	l.missing, err = spill.NewChecklist(ctx)
	if err != nil {
		return err
	}
	defer l.missing.Close()
	for ids, err := range seq.Chunk(f.ids(), readsAtOnce) {
		if err == nil {
			err = l.read(ctx, ids)
		}
		if err != nil {
			return err
		}
	}
	// The last search is the costly one: it reads every partition that has receipts.
	searches = append(searches,
		inspect.Query{Kinds: layout.KindsWith(func(k layout.Traits) bool { return !k.Staged })},
		inspect.Query{Kinds: layout.KindsWith(func(k layout.Traits) bool { return k.Staged }), Unfinished: true},
		inspect.Query{Kinds: layout.KindsWith(func(k layout.Traits) bool { return k.UsersOwn }), States: inspect.Ended})
	for _, q := range searches {
		if l.missing.Left() == 0 || len(q.Kinds) > 0 && !slices.ContainsFunc(q.Kinds, func(k layout.Kind) bool { return among(f.storedKinds(), k) }) {
			continue
		}
		err := l.search(ctx, q)
		if err != nil {
			return err
		}
	}
	return notFound(ctx, l.missing)
}

// read keeps the tasks whose full ids these are, and notes the other ids as missing.
func (l *lookup) read(ctx context.Context, ids []string) error {
	refs := make([]layout.TaskRef, len(ids))
	for i, id := range ids {
		refs[i] = l.engine.DB.Table.ParseRef(id)
	}
	tasks, err := readTasks(ctx, l.engine, refs)
	if err != nil {
		return err
	}
	for i, t := range tasks {
		kept, err := l.keep(t)
		if err == nil && !kept {
			err = l.missing.Add(ids[i])
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// search keeps every task that has one of the ids which were missing when it began, and strikes those ids off.
func (l *lookup) search(ctx context.Context, q inspect.Query) error {
	l.missing.NextRound()
	for t, err := range readEach(ctx, l.engine, l.sought(ctx, q)) { // A listing can be out of date.
		if err != nil {
			return err
		}
		kept, err := l.keep(t)
		if err == nil && kept {
			err = l.missing.Strike(namesOf(t)...)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// sought yields the listed tasks that have one of the missing ids.
func (l *lookup) sought(ctx context.Context, q inspect.Query) iter.Seq2[layout.TaskRef, error] {
	return seq.From(func(yield func(layout.TaskRef) bool) error {
		for t, err := range inspect.Tasks(ctx, l.engine, q) {
			if err != nil {
				return err
			}
			wanted, err := l.missing.Wants(namesOf(t)...)
			if err != nil || wanted && !yield(t.Ref) {
				return err
			}
		}
		return nil
	})
}

// namesOf returns the ids by which a search finds a task.
func namesOf(t layout.Task) []string {
	return slices.DeleteFunc([]string{t.Ref.ID, t.EventID, t.MessageID}, func(name string) bool { return name == "" })
}

// keep reports whether a task exists and the filter selects it. If so it notes the task, once.
func (l *lookup) keep(t layout.Task) (bool, error) {
	if !t.Exists() || !l.matches(t) {
		return false, nil
	}
	_, err := l.found.Add(t.Ref.String(), t.Ref)
	return true, err
}

// readEach yields what readTasks would return for each of the references, in their order.
func readEach(ctx context.Context, e *engine.Engine, refs iter.Seq2[layout.TaskRef, error]) iter.Seq2[layout.Task, error] {
	return seq.From(func(yield func(layout.Task) bool) error {
		for some, err := range seq.Chunk(refs, readsAtOnce) {
			if err != nil {
				return err
			}
			tasks, err := readTasks(ctx, e, some)
			if err != nil {
				return err
			}
			for _, t := range tasks {
				if !yield(t) {
					return nil
				}
			}
		}
		return nil
	})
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

// notFound returns a NotFoundError if any of the ids has not been struck off.
func notFound(ctx context.Context, ids *spill.Checklist) error {
	if ids.Left() == 0 {
		return nil
	}
	first, err := ids.FirstLeft(ctx)
	if err != nil {
		return err
	}
	return &NotFoundError{ID: first, Others: ids.Left() - 1}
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
