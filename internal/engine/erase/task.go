package erase

import (
	"context"
	"errors"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// blank erases a task's data, and its entry on the attention list. That entry goes
// first too, since a second erasure might no longer recognise the task.
func (e *Erasure) blank(ctx context.Context, before layout.Task) error {
	if e.config.DryRun {
		return nil
	}
	after := before
	after.Blank()
	if before.State.NeedsPerson() {
		err := e.relist(ctx, after)
		if err != nil {
			return err
		}
	}
	head := store.Op{Action: store.Replace, Key: after.Ref.Key(), Version: before.Version, Columns: after.Columns()}
	e.config.Wakeups.NoteExpiry(ctx, after.Ref.Partition) // A write that seems to fail may have landed.
	err := e.write(ctx, after.Ref.Partition, append(after.Chunks, head)...)
	if err != nil {
		return err
	}
	switch {
	case !before.Watched():
		return nil
	case after.Watched():
		return e.relist(ctx, after)
	}
	return errors.Join(e.forget(ctx, before), e.config.Tasks.PassOn(ctx, after))
}

// relist puts a blank task in place of its entry on the attention list, if it has one.
func (e *Erasure) relist(ctx context.Context, blank layout.Task) error {
	home := e.config.DB.Table.Home(e.config.Tasks.WatchdogOf(blank))
	row, err := e.config.DB.Get(ctx, home, layout.AttentionPrefix+blank.Generation)
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	blank.State = layout.StateOf(row.Columns)
	entry := layout.Listed{Task: blank, Table: blank.Ref.Partition.Table, Partition: blank.Ref.Partition.Key, ID: blank.Ref.ID}
	return e.write(ctx, home, store.Op{Action: store.Replace, Key: row.Key, Version: row.Version, Columns: layout.Encode(&entry)})
}

// forget removes the watchdog of a task that was unfinished, which may be years ahead, or its entry on the attention list.
func (e *Erasure) forget(ctx context.Context, t layout.Task) error {
	watchdog := e.config.Tasks.WatchdogOf(t)
	if t.State.NeedsPerson() {
		return e.config.Wakeups.Unlist(ctx, watchdog)
	}
	return db.UnlessConflict(e.write(ctx, e.config.DB.Table.Home(watchdog), watchdog.Delete()))
}

// finishBlanking does what follows the blanking of an unfinished task, in case an earlier erasure died in between.
func (e *Erasure) finishBlanking(ctx context.Context, blank layout.Task) error {
	if blank.State != layout.Cancelled || e.config.DryRun {
		return nil
	}
	pending := blank
	pending.State = layout.Pending
	listed := blank
	listed.State = layout.Quarantined
	return errors.Join(e.forget(ctx, pending), e.forget(ctx, listed), e.config.Tasks.PassOn(ctx, blank))
}

// withoutBody returns the writes that give a row other columns, and take its body away.
func withoutBody(row store.Row, columns store.Columns) []store.Op {
	head := store.Op{Action: store.Replace, Key: row.Key, Version: row.Version, Columns: columns}
	return append(layout.BodyOf(row).ChunkDeletes(row.Key), head)
}
