// Package azure keeps blobs in Azure Blob Storage, or in Azurite.
//
// It is built on azblob 1.8.0 by choice. From 1.8.1 azblob links Apache Arrow, for
// a listing format that is not used here, and every cold start would pay for it.
// Of the fixes since, one bears on this package: 1.8.0 lets a line break in an
// ETag through into a batch. blobs.Target.Validate refuses such an ETag first.
package azure

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/bloberror"
	azcontainer "github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/container"
	"github.com/Azure/azure-sdk-for-go/sdk/storage/azblob/service"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/internal/config/endpoint"
)

const (
	// apiVersion has everything used here. Azurite refuses the SDK's own, newer
	// version unless it was started with --skipApiVersionCheck.
	apiVersion = "2021-12-02"

	// smallBlob is the size below which a blob is held in memory and sent whole.
	smallBlob = 1 << 20
)

// Store is a blobs.Store in one storage account.
type Store struct{ client *service.Client }

// New returns a Store. Build the client with ClientOptions.
func New(client *service.Client) *Store { return &Store{client} }

// ClientOptions returns base, set to ask for a service version that both Azure
// and Azurite accept.
func ClientOptions(base azcore.ClientOptions) *service.ClientOptions {
	base.PerCallPolicies = append(slices.Clip(base.PerCallPolicies), endpoint.Policy(func(req *policy.Request) error {
		req.Raw().Header["x-ms-version"] = []string{apiVersion} // the SDK's key is not canonical
		return nil
	}))
	return &service.ClientOptions{ClientOptions: base}
}

// Put implements blobs.Store.
func (s *Store) Put(ctx context.Context, container, name string, content io.Reader) error {
	err := cmp.Or(blobs.ValidateContainer(container), blobs.ValidateName(name))
	if err != nil {
		return err
	}
	head, err := io.ReadAll(io.LimitReader(content, smallBlob))
	if err != nil {
		return err
	}
	c := s.client.NewContainerClient(container)
	blob := c.NewBlockBlobClient(name)
	upload := func() error {
		_, err := blob.Upload(ctx, streaming.NopCloser(bytes.NewReader(head)), nil)
		return translate(err)
	}
	if len(head) == smallBlob {
		// A stream can be sent only once, so the container must come first.
		upload = func() error {
			_, err := blob.UploadStream(ctx, io.MultiReader(bytes.NewReader(head), content), nil)
			return translate(err)
		}
	} else {
		err = upload()
		if !errors.Is(err, blobs.ErrNoContainer) {
			return err
		}
	}
	// Creating may fail harmlessly: the container may exist, or only writing be allowed.
	_, notCreated := c.Create(ctx, nil)
	err = upload()
	if errors.Is(err, blobs.ErrNoContainer) {
		return cmp.Or(endpoint.Brief(notCreated), err)
	}
	return err
}

// Open implements blobs.Store.
func (s *Store) Open(ctx context.Context, container, name string) (io.ReadCloser, blobs.Info, error) {
	err := cmp.Or(blobs.ValidateContainer(container), blobs.ValidateName(name))
	if err != nil {
		return nil, blobs.Info{}, err
	}
	resp, err := s.client.NewContainerClient(container).NewBlobClient(name).DownloadStream(ctx, nil)
	if err != nil {
		return nil, blobs.Info{}, translate(err)
	}
	info := blobs.Info{Name: name, ETag: unquote(resp.ETag), Size: value(resp.ContentLength), Modified: value(resp.LastModified).UTC()}
	return resp.NewRetryReader(ctx, nil), info, nil // it resumes a download that outlasts one try
}

// List implements blobs.Store.
func (s *Store) List(ctx context.Context, container string, q blobs.Query) (blobs.Page, error) {
	err := blobs.ValidateContainer(container)
	if err != nil {
		return blobs.Page{}, err
	}
	resp, err := s.client.NewContainerClient(container).NewListBlobsFlatPager(&azcontainer.ListBlobsFlatOptions{
		Prefix:     optional(q.Prefix),
		Marker:     optional(q.Marker),
		MaxResults: new(int32(q.PageSize())),
		Include:    azcontainer.ListBlobsInclude{Versions: q.Versions},
	}).NextPage(ctx)
	if err != nil {
		return blobs.Page{}, translate(err)
	}
	page := blobs.Page{Next: value(resp.NextMarker)}
	for _, item := range value(resp.Segment).BlobItems {
		p := value(item.Properties)
		info := blobs.Info{Name: value(item.Name), ETag: unquote(p.ETag), Size: value(p.ContentLength), Modified: value(p.LastModified).UTC()}
		if q.Versions && !value(item.IsCurrentVersion) {
			info.VersionID = value(item.VersionID)
		}
		page.Blobs = append(page.Blobs, info)
	}
	return page, nil
}

// translate looks at the error's code and not its status, because Azure and Azurite disagree on some statuses.
func translate(err error) error {
	switch {
	case bloberror.HasCode(err, bloberror.BlobNotFound):
		return blobs.ErrNotFound
	case bloberror.HasCode(err, bloberror.ContainerNotFound):
		return blobs.ErrNoContainer
	case bloberror.HasCode(err, bloberror.ConditionNotMet):
		return blobs.ErrChanged
	case bloberror.HasCode(err, bloberror.LeaseIDMissing, bloberror.BlobImmutableDueToPolicy, "BlobImmutableDueToLegalHold"):
		return blobs.ErrProtected
	}
	return endpoint.Brief(err)
}

// unquote gives an ETag one spelling: a download quotes it, and a listing does not.
func unquote(etag *azcore.ETag) string { return strings.Trim(string(value(etag)), `"`) }

func value[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

func optional(s string) *string {
	if s == "" {
		return nil
	}
	return &s
}
