package oncetest

import (
	"context"
	"fmt"
	"io"
	"net/url"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/store"
)

func stored(p onceward.Partition) store.Partition {
	return layout.UserPartition(string(p.Table), p.Key)
}

// Put seeds a row, replacing any other at the key.
func (w *World) Put(p onceward.Partition, key string, row any) {
	w.t.Helper()
	encoded, err := codec.EncodeRow(row)
	w.must(err)
	w.operate(func(ctx context.Context) error {
		return errorOf(w.rows.Apply(ctx, stored(p), []store.Op{{Action: store.Upsert, Key: layout.EscapeKey(key), Columns: encoded.Columns}}))
	})
}

// Get returns a row. If there is none, the test fails.
func Get[T any](w *World, p onceward.Partition, key string) (row T) {
	w.t.Helper()
	found, err := w.rows.Get(context.Background(), stored(p), layout.EscapeKey(key))
	if err != nil {
		w.t.Fatalf("oncetest: get %q in %s, which holds %q: %v", key, stored(p), w.Keys(p), err)
	}
	w.must(codec.DecodeRow(found.Columns, &row))
	return row
}

// Rows returns the rows of a partition whose keys start with prefix, in key order.
func Rows[T any](w *World, p onceward.Partition, prefix string) (rows []T) {
	w.t.Helper()
	for _, key := range w.Keys(p) {
		if strings.HasPrefix(key, prefix) {
			rows = append(rows, Get[T](w, p, key))
		}
	}
	return rows
}

// Keys returns the keys of a partition's rows, in order.
func (w *World) Keys(p onceward.Partition) (keys []string) {
	for _, row := range w.rowsIn(stored(p)) {
		if !strings.HasPrefix(row.Key, layout.ReservedPrefix) {
			keys = append(keys, layout.UnescapeKey(row.Key))
		}
	}
	return keys
}

// rowsIn returns all of a partition's rows, Onceward's own included.
func (w *World) rowsIn(p store.Partition) []store.Row {
	rows, err := seq.Collect(w.rows.Range(context.Background(), p, store.Range{}))
	w.must(err)
	return rows
}

// PutBlob uploads a blob. As in a storage account, that raises onceward.BlobCreated,
// and so does a blob that the app writes.
func (w *World) PutBlob(container, name string, content []byte) {
	w.t.Helper()
	w.operate(func(ctx context.Context) error { return w.putBlob(ctx, container, name, content) })
}

// DeleteBlob removes a blob, which raises onceward.BlobDeleted if there was one.
func (w *World) DeleteBlob(container, name string) {
	w.t.Helper()
	w.operate(func(ctx context.Context) error {
		return errorOf(w.deleteBlobs(ctx, container, []blobs.Target{{Name: name}}))
	})
}

// Blob returns a blob's content, and whether it exists.
func (w *World) Blob(container, name string) (content []byte, ok bool) {
	reader, _, err := w.blobs.Open(context.Background(), container, name)
	if err != nil {
		return nil, false
	}
	defer reader.Close()
	content, err = io.ReadAll(reader)
	return content, err == nil
}

// Blobs returns the names of a container's blobs, in order.
func (w *World) Blobs(container string) (names []string) {
	for query := (blobs.Query{}); ; {
		page, _ := w.blobs.List(context.Background(), container, query) // without the container, it is empty
		for _, info := range page.Blobs {
			names = append(names, info.Name)
		}
		query.Marker = page.Next
		if page.Next == "" {
			return names
		}
	}
}

// skipETags uses up some ETags, so that this run's differ from the clean run's and Explore
// learns to ignore them. It must, because a repeated write changes the ETag of every later blob.
func (w *World) skipETags() {
	for range 500 {
		w.must(w.blobs.Put(context.Background(), "oncetest", "scratch", strings.NewReader("")))
	}
}

// blobChanged records that a blob has been written or deleted, and raises its event.
func (w *World) blobChanged(ctx context.Context, container, name string, content []byte, exists bool) {
	address := url.URL{Scheme: "https", Host: "oncetest.invalid", Path: container + "/" + name}
	data := onceward.Blob{API: "DeleteBlob", URL: address.String(), BlobType: "BlockBlob", ContentType: "application/octet-stream"}
	eventType := onceward.BlobDeleted
	reader, info, err := w.blobs.Open(context.Background(), container, name)
	if err == nil {
		defer reader.Close()
		eventType = onceward.BlobCreated
		data.API = "PutBlob"
		data.ETag = info.ETag
		data.ContentLength = info.Size
	}
	w.locked(func() {
		w.blobEvents++
		data.Sequencer = fmt.Sprintf("%016X%016X", time.Now().UnixNano(), w.blobEvents)
	})
	id := "blob-" + data.Sequencer
	encoded, _ := codec.Marshal(data) // text and a number always encode
	w.noteBlob(ctx, id, container, name, content, exists)
	w.route(event.Event{
		ID: id, Source: "/oncetest/storage", Type: string(eventType), Time: now(), Data: encoded,
		Subject: manifest.BlobSubject(container, name),
	})
}
