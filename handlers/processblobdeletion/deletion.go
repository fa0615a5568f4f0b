package processblobdeletion

import (
	"context"
	"errors"
	"time"

	"go.uber.org/zap"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/handlers/chat"
)

// maxReported keeps a report within an event's size, however long the names.
const maxReported = 100

// deletion is one invocation's share of a request.
type deletion struct {
	store   blobs.Store
	request chat.BlobDeletion

	deleted int
	kept    []chat.KeptBlob
	failed  []string // names that another try may yet delete
	failure error    // why the last of them failed

	slowestBatch time.Duration // zero until one has been sent

	// What further events and a job are to do.
	laterNames chat.BlobDeletion
	laterPage  *chat.BlobDeletion
}

// cutOff is the second in which the deletion was decided. Blob times are no finer.
func (d *deletion) cutOff() time.Time { return d.request.CreatedBefore.Truncate(time.Second) }

// delete removes targets in batches, and sorts out those that are left.
func (d *deletion) delete(ctx context.Context, targets []blobs.Target) error {
	outcomes, err := d.store.Delete(ctx, d.request.Container, targets)
	for i, outcome := range outcomes {
		name := targets[i].Name
		switch {
		case outcome == nil:
			d.deleted++
		case errors.Is(outcome, blobs.ErrChanged), errors.Is(outcome, blobs.ErrProtected), errors.Is(outcome, blobs.ErrInvalid):
			d.kept = append(d.kept, chat.KeptBlob{Name: name, Reason: outcome.Error()})
		default:
			d.failed = append(d.failed, name)
			d.failure = outcome
		}
	}
	return err
}

// conclude reports what was kept, and passes on what is left to do.
func (d *deletion) conclude(ctx context.Context) error {
	report := chat.KeptBlobs{Container: d.request.Container, Count: len(d.kept), Blobs: d.kept[:min(len(d.kept), maxReported)]}
	if report.Count > 0 {
		onceward.Logger(ctx).Warn("blobs were kept", zap.Reflect("report", report))
	} else if d.laterPage == nil && len(d.laterNames.Names) == 0 {
		return nil
	}
	_, err := onceward.Commit(ctx, chat.RequestPartition(onceward.StableID(ctx, "deletion")), "conclude", func(tx *onceward.Tx) error {
		if report.Count > 0 {
			chat.BlobsKept.Publish(tx, report)
		}
		if d.laterPage != nil {
			restOfPrefix.Schedule(tx, time.Now(), *d.laterPage)
		}
		chat.RequestBlobDeletion(tx, d.laterNames)
		return nil
	})
	return err
}
