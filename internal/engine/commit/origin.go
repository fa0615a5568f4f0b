package commit

import (
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// insert returns the write of a run's receipt, with the columns by which a trace finds it and goes on from it.
func (c *commit) insert(r layout.Receipt, links layout.Links, rows []string) store.Op {
	o := layout.TracedReceipt{
		Receipt: r, Links: links.Kept, Unlinked: links.Dropped,
		Name: layout.Clip(c.name), Key: c.inv.KeyDigest(), Invocation: layout.Clip(c.callID),
	}
	o.NameRows(rows)
	if links.Dropped > 0 {
		o.Table = c.partition.Table
	}
	if c.inv.Job() == nil { // which the receipt names already
		o.EventID = layout.ClipID(c.inv.Event().ID)
		o.Source = layout.SourceDigest(c.inv.Event())
		o.MessageID = layout.Clip(c.inv.Event().Headers.MessageID)
		o.Type = layout.Clip(c.inv.Event().Type)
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
	case !job.Exists(), job.State == layout.Done: // the job's own history shows that it has ended
		return
	case job.State == layout.Cancelled:
		act = layout.CancelledJob
	case job.Updated.IsZero():
		act = layout.ScheduledJob
	}
	if job.IsPlan() {
		job.Instance = "" // a later commit that puts it off gives it another, and it still runs for this one
	}
	tx.links.Add(layout.Link{Act: act, ID: job.Ref.ID, Type: job.Type, Instance: job.Instance})
}
