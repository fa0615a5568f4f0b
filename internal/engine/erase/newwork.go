package erase

// The commit that asks for an erasure may have checked that nothing is owed, such as a balance. The job
// runs later, and the partition is not locked meanwhile. So the job deletes only what that commit could
// have seen, and asks a person if the partition has taken new work since.

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// request is when an erasure was asked for, and by what. The zero value is a person's, which takes new work too.
type request struct {
	at    time.Time
	cause string
}

// causeOf names the event, job or HTTP request that made a commit. A blank receipt keeps all of these.
func causeOf(r layout.TracedReceipt) string {
	return cmp.Or(r.Job, r.EventOrigin(), r.Key, r.Invocation)
}

// newWorkError reports a commit that came after the erasure was asked for.
type newWorkError struct{ receipt layout.TracedReceipt }

func (e newWorkError) Error() string {
	r := e.receipt
	return fmt.Sprintf("%s made the commit %q in the partition at %s, after the erasure was asked for", r.Function, r.Name, r.At.UTC().Format(time.RFC3339))
}

// lookForNewWork fails if the partition has a receipt of new work.
func (e *Erasure) lookForNewWork(ctx context.Context) (bool, error) {
	if e.request.at.IsZero() {
		return true, nil
	}
	return e.nextPage(ctx, []store.Partition{e.partition}, layout.ReceiptPrefix, eachRow(func(_ store.Partition, row store.Row) error {
		r, err := layout.Decode[layout.TracedReceipt](row)
		if err != nil {
			return err
		}
		return e.checkNotNew(r)
	}))
}

// checkNotNew returns a newWorkError if a receipt is of new work. The partition's own jobs
// are not that, since they are to be dropped, and nor is the rest of the handler that asked.
func (e *Erasure) checkNotNew(r layout.TracedReceipt) error {
	isLater := !e.request.at.IsZero() && r.At.After(e.request.at)
	if !isLater || !leftSomething(r) || e.ownsJob(r.Job) || causeOf(r) == e.request.cause {
		return nil
	}
	return newWorkError{r}
}

// leftSomething reports whether a commit put a row or scheduled a job. One that also asked for an erasure has given those up.
func leftSomething(r layout.TracedReceipt) bool {
	erases := func(l layout.Link) bool { return l.Type == layout.ErasureType }
	schedules := func(l layout.Link) bool { return l.Act == layout.ScheduledJob }
	if slices.ContainsFunc(r.Links, erases) {
		return false
	}
	return len(r.Rows) > 0 || r.MoreRows > 0 || r.Unlinked > 0 || slices.ContainsFunc(r.Links, schedules)
}
