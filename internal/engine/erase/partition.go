package erase

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/store"
)

// awaitOutbox waits until the partition's events are sent, since its commits have promised them.
func (e *Erasure) awaitOutbox(ctx context.Context) (bool, error) {
	return e.nextPage(ctx, []store.Partition{e.partition}, layout.OutboxPrefix, eachRow(func(_ store.Partition, row store.Row) error {
		head, err := layout.Decode[layout.OutboxHead](row)
		if err != nil || head.Tombstone || e.config.DryRun {
			return err
		}
		return fmt.Errorf("%w for the app to send the events of a commit that was made at %s", ErrBusy, head.At.Format(time.RFC3339))
	}))
}

// awaitBags waits until the signals that the partition has sent to others have left it. They are promised just as its events are.
func (e *Erasure) awaitBags(ctx context.Context) (bool, error) {
	return e.nextPage(ctx, []store.Partition{e.partition}, layout.TaskPrefix, eachTask(e.awaitBag))
}

func (e *Erasure) awaitBag(t layout.Task) error {
	switch {
	case !t.CarriesSignalsOut() || e.config.DryRun:
		return nil
	case t.State.NeedsPerson():
		return work.Reject(fmt.Errorf("the job %s holds signals for another partition, and is %s: retry it or cancel it, and then erase again", t.Ref, t.State))
	}
	return fmt.Errorf("%w for the app to deliver the signals of the job %s", ErrBusy, t.Ref)
}

// stopJobs cancels the partition's jobs, and undoes nothing.
func (e *Erasure) stopJobs(ctx context.Context) (bool, error) {
	return e.nextPage(ctx, []store.Partition{e.partition}, layout.TaskPrefix, eachTask(func(t layout.Task) error { return e.stopJob(ctx, t) }))
}

// stopNextJobs is stopJobs for those that were scheduled meanwhile. A dry run has stopped none, and would count each twice.
func (e *Erasure) stopNextJobs(ctx context.Context) (bool, error) {
	if e.config.DryRun {
		return true, nil
	}
	return e.stopJobs(ctx)
}

// runsUntil returns the time until which a job's handler may be running, even if an erasure has cancelled it.
func runsUntil(t layout.Task) time.Time {
	if t.State != layout.Claimed && !t.Erased {
		return time.Time{} // Its deadline is that of a run which has ended.
	}
	return t.Deadline
}

func (e *Erasure) stopJob(ctx context.Context, t layout.Task) error {
	if t.Kind == layout.Erasure || !t.Exists() || t.CarriesSignalsOut() {
		return nil
	}
	t.Deadline = runsUntil(t)
	var err error
	if t.Watched() {
		err = e.blank(ctx, t)
	} else if t.Erased {
		err = e.finishBlanking(ctx, t)
	}
	if err != nil {
		return err
	}
	e.note(func(p *progress) {
		if t.Watched() {
			p.Erased.UnfinishedJobs++
		}
		if t.Deadline.After(p.Quiet) {
			p.Quiet = t.Deadline
		}
	})
	return nil
}

// awaitJobs outlasts the handlers that were running, since a cancellation does not stop their commits.
func (e *Erasure) awaitJobs(context.Context) (bool, error) {
	return true, e.busyUntil(e.progress.Quiet, "the time of a job that was running to run out")
}

// The two parts of a partition. Onceward's rows sort before every key that it writes for a user.
var (
	reservedRows = store.Range{To: layout.ReservedPrefix + layout.KeyCeiling}
	usersRows    = store.Range{From: reservedRows.To}
)

// eraseReserved blanks the receipts that a duplicate may look for, and deletes the jobs and signals.
func (e *Erasure) eraseReserved(ctx context.Context) (bool, error) {
	return e.nextPageIn(ctx, []store.Partition{e.partition}, reservedRows, func(_ store.Partition, rows []store.Row) error {
		err := e.checkNoneNew(ctx, rows)
		if err != nil {
			return err
		}
		return e.erasePage(ctx, rows)
	})
}

// eraseRows deletes the user's rows.
func (e *Erasure) eraseRows(ctx context.Context) (bool, error) {
	return e.nextPageIn(ctx, []store.Partition{e.partition}, usersRows, func(_ store.Partition, rows []store.Row) error {
		return e.ifAsNoted(rows, func() error { return e.erasePage(ctx, rows) })
	})
}

func (e *Erasure) erasePage(ctx context.Context, rows []store.Row) error {
	var ops []store.Op
	var counts Counts
	err := eachRow(func(_ store.Partition, row store.Row) error {
		op, counter, err := e.opFor(ctx, row, &counts)
		if op.Action != 0 && err == nil {
			e.note(func(*progress) {
				ops = append(ops, op)
				*counter++
			})
		}
		return err
	})(e.partition, rows)
	if err != nil {
		return err
	}
	err = e.writeGuarded(ctx, ops)
	if err != nil {
		return err
	}
	e.progress.Erased.Rows += counts.Rows
	e.progress.Erased.Receipts += counts.Receipts
	e.progress.Erased.Jobs += counts.Jobs
	return nil
}

