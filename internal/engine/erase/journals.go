package erase

import (
	"context"
	"errors"
	"strings"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// eraseAtSender erases what a task of another partition keeps of a commit that it made
// in this one: a workflow's copy of the outcome, or the signal that the task brought.
func (e *Erasure) eraseAtSender(ctx context.Context, key string, r layout.Receipt) error {
	hasOutcome := layout.IsStep(key) && len(r.Result)+len(r.Refusal) > 0
	if r.Job == "" || !hasOutcome && r.Function != manifest.ReplayFunction {
		return nil
	}
	sender, err := e.config.Tasks.Load(ctx, e.config.DB.Table.ParseRef(r.Job))
	switch {
	case err != nil:
		return err
	case hasOutcome && needsStep(sender, key):
		e.leave("workflow "+r.Job, whyRunning)
	case hasOutcome:
		return e.eraseStep(ctx, sender.Ref.Partition, key)
	case sender.Kind == layout.LooseSignal && !sender.Watched() && !sender.Erased:
		return e.blank(ctx, sender)
	}
	return nil
}

// eraseStep takes the outcome of a step out of the journal of a workflow that has ended.
func (e *Erasure) eraseStep(ctx context.Context, p store.Partition, key string) error {
	for row, err := range e.config.DB.Range(ctx, p, layout.WithPrefix(key, 0)) {
		if err != nil {
			return err
		}
		entry, err := layout.Decode[layout.Receipt](row)
		if err != nil {
			return err
		}
		entry.Result = nil
		entry.Refusal = nil
		entry.Rejected = false
		err = e.write(ctx, p, withoutBody(row, layout.Encode(&entry))...)
		if err != nil {
			return err
		}
	}
	return nil
}

// needsStep reports whether a task is an unfinished workflow, whose next resume must meet the step.
func needsStep(t layout.Task, key string) bool {
	return t.Workflow.On && t.Watched() && strings.HasPrefix(key, t.ReceiptPrefix())
}

// searchReads erases what the workflows of other partitions have read in this one.
func (e *Erasure) searchReads(ctx context.Context) (bool, error) {
	return e.nextReadNotes(ctx, e.partition, func(p store.Partition, row store.Row, note layout.ReadNote) error {
		gone, err := e.eraseRead(ctx, note)
		if err != nil || !gone {
			return err
		}
		return e.write(ctx, p, store.Op{Action: store.Delete, Key: row.Key, Version: row.Version})
	})
}

// searchScans does the same for the reads across the table that came to this partition. Their notes stay until they expire.
func (e *Erasure) searchScans(ctx context.Context) (bool, error) {
	return e.nextReadNotes(ctx, store.Partition{Table: e.partition.Table}, func(_ store.Partition, _ store.Row, note layout.ReadNote) error {
		home := e.config.DB.Table.ParseRef(note.Job).Partition
		row, err := e.config.DB.Get(ctx, home, note.Read)
		if errors.Is(err, store.ErrNotFound) {
			return nil
		}
		if err != nil {
			return err
		}
		entry, err := layout.LoadReceipt(ctx, e.config.DB, home, row)
		if err != nil || !holdsString(entry.Result, layout.UnescapeKey(e.partition.Key)) {
			return err
		}
		_, err = e.eraseRead(ctx, note)
		return err
	})
}

func (e *Erasure) nextReadNotes(ctx context.Context, in store.Partition, deal func(store.Partition, store.Row, layout.ReadNote) error) (bool, error) {
	return e.nextPage(ctx, e.config.DB.Table.Shards(layout.OwnTasks), layout.ReadNotePrefix(in), eachRow(func(p store.Partition, row store.Row) error {
		note, err := layout.Decode[layout.ReadNote](row)
		if err != nil || e.ownsJob(note.Job) { // The journal of its own job has gone with the partition.
			return err
		}
		return deal(p, row, note)
	}))
}

// eraseRead takes a read out of its journal, unless the workflow still needs it. The whole entry goes, since its name holds the row's key.
func (e *Erasure) eraseRead(ctx context.Context, note layout.ReadNote) (gone bool, err error) {
	reader, err := e.config.Tasks.Load(ctx, e.config.DB.Table.ParseRef(note.Job))
	if err != nil {
		return false, err
	}
	if needsStep(reader, note.Read) {
		err = e.awaitClaim(reader) // It may be about to end, as one that has asked for this erasure often is.
		if err == nil {
			e.leave("workflow "+note.Job, whyRunning)
		}
		return false, err
	}
	row, err := e.config.DB.Get(ctx, reader.Ref.Partition, note.Read)
	if errors.Is(err, store.ErrNotFound) {
		return true, nil
	}
	if err == nil {
		err = e.write(ctx, reader.Ref.Partition, layout.BodyOf(row).Deletes(row.Key, row.Version)...)
	}
	if err != nil {
		return false, err
	}
	e.note(func(p *progress) { p.Erased.Receipts++ })
	return true, nil
}
