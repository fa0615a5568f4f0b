// Thumbnails keeps a small PNG in the "thumbnails" container for each image in "photos".
package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/idempotency"
	"github.com/onceward/onceward/runtime"
)

const (
	photos     = "photos"
	thumbnails = "thumbnails"
)

func main() { newApp().Main() }

func newApp() *runtime.App {
	app := runtime.New()
	runtime.OnEvent(app, "Thumbnail", onceward.BlobCreated,
		idempotency.Converges("it works from the photo as it is now, not as the event saw it"), thumbnail,
		runtime.Also(onceward.BlobDeleted),
		// Thumbnails go to another container, so writing one never triggers this function.
		runtime.Subject("/blobServices/default/containers/"+photos+"/blobs/", ""))
	return app
}

func thumbnail(ctx context.Context, e onceward.Event[onceward.Blob]) error {
	store, err := onceward.Blobs(ctx)
	if err != nil {
		return err
	}
	_, name, _ := onceward.BlobPath(e.Subject)
	version, refusal := refresh(ctx, store, name)
	if refusal != nil && !errors.Is(refusal, errUnusable) {
		return refusal
	}
	// If the photo has changed meanwhile, what was just written may have replaced a newer thumbnail.
	now, err := currentVersion(ctx, store, name)
	switch {
	case err != nil:
		return err
	case now != version:
		return fmt.Errorf("%q changed while it was being resized", name) // Event Grid retries
	case refusal != nil:
		return onceward.Reject(refusal)
	}
	return nil
}

// refresh writes a photo's thumbnail, or removes it if the photo is gone or
// unusable. It returns the version that it worked from, "" for none.
func refresh(ctx context.Context, store blobs.Store, name string) (version string, err error) {
	photo, info, err := store.Open(ctx, photos, name)
	if absent(err) {
		return "", remove(ctx, store, name)
	}
	if err != nil {
		return "", err
	}
	defer photo.Close()
	small, err := shrink(photo, info.Size)
	if errors.Is(err, errUnusable) {
		err := remove(ctx, store, name)
		if err != nil {
			return "", err
		}
	}
	if err != nil {
		return info.ETag, err
	}
	return info.ETag, store.Put(ctx, thumbnails, name+".png", bytes.NewReader(small))
}

func remove(ctx context.Context, store blobs.Store, name string) error {
	outcomes, err := store.Delete(ctx, thumbnails, []blobs.Target{{Name: name + ".png"}})
	if absent(err) {
		return nil
	}
	return errors.Join(append(outcomes, err)...)
}

func currentVersion(ctx context.Context, store blobs.Store, name string) (string, error) {
	photo, info, err := store.Open(ctx, photos, name)
	if absent(err) {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return info.ETag, photo.Close()
}

func absent(err error) bool {
	return errors.Is(err, blobs.ErrNotFound) || errors.Is(err, blobs.ErrNoContainer)
}
