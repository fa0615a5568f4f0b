package erase

// The commit that asks for an erasure may have checked that nothing is owed, such as a balance. The job
// runs later, and the partition is not locked meanwhile. So the job deletes only what that commit could
// have seen, and asks a person if the partition has taken new work since.
//
// Two things show new work: a receipt with a later time, and a change to the rows that the commit read.
// Only the second holds when clocks disagree, or when a commit was already on its way.
//
// A large partition has too many receipts to read before each delete. So the job notes what the user's rows
// hold, then looks for new work, and then deletes only pages that are still as it noted them. A commit that
// came before the notes is found by that look, and a later one shows in its page.

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/store"
)

// mostNoted is how many pages are noted at a time, which keeps the progress small.
const mostNoted = 2000

// errNotAsNoted has the rows that remain noted again, and the receipts read again.
var errNotAsNoted = errors.New("the rows are not as they were noted")

// request is when an erasure was asked for, and by what. The zero value is a person's, which takes new work too.
type request struct {
	at      time.Time
	cause   string
	checked []layout.Checked // It is empty if the commit was in another partition.
}

func (r request) sparesNewWork() bool { return !r.at.IsZero() }

// precedes reports whether work of a time is new, and is to be spared.
func (r request) precedes(work time.Time) bool { return r.sparesNewWork() && work.After(r.at) }

// causeOf names the event, job or HTTP request that made a commit. A blank receipt keeps all of these.
func causeOf(r layout.TracedReceipt) string {
	switch {
	case r.Job != "":
		return r.Job
	case r.EventOrigin() != "": // Each function that takes an event does its own work.
		return layout.Hash(r.EventOrigin(), r.Source, r.Function)
	case r.Key != "": // A caller may send one idempotency key to several routes.
		return layout.Hash(r.Key, r.Function, r.Fingerprint)
	}
	return r.Invocation
}

// newWorkError says what has happened in the partition since the erasure was asked for.
type newWorkError struct{ what string }

func (e newWorkError) Error() string { return e.what + ", after the erasure was asked for" }

// lookForNewWork fails if the partition has a sign of new work. The receipts come first, since they can name it.
func (e *Erasure) lookForNewWork(ctx context.Context) (bool, error) {
	if !e.request.sparesNewWork() {
		return true, nil
	}
	return e.nextPage(ctx, []store.Partition{e.partition}, layout.ReceiptPrefix, func(_ store.Partition, rows []store.Row) error {
		err := e.checkNoneNew(ctx, rows)
		if err != nil || len(rows) == pageRows {
			return err
		}
		return e.checkReadsHold(ctx)
	})
}

// checkReadsHold returns a newWorkError if rows have changed that the commit read. Those that have gone leave nothing to lose.
func (e *Erasure) checkReadsHold(ctx context.Context) error {
	for _, checked := range e.request.checked {
		rows, err := seq.Collect(e.config.DB.Range(ctx, e.partition, store.Range{From: checked.From, To: checked.To}))
		if err != nil {
			return err
		}
		digest := layout.DigestOf(rows)
		if digest != "" && digest != checked.Digest {
			return newWorkError{"a row that the erasing commit had read or looked for was changed"}
		}
	}
	return nil
}

// checkNoneNew returns a newWorkError if one of the rows is a receipt of new work.
func (e *Erasure) checkNoneNew(ctx context.Context, rows []store.Row) error {
	for _, row := range rows {
		if !e.request.sparesNewWork() || !strings.HasPrefix(row.Key, layout.ReceiptPrefix) {
			continue
		}
		r, err := layout.Decode[layout.TracedReceipt](row)
		if err != nil {
			return err
		}
		err = e.checkNotNew(ctx, r)
		if err != nil {
			return err
		}
	}
	return nil
}

// checkNotNew returns a newWorkError if a receipt is of new work. The partition's own jobs are not that, since they are
// to be dropped. Nor is the rest of the handler that asked, or a commit that has asked for the same erasure again.
func (e *Erasure) checkNotNew(ctx context.Context, r layout.TracedReceipt) error {
	if !e.request.precedes(r.At) || !leftSomething(r) || e.ownsJob(r.Job) || causeOf(r) == e.request.cause {
		return nil
	}
	for _, link := range r.Links {
		again, err := e.asksAgain(ctx, link)
		if again || err != nil {
			return err
		}
	}
	return newWorkError{fmt.Sprintf("%s made the commit %q in the partition at %s", r.Function, r.Name, r.At.UTC().Format(time.RFC3339))}
}

// leftSomething reports whether a commit put a row or scheduled a job, which no erasure has taken yet.
func leftSomething(r layout.TracedReceipt) bool {
	schedules := func(l layout.Link) bool { return l.Act == layout.ScheduledJob }
	left := len(r.Rows) > 0 || r.MoreRows > 0 || r.Unlinked > 0 || slices.ContainsFunc(r.Links, schedules)
	return left && !r.IsErased()
}

// asksAgain reports whether a link is to another erasure of this partition. A commit that erases a different one may have moved its money here.
func (e *Erasure) asksAgain(ctx context.Context, link layout.Link) (bool, error) {
	if link.Type != layout.ErasureType {
		return false, nil
	}
	t, err := e.config.Tasks.Load(ctx, layout.TaskRef{Partition: e.partition, ID: link.ID})
	if err != nil || !outlastsErasure(t) {
		return false, err
	}
	encoded, err := e.config.Tasks.Payload(ctx, t)
	if err != nil {
		return false, err
	}
	other, err := DecodeJob(encoded)
	return err == nil && layout.PartitionDigest(other.stored.Partition) == e.clues.digest, err
}

// noteRows keeps a digest of each page of the user's rows.
func (e *Erasure) noteRows(ctx context.Context) (bool, error) {
	if !e.request.sparesNewWork() || len(e.progress.Noted) == mostNoted {
		return true, nil
	}
	return e.nextPageIn(ctx, []store.Partition{e.partition}, usersRows, func(_ store.Partition, rows []store.Row) error {
		e.progress.Noted = append(e.progress.Noted, layout.DigestOf(rows))
		return nil
	})
}

// ifAsNoted calls erase if the rows are the next page that was noted, and otherwise returns errNotAsNoted.
func (e *Erasure) ifAsNoted(rows []store.Row, erase func() error) error {
	if !e.request.sparesNewWork() {
		return erase()
	}
	noted := e.progress.Noted
	if len(noted) == 0 || noted[0] != layout.DigestOf(rows) {
		return errNotAsNoted
	}
	err := erase()
	if err == nil {
		e.progress.Noted = noted[1:]
	}
	return err
}
