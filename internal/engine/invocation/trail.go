package invocation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// A receipt protects only its own partition. A handler that has read something may
// choose its partition by that, and choose another on the next delivery. And two events
// with one business key may name two partitions. So before such a commit, the partition
// goes on the commit's trail: a numbered list of rows in the framework's table.
// The list is needed because one name may be used in several partitions. A delivery
// may add to it only after it has been to every partition that is already there.

// Visit is one commit's place on its trail. It is nil for a commit that needs no trail, and then does nothing.
type Visit struct {
	inv       *Invocation
	trail     *trail
	receipt   string // It is the key of the commit's receipt, which names the trail.
	partition string
	afterRead bool // The handler read outside a commit before it chose the partition.
}

// trail is what an invocation knows of the partitions in which one commit name has been used.
type trail struct {
	turn    pace.Slots      // It is held while the fields are used.
	stored  []trailStep     // They are those of any delivery, in order.
	visited map[string]bool // They are those of this one.
}

// keyTakenError reports that an earlier event with the same business key took a commit to another partition.
type keyTakenError struct{ partition string }

func (e *keyTakenError) Error() string {
	return "an earlier event with this business key took this commit to " + e.partition
}

// Unwrap lets a person force the commit, should that event never make it.
func (e *keyTakenError) Unwrap() error { return work.ErrPartitionChanged }

// TakenTo returns where an earlier event with the same business key took a commit, if that is what err reports.
func TakenTo(err error) (store.Partition, bool) {
	taken, ok := errors.AsType[*keyTakenError](err)
	if !ok {
		return store.Partition{}, false
	}
	table, key, _ := strings.Cut(taken.partition, "/")
	return store.Partition{Table: table, Key: key}, true
}

// Visit notes that the invocation has come to the commit whose receipt belongs there. It stores nothing.
func (inv *Invocation) Visit(ctx context.Context, receipt layout.RowRef) (*Visit, error) {
	afterRead := inv.hasRead.Load()
	partitionMayVary := afterRead || inv.hasBusinessKey()
	if !partitionMayVary || !inv.hasDuplicates() {
		return nil, nil
	}
	known, _ := inv.trails.LoadOrStore(receipt.Key, &trail{turn: make(pace.Slots, 1), visited: map[string]bool{}})
	v := &Visit{inv: inv, trail: known.(*trail), receipt: receipt.Key, partition: receipt.Partition.String(), afterRead: afterRead}
	err := v.trail.turn.Acquire(ctx)
	if err != nil {
		return nil, err
	}
	defer v.trail.turn.Release()
	v.trail.visited[v.partition] = true
	return v, nil
}

// Record puts the commit's partition on its trail, or refuses the commit.
func (v *Visit) Record(ctx context.Context) error {
	if v == nil {
		return nil
	}
	return v.untilOnTrail(ctx, func() (goOn bool, err error) {
		if v.missed() == nil {
			return true, v.extend(ctx)
		}
		return v.readOn(ctx)
	})
}

// Check keeps a later event with a business key from deciding otherwise
// than the first did in another partition. It writes nothing.
func (v *Visit) Check(ctx context.Context) error {
	if v == nil || !v.inv.hasBusinessKey() {
		return nil
	}
	return v.untilOnTrail(ctx, func() (goOn bool, err error) { return v.readOn(ctx) })
}

// untilOnTrail calls advance until the commit's partition is on the trail. If
// the trail ends first, it refuses a commit that has missed one of its steps.
func (v *Visit) untilOnTrail(ctx context.Context, advance func() (goOn bool, err error)) error {
	err := v.trail.turn.Acquire(ctx)
	if err != nil {
		return err
	}
	defer v.trail.turn.Release()
	isOwn := func(step trailStep) bool { return step.Partition == v.partition }
	for !slices.ContainsFunc(v.trail.stored, isOwn) {
		goOn, err := advance()
		if err != nil {
			return err
		}
		if !goOn {
			return v.refuseDetour()
		}
	}
	return nil
}

// missed returns a step of the trail that keeps this delivery from adding to it, or nil.
func (v *Visit) missed() *trailStep {
	if v.inv.forced {
		return nil
	}
	for _, step := range v.trail.stored {
		// With no read, one event always names the same partitions, though perhaps in another order.
		willCome := !v.afterRead && step.Event == v.eventHash()
		if !v.trail.visited[step.Partition] && !willCome {
			return &step
		}
	}
	return nil
}

// refuseDetour returns the error for a commit that has missed a step of its trail, if it has.
func (v *Visit) refuseDetour() error {
	missed := v.missed()
	if missed == nil {
		return nil
	}
	first := v.trail.stored[0].Event
	if first != "" && first != v.eventHash() {
		return &keyTakenError{missed.Partition}
	}
	return v.inv.failCheck(fmt.Errorf("%w: an earlier delivery made this commit in %s", work.ErrPartitionChanged, missed.Partition))
}

// eventHash tells apart the events that have one business key. It is empty for any other work.
func (v *Visit) eventHash() string {
	if !v.inv.hasBusinessKey() {
		return ""
	}
	ev := v.inv.event
	return layout.Hash(ev.Source, ev.ID, layout.ReceiptFingerprint(ev))
}

// end locates the step after the last that this invocation knows of.
func (v *Visit) end() layout.RowRef {
	return trailRow(v.inv.runner.db.Table, v.receipt, len(v.trail.stored))
}

// readOn reads the trail's next step, and reports whether there was one.
func (v *Visit) readOn(ctx context.Context) (found bool, err error) {
	at := v.end()
	row, err := v.inv.runner.db.Get(ctx, at.Partition, at.Key)
	if errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	return v.learn(ctx, at.Partition, row)
}

// extend offers the commit's partition as the trail's next step, and learns which step got that place.
func (v *Visit) extend(ctx context.Context) error {
	step := trailStep{At: time.Now(), Partition: v.partition, Event: v.eventHash()}
	if v.inv.job != nil {
		step.Job = v.inv.job.Ref.String()
	}
	at := v.end()
	v.inv.runner.wakeups.NoteExpiry(ctx, at.Partition)
	winner, err := v.inv.runner.db.InsertOrRead(ctx, at.Partition, store.Op{Action: store.Insert, Key: at.Key, Columns: layout.Encode(&step)})
	if err != nil {
		return db.UnlessConflict(err) // After a conflict the winner has gone, so the place can be tried again.
	}
	if winner.Refused == nil {
		v.trail.stored = append(v.trail.stored, step)
		return nil
	}
	_, err = v.learn(ctx, at.Partition, winner.Row)
	return err
}

// learn takes a row for the trail's next step. If the row has expired, it deletes it and reports false.
func (v *Visit) learn(ctx context.Context, p store.Partition, row store.Row) (current bool, err error) {
	expired, err := v.inv.runner.tasks.DropIfExpired(ctx, p, row)
	if expired {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	step, err := layout.Decode[trailStep](row)
	if err != nil {
		return false, err
	}
	v.trail.stored = append(v.trail.stored, step)
	return true, nil
}
