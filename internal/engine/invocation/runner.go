package invocation

import (
	"context"
	"fmt"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/internal/engine/census"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
)

// Runner runs an app's handlers.
type Runner struct {
	db        *db.DB
	wakeups   *wakeup.Wakeups
	tasks     *task.Tasks
	roster    *roster.Roster
	census    *census.Census
	observer  work.Observer
	blobs     blobs.Store
	abandoned *Abandoned
	equip     func(context.Context) context.Context
}

// New returns a Runner. The blob store is nil if the app has none. For each handler it calls equip,
// which uses With to add to the handler's context the parts that its calls need. New does no I/O.
func New(database *db.DB, wakeups *wakeup.Wakeups, tasks *task.Tasks, members *roster.Roster, workflows *census.Census,
	observer work.Observer, blobStore blobs.Store, abandoned *Abandoned, equip func(context.Context) context.Context,
) *Runner {
	return &Runner{
		db: database, wakeups: wakeups, tasks: tasks, roster: members, census: workflows,
		observer: observer, blobs: blobStore, abandoned: abandoned, equip: equip,
	}
}

// partKey is the context key of the part whose type is T.
type partKey[T any] struct{}

// With returns a context in which Using finds a part of the engine. A handler's calls
// have only its context to go by, so that is how Commit and the like get what they need.
func With[T any](ctx context.Context, part *T) context.Context {
	return context.WithValue(ctx, partKey[T]{}, part)
}

// Using is Of, and also returns the engine's part of type T.
func Using[T any](ctx context.Context) (*Scope, *T, error) {
	s, err := Of(ctx)
	if err != nil {
		return nil, nil, err
	}
	part, equipped := ctx.Value(partKey[T]{}).(*T)
	if !equipped {
		return nil, nil, fmt.Errorf("the handler's context has no %T", part)
	}
	return s, part, nil
}
