package commit

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// A receipt protects only its own partition. A handler that has read something may
// choose its partition by that, and choose another on the next delivery. So before
// such a handler commits, the partition goes on the commit's trail: a numbered
// list of rows in the framework's table. The list is needed because one name may
// be used in several partitions. A delivery may add to it only after it has been
// to every partition that is already there.

// onTrail calls do with the commit's trail and partition, if it needs a trail.
func (c *commit) onTrail(ctx context.Context, do func(trail *invocation.Trail, here string) error) error {
	if !c.afterRead {
		return nil
	}
	trail := c.Trail(c.key)
	if trail == nil {
		return nil
	}
	if err := trail.Turn.Acquire(ctx); err != nil {
		return err
	}
	defer trail.Turn.Release()
	return do(trail, c.partition.String())
}

// visit notes that this invocation has come to the commit's partition.
func (c *commit) visit(ctx context.Context) error {
	return c.onTrail(ctx, func(trail *invocation.Trail, here string) error {
		trail.Visited[here] = true
		return nil
	})
}

// recordPartition puts the commit's partition on its trail, or refuses the commit.
func (c *commit) recordPartition(ctx context.Context) error {
	return c.onTrail(ctx, func(trail *invocation.Trail, here string) error { return c.follow(ctx, trail, here) })
}

// follow reads along the trail until it comes to here, which it adds at the end if it may.
func (c *commit) follow(ctx context.Context, trail *invocation.Trail, here string) error {
	for !slices.Contains(trail.Stored, here) {
		at := c.DB.Table.Trail(c.key, len(trail.Stored))
		missed := slices.IndexFunc(trail.Stored, func(p string) bool { return !trail.Visited[p] })
		if missed < 0 || c.Forced {
			if err := c.extendTrail(ctx, at); err == nil {
				trail.Stored = append(trail.Stored, here)
				return nil
			} else if !db.IsConflict(err) {
				return err
			}
		}
		row, err := c.readCurrent(ctx, at.Partition, at.Key)
		switch {
		case errors.Is(err, errExpired):
			continue
		case errors.Is(err, store.ErrNotFound) && missed >= 0:
			return c.FailCheck(fmt.Errorf("%w: an earlier delivery made this commit in %s", work.ErrPartitionChanged, trail.Stored[missed]))
		case err != nil:
			return err
		}
		step, err := layout.Decode[layout.TrailStep](row)
		if err != nil {
			return err
		}
		trail.Stored = append(trail.Stored, step.Partition)
	}
	return nil
}

func (c *commit) extendTrail(ctx context.Context, at layout.RowRef) error {
	step := layout.TrailStep{At: time.Now(), Partition: c.partition.String()}
	if c.Job != nil {
		step.Job = c.Job.Ref.String()
	}
	c.Wakeups.NoteExpiry(ctx, at.Partition)
	return c.DB.Writes.Write(ctx, at.Partition, store.Op{Action: store.Insert, Key: at.Key, Columns: layout.Encode(&step)})
}
