package erase

// The commit that asks for an erasure may have checked that nothing is owed, such as a balance. The job
// runs later, and the partition is not locked meanwhile. So the job deletes only what that commit could
// have seen, and asks a person if the partition has taken new work since.
//
// Only a receipt shows that work is new, and a large partition has too many to read before each delete. So
// the job notes what the user's rows hold, then reads the receipts, and then deletes only pages that are still
// as it noted them. A commit that came before the notes shows in the receipts, and a later one in its page.

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/task"
	"github.com/onceward/onceward/store"
)

const (
	// mostNoted is how many pages are noted at a time, which keeps the progress small.
	mostNoted = 2000
	// notedChars is how much of a page's digest is kept.
	notedChars = 16
)

// errNotAsNoted has the rows that remain noted again, and the receipts read again.
var errNotAsNoted = errors.New("the rows are not as they were noted")

// request is when an erasure was asked for, and by what. The zero value is a person's, which takes new work too.
type request struct {
	at    time.Time
	cause string
}

func (r request) sparesNewWork() bool { return !r.at.IsZero() }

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

// receiptsMayHaveExpired reports whether those of a time can no longer be relied on, by the rule for an event that was published then.
func receiptsMayHaveExpired(tasks *task.Tasks, of time.Time) bool {
	published := layout.Task{Kind: layout.Unsent, EventPart: layout.EventPart{Published: of}}
	return errors.Is(tasks.Obstacle(published), task.ErrTooOld)
}

// newWorkError reports a commit that came after the erasure was asked for.
type newWorkError struct{ receipt layout.TracedReceipt }

func (e newWorkError) Error() string {
	r := e.receipt
	return fmt.Sprintf("%s made the commit %q in the partition at %s, after the erasure was asked for", r.Function, r.Name, r.At.UTC().Format(time.RFC3339))
}

// lookForNewWork fails if the partition has a receipt of new work.
func (e *Erasure) lookForNewWork(ctx context.Context) (bool, error) {
	if !e.request.sparesNewWork() {
		return true, nil
	}
	return e.nextPage(ctx, []store.Partition{e.partition}, layout.ReceiptPrefix, func(_ store.Partition, rows []store.Row) error {
		return e.checkNoneNew(ctx, rows)
	})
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
	if !r.At.After(e.request.at) || !leftSomething(r) || e.ownsJob(r.Job) || causeOf(r) == e.request.cause {
		return nil
	}
	for _, link := range r.Links {
		again, err := e.asksAgain(ctx, link)
		if again || err != nil {
			return err
		}
	}
	return newWorkError{r}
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
		e.progress.Noted = append(e.progress.Noted, digestOf(rows))
		return nil
	})
}

// ifAsNoted calls erase if the rows are the next page that was noted, and otherwise returns errNotAsNoted.
func (e *Erasure) ifAsNoted(rows []store.Row, erase func() error) error {
	if !e.request.sparesNewWork() {
		return erase()
	}
	noted := e.progress.Noted
	if len(noted) == 0 || noted[0] != digestOf(rows) {
		return errNotAsNoted
	}
	err := erase()
	if err == nil {
		e.progress.Noted = noted[1:]
	}
	return err
}

// digestOf leaves out the versions, since a commit that only reads a row changes its version too.
func digestOf(rows []store.Row) string {
	digest := layout.Hash()
	for _, row := range rows {
		parts := []string{digest, row.Key}
		for _, name := range slices.Sorted(maps.Keys(row.Columns)) {
			value := row.Columns[name]
			parts = append(parts, name, fmt.Sprint(value.Kind(), value.Int()), value.Text())
		}
		digest = layout.Hash(parts...)
	}
	return digest[:notedChars]
}
