package processblobdeletion

import (
	"context"
	"time"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/handlers/chat"
)

const (
	// batchSize is how many blobs the store deletes with one request, and batchesAtOnce how many requests it sends together.
	batchSize     = 256
	batchesAtOnce = 4
	// timeReserve is kept for the commit that continues the work, beyond what a round may need.
	timeReserve = 5 * time.Second
)

// byPrefix makes two passes over a prefix: one for the blobs, and one for their
// versions, since where versioning is on a deleted blob only becomes a version.
// An invocation takes as many pages as it has time for, and a job takes the rest.
func (d *deletion) byPrefix(ctx context.Context) error {
	for at := d.request; ; {
		page, err := d.store.List(ctx, at.Container, blobs.Query{Prefix: at.Prefix, Marker: at.Marker, Versions: at.Versions})
		if err != nil {
			return err
		}
		whole, err := d.deleteInTime(ctx, d.targetsIn(page, at.Versions))
		if err != nil {
			return err
		}
		if whole { // otherwise the job lists this page again, without what has gone
			if page.Next == "" && at.Versions {
				break
			}
			at.Marker = page.Next
			at.Versions = at.Versions || page.Next == ""
		}
		// The failed names have to fit in one commit.
		if !whole || d.batchesInTime(ctx) == 0 || len(d.failed) >= chat.NamesPerEvent {
			d.laterPage = &at
			break
		}
	}
	// Blobs that failed are retried by name, so that they hold up no later page.
	// A name reaches into its cut-off's own second, hence the second before.
	d.laterNames = chat.BlobDeletion{Container: d.request.Container, Names: chat.Distinct(d.failed), CreatedBefore: d.cutOff().Add(-time.Second)}
	return nil
}

// targetsIn returns what a pass deletes of a page, and notes what it has to keep.
func (d *deletion) targetsIn(page blobs.Page, versions bool) (targets []blobs.Target) {
	for _, blob := range page.Blobs {
		switch {
		case versions && blob.VersionID == "", blob.Modified.After(d.cutOff()):
		case blob.Modified.Equal(d.cutOff()):
			d.kept = append(d.kept, chat.KeptBlob{Name: blob.Name, Reason: "written in the cut-off's own second, so perhaps after it"})
		case versions:
			targets = append(targets, blobs.Target{Name: blob.Name, VersionID: blob.VersionID})
		case d.request.CreatedBefore.After(time.Now()):
			// The blob may be from this very second, in which only its ETag shows an overwrite.
			targets = append(targets, blobs.Target{Name: blob.Name, ETag: blob.ETag})
		default:
			targets = append(targets, blobs.Target{Name: blob.Name, UnmodifiedSince: blob.Modified})
		}
	}
	return targets
}

// deleteInTime deletes targets in rounds, and reports whether there was time for them all.
// It goes on until it has deleted something, or its successor could get no further.
func (d *deletion) deleteInTime(ctx context.Context, targets []blobs.Target) (whole bool, _ error) {
	for len(targets) > 0 {
		batches := d.batchesInTime(ctx)
		if batches == 0 && d.deleted > 0 {
			return false, nil
		}
		batches = max(batches, 1)
		size := min(batches*batchSize, len(targets))
		began := time.Now()
		err := d.delete(ctx, targets[:size])
		if err != nil {
			return false, err
		}
		d.slowestBatch = max(d.slowestBatch, time.Since(began)/time.Duration(batches), time.Nanosecond)
		targets = targets[size:]
	}
	return true, nil
}

// batchesInTime returns how many batches the next round can send, and still end
// in time if storage gets twice as slow. The first round sends one, to learn its pace.
func (d *deletion) batchesInTime(ctx context.Context) int {
	deadline, _ := ctx.Deadline()
	left := time.Until(deadline) - timeReserve
	switch {
	case left <= 0:
		return 0
	case d.slowestBatch == 0:
		return 1
	default:
		return int(min(left/(2*d.slowestBatch), batchesAtOnce))
	}
}
