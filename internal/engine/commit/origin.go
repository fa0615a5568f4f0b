package commit

import (
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// insert returns the write of a run's receipt, with the columns by which a trace finds it and goes on from it.
func (c *commit) insert(r layout.Receipt, made links, rows []string) store.Op {
	o := layout.TracedReceipt{
		Receipt: r, CausePart: c.inv.Cause(), Type: layout.Clip(c.inv.Event().Type),
		Name: layout.Clip(c.name), Invocation: layout.Clip(c.callID), Links: made.kept, Unlinked: made.dropped,
	}
	nameRows(&o, rows)
	if made.dropped > 0 {
		o.Table = c.partition.Table
	}
	if c.inv.Job() != nil { // The receipt names the job already.
		o.CausePart = layout.CausePart{Key: o.Key}
		o.Type = ""
	}
	if c.attempt > 1 {
		o.Attempt = c.attempt
	}
	if len(r.Result) <= layout.MaxResultBytes {
		return store.Op{Action: store.Insert, Key: c.key, Columns: layout.Encode(&o)}
	}
	body, _ := layout.SplitResult(c.key, r.Result)
	o.Result = nil
	return store.Op{Action: store.Insert, Key: c.key, Columns: body.In(layout.Encode(&o))}
}

// link notes what the run does to a job that it is about to stage.
func (tx *Tx) link(job layout.Task) {
	act := layout.ChangedJob
	switch {
	case !job.Exists(), job.State == layout.Done: // The job's own history shows that it has ended.
		return
	case job.State == layout.Cancelled:
		act = layout.CancelledJob
	case job.Updated.IsZero():
		act = layout.ScheduledJob
	}
	if job.IsPlan() {
		job.Instance = "" // A later commit that puts it off gives it another, and it still runs for this one.
	}
	tx.links.add(layout.Link{Act: act, ID: job.Ref.ID, Type: job.Type, Instance: job.Instance})
}

// maxLinkBytes keeps a receipt small, and its links inside one column however JSON escapes them.
const maxLinkBytes = 4000

// links gathers as many of a commit's links as its receipt has room for.
type links struct {
	kept    []layout.Link
	dropped int
	bytes   int
}

// add keeps a link, or only counts it.
func (l *links) add(link layout.Link) {
	const punctuation = 40
	l.bytes += len(link.ID) + len(link.Type) + len(link.Instance) + punctuation
	if l.bytes > maxLinkBytes {
		l.dropped++
		return
	}
	link.Type = layout.Clip(link.Type)
	l.kept = append(l.kept, link)
}

// maxRowBytes is how much of a receipt the keys of its commit's rows may take.
const maxRowBytes = 500

// nameRows gives a receipt as many of the keys as there is room for, and counts the rest.
func nameRows(r *layout.TracedReceipt, keys []string) {
	const punctuation = 3
	bytes := 0
	for _, key := range keys {
		bytes += len(key) + punctuation
		if bytes > maxRowBytes {
			break
		}
		r.Rows = append(r.Rows, key)
	}
	r.MoreRows = len(keys) - len(r.Rows)
}
