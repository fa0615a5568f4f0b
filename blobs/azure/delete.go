package azure

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/blob"
	azcontainer "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/blobs"
)

const (
	batchSize     = 256 // Azure's limit
	batchesAtOnce = 4
)

var errNoAnswer = errors.New("the batch's reply left this blob out")

// Delete implements blobs.Store, with one request for every 256 targets.
func (s *Store) Delete(ctx context.Context, container string, targets []blobs.Target) ([]error, error) {
	if len(targets) == 0 {
		return nil, nil
	}
	err := blobs.ValidateContainer(container)
	if err != nil {
		return nil, err
	}
	outcomes := make([]error, len(targets))
	var valid []*deletion
	for i, t := range targets {
		outcomes[i] = t.Validate()
		if outcomes[i] == nil {
			outcomes[i] = errNoAnswer
			valid = append(valid, &deletion{t, &outcomes[i]})
		}
	}

	c := s.client.NewContainerClient(container)
	var group errgroup.Group
	group.SetLimit(batchesAtOnce)
	for batch := range slices.Chunk(valid, batchSize) {
		group.Go(func() error {
			err := submit(ctx, c, batch)
			if err != nil {
				for _, d := range batch {
					*d.outcome = err
				}
			}
			if errors.Is(*batch[0].outcome, blobs.ErrNoContainer) {
				return blobs.ErrNoContainer
			}
			return nil
		})
	}
	err = group.Wait()
	if err != nil {
		return nil, err
	}
	return outcomes, nil
}

// deletion is a target and the place for its outcome.
type deletion struct {
	blobs.Target
	outcome *error
}

// submit sends one batch. It sets the outcomes, unless the request as a whole fails.
func submit(ctx context.Context, c *azcontainer.Client, batch []*deletion) error {
	builder, err := c.NewBatchBuilder()
	if err != nil {
		return err
	}
	for _, d := range batch {
		err := builder.Delete(d.Name, d.options())
		if err != nil {
			return err
		}
	}
	resp, err := c.SubmitBatch(ctx, builder, nil)
	if err != nil {
		return translate(err)
	}
	for _, answer := range resp.Responses {
		if answer.ContentID == nil { // answers come in any order, and their BlobName is wrong on Azurite
			continue
		}
		d := batch[*answer.ContentID]
		err := translate(answer.Error)
		if errors.Is(err, blobs.ErrChanged) && d.ETag != "" && d.VersionID == "" {
			// An absent blob fails an If-Match too.
			_, lookup := c.NewBlobClient(d.Name).GetProperties(ctx, nil)
			if lookup != nil {
				err = translate(lookup)
			}
		}
		if errors.Is(err, blobs.ErrNotFound) {
			err = nil
		}
		*d.outcome = err
	}
	return nil
}

func (d *deletion) options() *azcontainer.BatchDeleteOptions {
	var when blob.ModifiedAccessConditions
	if d.ETag != "" {
		when.IfMatch = new(azcore.ETag(`"` + strings.Trim(d.ETag, `"`) + `"`))
	}
	if !d.UnmodifiedSince.IsZero() {
		when.IfUnmodifiedSince = &d.UnmodifiedSince
	}
	options := &azcontainer.BatchDeleteOptions{VersionID: optional(d.VersionID)}
	options.AccessConditions = &blob.AccessConditions{ModifiedAccessConditions: &when}
	if d.VersionID == "" { // a version has no snapshots, and Azure refuses the header for one
		options.DeleteSnapshots = new(blob.DeleteSnapshotsOptionTypeInclude)
	}
	return options
}