// writeGuarded changes the guard row in each batch, as every delete in a user's partition must.
func (e *Erasure) writeGuarded(ctx context.Context, ops []store.Op) error {
	guard := store.Op{Action: store.Upsert, Key: layout.GuardKey, Columns: layout.Encode(&layout.Guard{At: time.Now()})}
	if len(ops) > 0 && !e.config.DryRun {
		e.config.Wakeups.NoteExpiry(ctx, e.partition)
	}
	for some := range slices.Chunk(ops, store.MaxBatchOps-1) {
		err := e.write(ctx, e.partition, append(some, guard)...)
		if err != nil {
			return err
		}
	}
	return nil
}

// opFor returns the write that erases a row, or none if it is to stay, and which of the counts it adds to.
func (e *Erasure) opFor(ctx context.Context, row store.Row, counts *Counts) (store.Op, *int, error) {
	remove := store.Op{Action: store.Delete, Key: row.Key}
	if e.request.sparesNewWork() {
		remove.Version = row.Version // A commit since the page was read then makes the delete fail.
	}
	head, isChunk := layout.HeadOfChunk(row.Key)
	switch {
	case !strings.HasPrefix(row.Key, layout.ReservedPrefix):
		return remove, &counts.Rows, nil
	case isChunk:
		stays, err := e.bodyStays(ctx, head)
		if stays {
			remove = store.Op{}
		}
		return remove, new(int), err
	case strings.HasPrefix(row.Key, layout.TaskPrefix):
		stays, err := e.endJob(ctx, row)
		if stays {
			remove = store.Op{}
		}
		return remove, &counts.Jobs, err
	case layout.IsSignal(row.Key):
		return remove, &counts.Receipts, nil
	case strings.HasPrefix(row.Key, layout.ReceiptPrefix):
		op, err := e.opForReceipt(ctx, row)
		return op, &counts.Receipts, err
	}
	return store.Op{}, nil, nil // It is the guard, a tombstone, or an outbox entry that is about to go.
}

// endJob stops a job that was scheduled after the others were stopped, and reports whether its row is to stay.
// The job must end before it loses its wake-up, since the delete may never follow.
func (e *Erasure) endJob(ctx context.Context, row store.Row) (stays bool, err error) {
	t, err := layout.TaskFrom(e.partition, row)
	if err != nil || outlastsErasure(t) {
		return true, err
	}
	err = e.awaitBag(t)
	if err != nil || e.config.DryRun {
		return false, err
	}
	t.Deadline = runsUntil(t)
	unfinished := t.Exists() && t.Watched()
	if unfinished {
		err = e.blank(ctx, t)
	}
	if err != nil {
		return false, err
	}
	running := time.Now().Before(t.Deadline)            // Its row stays, so that the next erasure waits for this run.
	chained := unfinished && !e.progress.Quiet.IsZero() // To stop the jobs once more might never end, since each may schedule the next.
	if running || chained {
		e.leave(fmt.Sprintf("job %s of %s", t.Ref, t.Function), whyChained)
	}
	return running, nil
}

// bodyStays reports whether a head is one that the erasure leaves, and so needs its chunks.
func (e *Erasure) bodyStays(ctx context.Context, head string) (bool, error) {
	if !strings.HasPrefix(head, layout.TaskPrefix) {
		return strings.HasPrefix(head, layout.OutboxPrefix), nil
	}
	t, err := e.config.Tasks.Load(ctx, layout.TaskRef{Partition: e.partition, ID: strings.TrimPrefix(head, layout.TaskPrefix)})
	return outlastsErasure(t), err
}

// outlastsErasure is true for an erasure's own task, unless that was cancelled, and so still holds its mentions.
func outlastsErasure(t layout.Task) bool {
	return t.Kind == layout.Erasure && t.State != layout.Cancelled
}

func (e *Erasure) opForReceipt(ctx context.Context, row store.Row) (store.Op, error) {
	r, err := layout.Decode[layout.TracedReceipt](row)
	if err != nil || e.owes(r.EventOrigin()) {
		return store.Op{}, err
	}
	if layout.BodyOf(row) != (layout.Body{}) {
		r.Result = []byte("large") // Its chunks may have gone already, and only that there was one matters.
	}
	if e.ownsJob(r.Job) {
		return e.opForOwnReceipt(row, r), nil
	}
	err = e.eraseAtSender(ctx, row.Key, r.Receipt)
	if err != nil || r.IsErased() {
		return store.Op{}, err
	}
	blank := r.Blank()
	return store.Op{Action: store.Replace, Key: row.Key, Version: row.Version, Columns: layout.Encode(&blank)}, nil
}

// opForOwnReceipt erases the receipt of a job that will never run again. It keeps only
// what a later erasure needs to find the events that the commit published.
func (e *Erasure) opForOwnReceipt(row store.Row, r layout.TracedReceipt) store.Op {
	published := r.PublishedIDs(layout.RowRef{Partition: e.partition, Key: row.Key})
	if len(published) == 0 {
		return store.Op{Action: store.Delete, Key: row.Key}
	}
	links := layout.TracedReceipt{Receipt: layout.Receipt{At: r.At, Function: r.Function}, Links: r.Links, Unlinked: r.Unlinked, Table: r.Table}
	blank := links.Blank()
	return store.Op{Action: store.Replace, Key: row.Key, Version: row.Version, Columns: layout.Encode(&blank)}
}

// ownsJob reports whether a reference, as layout.TaskRef writes it, is to a job of the partition.
func (e *Erasure) ownsJob(ref string) bool {
	p := e.config.DB.Table.ParseRef(ref).Partition
	return strings.EqualFold(p.Table, e.partition.Table) && p.Key == e.partition.Key
}
