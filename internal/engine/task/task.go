// Package task is the claim: the one state machine that jobs, stored events,
// unsent events and effects share. A task changes only by a write that is
// conditional on the version read, and an unfinished one always has a wake-up.
package task

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward/internal/engine/control"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/internal/engine/wakeup"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

const (
	// maxTries bounds how often a change is tried against a row that others keep changing.
	maxTries = 12
	// maxFailures bounds how many of those tries may fail for any other reason.
	maxFailures = 3
)

// ErrUnchanged is what a change returns to leave the task as it is.
var ErrUnchanged = errors.New("nothing to change")

var (
	errNoWakeup      = errors.New("set its wake-up")
	errMayHaveLanded = errors.New("it may have been written, or may yet be")
)

// Tasks is an app's tasks.
type Tasks struct {
	db         *db.DB
	roster     *roster.Roster
	wakeups    *wakeup.Wakeups
	controls   *control.Controls
	clock      pace.Clock
	background *pace.Background
	functions  work.Functions
	build      func() string

	leases    sync.Map // It holds the leases of this process, by owner.
	committed sync.Map // It holds the workflows that this process has just made due, by generation.
}

// New returns an app's tasks, whose histories will have the name that build gives. It does no I/O.
func New(database *db.DB, members *roster.Roster, wakeups *wakeup.Wakeups, controls *control.Controls,
	clock pace.Clock, background *pace.Background, functions work.Functions, build func() string,
) *Tasks {
	return &Tasks{
		db: database, roster: members, wakeups: wakeups, controls: controls,
		clock: clock, background: background, functions: functions, build: build,
	}
}

// Load reads a task. If there is none, the result's Exists is false.
func (ts *Tasks) Load(ctx context.Context, ref layout.TaskRef) (layout.Task, error) {
	row, err := ts.db.Get(ctx, ref.Partition, ref.Key())
	if errors.Is(err, store.ErrNotFound) {
		return layout.Task{Ref: ref}, nil
	}
	if err != nil {
		return layout.Task{}, fmt.Errorf("read job %s: %w", ref, err)
	}
	return layout.TaskFrom(ref.Partition, row)
}

// Get returns a task, or store.ErrNotFound.
func (ts *Tasks) Get(ctx context.Context, ref layout.TaskRef) (layout.Task, error) {
	t, err := ts.Load(ctx, ref)
	if err == nil && !t.Exists() {
		err = ref.NotFound()
	}
	return t, err
}

// Payload returns the payload of a task that came from Get or Load: the user's
// JSON for a job, a large result for an effect, and otherwise the event as it was delivered.
func (ts *Tasks) Payload(ctx context.Context, t layout.Task) ([]byte, error) {
	return t.Body.Load(ctx, ts.db, t.Ref.Partition, t.Ref.Key())
}

// transition is how a task changes outside a commit. It applies change, and writes
// the result on the condition that the row is as it was read. If it is not, it
// reads again and asks change again. On return, t is the latest state known.
func (ts *Tasks) transition(ctx context.Context, t *layout.Task, change func(*layout.Task) error) error {
	return ts.transitionAs(ctx, rand.Text(), t, change)
}

// transitionAs is transition with the stamp by which it recognises its own write.
func (ts *Tasks) transitionAs(ctx context.Context, stamp string, t *layout.Task, change func(*layout.Task) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, pace.RequestTimeout)
	defer cancel()
	wait := pace.Backoff()
	failures := 0
	unsure := false
	for range maxTries {
		before := *t
		next := *t
		refused := change(&next)
		if refused != nil {
			return refused
		}
		next.Stamp = stamp
		next.Updated = time.Now()
		err = ts.write(ctx, before, &next)
		if err == nil {
			*t = next
			return ts.afterTransition(ctx, before, next)
		}
		if db.IsLimit(err) {
			return err
		}
		// The write may have landed all the same.
		latest, readErr := ts.Load(ctx, t.Ref)
		if readErr == nil {
			*t = latest
		}
		if t.Stamp == stamp {
			return ts.afterTransition(ctx, before, *t)
		}
		// The read does not show the write, but one that was sent may yet land.
		unsure = unsure || !errors.Is(err, errNoWakeup)
		if !db.IsConflict(err) {
			failures++
		}
		if failures == maxFailures {
			break
		}
		interrupted := wait(ctx)
		if interrupted != nil {
			break
		}
	}
	if unsure {
		err = fmt.Errorf("%w (%w)", err, errMayHaveLanded)
	}
	return fmt.Errorf("write job %s: %w", t.Ref, err)
}

// write stores a changed task. One that becomes unfinished work gets a new
// generation, and that generation's wake-up is written first. So whenever the
// process dies, something will come to look.
func (ts *Tasks) write(ctx context.Context, before layout.Task, next *layout.Task) error {
	err := ts.handOnSignals(ctx, before, next)
	if err != nil {
		return err
	}
	resumes := before.State.NeedsPerson() && !next.State.NeedsPerson()
	if next.Watched() && (!before.Exists() || !before.Watched() || resumes || next.Generation == "") {
		next.Generation = rand.Text()
		err := ts.wakeups.Set(ctx, ts.WatchdogOf(*next))
		if err != nil {
			return fmt.Errorf("%w: %w", errNoWakeup, err)
		}
	}
	row := db.PutOver(before.Version, next.Ref.Key(), next.Columns())
	ops := append([]store.Op{row}, next.Chunks...)
	versions, err := ts.db.Writes.Apply(ctx, next.Ref.Partition, ops...)
	if err != nil {
		return err
	}
	next.Version = db.VersionOf(row.Key, ops, versions)
	next.Chunks = nil
	return nil
}

func (ts *Tasks) afterTransition(ctx context.Context, before, after layout.Task) error {
	if !after.Watched() {
		ts.wakeups.NoteExpiry(ctx, after.Ref.Partition)
	}
	if after.Waiting() && after.Generation != before.Generation {
		defer ts.wakeups.Announce(ctx, ts.WatchdogOf(after))
	}
	if before.State.NeedsPerson() && !after.State.NeedsPerson() {
		return ts.wakeups.Unlist(ctx, ts.WatchdogOf(before))
	}
	return nil
}

func unlessUnchanged(err error) error {
	if errors.Is(err, ErrUnchanged) {
		return nil
	}
	return err
}

// logAttention logs a task that needs a person. Whoever made that transition
// calls it, so each is logged once.
func logAttention(call work.Call, t layout.Task) {
	if !t.State.NeedsPerson() {
		return
	}
	message := work.LogQuarantined
	if t.State == layout.Stranded {
		message = work.LogStranded
	}
	call.Logger(t.Function, t.EventID).Error(message, zap.Stringer("job", t.Ref), zap.String("reason", t.Reason))
}
