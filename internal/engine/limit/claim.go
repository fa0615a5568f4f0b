package limit

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/store"
)

// claim is this process's hold on the row of one slot. Only deadline is safe for concurrent use.
type claim struct {
	db        *db.DB
	partition store.Partition
	pool      pool
	key       string
	owner     string

	version store.Version // It is empty if the row may have been written, but no reply came.
	until   atomic.Pointer[time.Time]
}

// deadline returns until when the claim is known to last.
func (c *claim) deadline() time.Time { return *c.until.Load() }

func (c *claim) columns(deadline time.Time) store.Columns {
	return layout.Encode(&layout.Slot{Owner: c.owner, Deadline: deadline})
}

// holdUntil moves the claim's deadline, either way.
func (c *claim) holdUntil(ctx context.Context, deadline time.Time) error {
	err := c.write(ctx, store.Op{Action: store.Replace, Key: c.key, Columns: c.columns(deadline)})
	if err == nil {
		c.until.Store(&deadline)
	}
	return err
}

// giveBack frees the slot. If that fails, its deadline does.
func (c *claim) giveBack(ctx context.Context) {
	_ = c.write(ctx, store.Op{Action: store.Delete, Key: c.key})
}

// write changes the slot's row on the condition that it is still this owner's. After
// a write whose reply was lost the version is unknown, so the owner's token decides.
func (c *claim) write(ctx context.Context, op store.Op) error {
	for {
		if c.version != "" {
			op.Version = c.version
			ops := []store.Op{op}
			versions, err := c.db.Apply(ctx, c.partition, ops)
			if err == nil {
				c.version = db.VersionOf(c.key, ops, versions)
			}
			if !db.IsConflict(err) {
				return err
			}
		}
		row, err := c.db.Get(ctx, c.partition, c.key)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		stored, _ := layout.Decode[layout.Slot](row) // A row that is missing or unreadable has no owner.
		if stored.Owner != c.owner || row.Version == c.version {
			return pace.ErrNotHeld
		}
		c.version = row.Version
	}
}
