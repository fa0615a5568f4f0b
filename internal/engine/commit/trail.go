package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// A receipt protects only its own partition. A handler that has read something may
// choose its partition by that, and choose another on the next delivery. And two events
// with one business key may name two partitions. So before such a commit, the partition
// goes on the commit's trail: a numbered list of rows in the framework's table.
// The list is needed because one name may be used in several partitions. A delivery
// may add to it only after it has been to every partition that is already there.

// keyTakenError reports that an earlier event with the same business key took a commit to another partition.
type keyTakenError struct{ partition string }

func (e *keyTakenError) Error() string {
	return "an earlier event with this business key took this commit to " + e.partition
}

// Unwrap lets a person force the commit, should that event never make it.
func (e *keyTakenError) Unwrap() error { return work.ErrPartitionChanged }

// settleAnywhere is settle for a commit whose receipt may be elsewhere: under a name that
// it had before, or in the partition of an earlier event with the same business key.
func (c *commit) settleAnywhere(ctx context.Context) (result []byte, applied *Tx, err error) {
	err = c.inv.RefuseRenamedCommit(ctx, c.name, func(name string) (store.Partition, string) {
		return c.partition, c.scope.ReceiptKey(c.inv.Receipts, name)
	})
	if err != nil {
		return nil, nil, c.failure(err)
	}
	result, applied, err = c.settle(ctx)
	taken, ok := errors.AsType[*keyTakenError](err)
	if !ok {
		return result, applied, err
	}
	table, key, _ := strings.Cut(taken.partition, "/")
	first := &commit{committer: c.committer, scope: c.scope, inv: c.inv, partition: store.Partition{Table: table, Key: key}, name: c.name, key: c.key}
	r, version, readErr := first.readReceipt(ctx)
	if readErr != nil {
		return nil, nil, err // the earlier event may still be on its way, so this one is tried again
	}
	return first.accept(ctx, &Tx{}, r, version)
}

// onTrail calls do with the commit's trail, if it needs one.
func (c *commit) onTrail(ctx context.Context, do func(*invocation.Trail) error) error {
	if !c.afterRead && !c.inv.HasBusinessKey() {
		return nil
	}
	trail := c.inv.Trail(c.key)
	if trail == nil {
		return nil
	}
	err := trail.Turn.Acquire(ctx)
	if err != nil {
		return err
	}
	defer trail.Turn.Release()
	return do(trail)
}

// visit notes that this invocation has come to the commit's partition.
func (c *commit) visit(ctx context.Context) error {
	return c.onTrail(ctx, func(trail *invocation.Trail) error {
		trail.Visited[c.partition.String()] = true
		return nil
	})
}

// recordPartition puts the commit's partition on its trail, or refuses the commit.
func (c *commit) recordPartition(ctx context.Context) error {
	return c.onTrail(ctx, func(trail *invocation.Trail) error {
		for !c.isOn(trail) {
			missed := c.missed(trail)
			if missed == nil {
				err := c.extend(ctx, trail)
				if !db.IsConflict(err) {
					return err
				}
			}
			more, err := c.readOn(ctx, trail)
			if err != nil {
				return err
			}
			if !more && missed != nil {
				return c.refuseDetour(trail, missed)
			}
		}
		return nil
	})
}

// lookForFirstEvent keeps a later event with a business key from deciding
// otherwise than the first did in another partition. It writes nothing.
func (c *commit) lookForFirstEvent(ctx context.Context) error {
	if !c.inv.HasBusinessKey() {
		return nil
	}
	return c.onTrail(ctx, func(trail *invocation.Trail) error {
		for !c.isOn(trail) {
			more, err := c.readOn(ctx, trail)
			if err != nil {
				return err
			}
			if !more {
				return c.refuseDetour(trail, c.missed(trail))
			}
		}
		return nil
	})
}

func (c *commit) isOn(trail *invocation.Trail) bool {
	return slices.ContainsFunc(trail.Stored, func(step layout.TrailStep) bool { return step.Partition == c.partition.String() })
}

// missed returns a step of the trail that keeps this delivery from adding to it, or nil.
func (c *commit) missed(trail *invocation.Trail) *layout.TrailStep {
	if c.inv.Forced {
		return nil
	}
	for _, step := range trail.Stored {
		// With no read, one event always names the same partitions, though perhaps in another order.
		willCome := !c.afterRead && step.Event == c.inv.EventHash()
		if !trail.Visited[step.Partition] && !willCome {
			return &step
		}
	}
	return nil
}

// refuseDetour returns the error for a commit that has missed a step of its trail, if it has.
func (c *commit) refuseDetour(trail *invocation.Trail, missed *layout.TrailStep) error {
	if missed == nil {
		return nil
	}
	first := trail.Stored[0].Event
	if first != "" && first != c.inv.EventHash() {
		return &keyTakenError{missed.Partition}
	}
	return c.inv.FailCheck(fmt.Errorf("%w: an earlier delivery made this commit in %s", work.ErrPartitionChanged, missed.Partition))
}

// readOn reads the trail's next step, and reports whether there was one.
func (c *commit) readOn(ctx context.Context, trail *invocation.Trail) (more bool, err error) {
	at := c.committer.db.Table.Trail(c.key, len(trail.Stored))
	row, err := c.readCurrent(ctx, at.Partition, at.Key)
	if errors.Is(err, errExpired) || errors.Is(err, store.ErrNotFound) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	step, err := layout.Decode[layout.TrailStep](row)
	if err != nil {
		return false, err
	}
	trail.Stored = append(trail.Stored, step)
	return true, nil
}

// extend adds the commit's partition at what this invocation takes for the trail's end.
func (c *commit) extend(ctx context.Context, trail *invocation.Trail) error {
	step := layout.TrailStep{At: time.Now(), Partition: c.partition.String(), Event: c.inv.EventHash()}
	if c.inv.Job != nil {
		step.Job = c.inv.Job.Ref.String()
	}
	at := c.committer.db.Table.Trail(c.key, len(trail.Stored))
	c.committer.wakeups.NoteExpiry(ctx, at.Partition)
	err := c.committer.db.Writes.Write(ctx, at.Partition, store.Op{Action: store.Insert, Key: at.Key, Columns: layout.Encode(&step)})
	if err == nil {
		trail.Stored = append(trail.Stored, step)
	}
	return err
}
