package chat

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/blobs"
)

// BlobDeletionRequested asks for blobs to be deleted. Publish a list of names with [RequestBlobDeletion].
const BlobDeletionRequested onceward.EventType[BlobDeletion] = "chat.blobs.deletion.requested"

const (
	// NamesPerEvent is the most names that one invocation deletes.
	NamesPerEvent = blobs.MaxPage
	// bytesPerEvent leaves room for the rest of an event in Event Grid's 1 MB.
	bytesPerEvent = 1_000_000
)

// BlobDeletion is the data of [BlobDeletionRequested]. It has Names or a Prefix.
type BlobDeletion struct {
	Container string            `json:"container"`
	Names     []string          `json:"names,omitempty"`
	ETags     map[string]string `json:"etags,omitempty"`  // by name: delete only this content
	Prefix    string            `json:"prefix,omitempty"` // a folder, with its final slash
	// CreatedBefore spares whatever was written later. If it is zero, the event's time does.
	CreatedBefore time.Time `json:"createdBefore,omitzero"`

	// Where the deletion of a large prefix goes on. Only the handler sets these.
	Marker   string `json:"marker,omitempty"`
	Versions bool   `json:"versions,omitempty"`
}

// Validate refuses a request that could reach the wrong blobs. It is then quarantined, and nothing is
// deleted.
func (d BlobDeletion) Validate() error {
	err := blobs.ValidateContainer(d.Container)
	if err != nil {
		return err
	}
	switch {
	case d.Prefix == "" && len(d.Names) == 0:
		return errors.New("give names, or a prefix that is not empty")
	case d.Prefix != "" && len(d.Names)+len(d.ETags) > 0:
		return errors.New("give either names or a prefix, not both")
	case d.Prefix != "":
		err := blobs.ValidateName(d.Prefix)
		if err != nil {
			return fmt.Errorf("prefix: %w", err)
		}
		if !strings.HasSuffix(d.Prefix, "/") {
			return fmt.Errorf(`prefix %.80q must end in "/", or it would also match every longer name beside it`, d.Prefix)
		}
	}
	for _, name := range d.Names {
		err := (blobs.Target{Name: name, ETag: d.ETags[name]}).Validate()
		if err != nil {
			return err
		}
	}
	return nil
}

// BlobsKept reports blobs that a deletion had to leave. A redelivery may report them again.
const BlobsKept onceward.EventType[KeptBlobs] = "chat.blobs.deletion.kept"

// KeptBlobs is the data of [BlobsKept].
type KeptBlobs struct {
	Container string     `json:"container"`
	Count     int        `json:"count"`
	Blobs     []KeptBlob `json:"blobs"` // the first 100
}

// KeptBlob is a blob that was not deleted, and why.
type KeptBlob struct {
	Name   string `json:"name"`
	Reason string `json:"reason"`
}

// RequestBlobDeletion stages as many events as d's names need, and none if it has none.
func RequestBlobDeletion(tx *onceward.Tx, d BlobDeletion) {
	for names := d.Names; len(names) > 0; {
		part := BlobDeletion{Container: d.Container, CreatedBefore: d.CreatedBefore, ETags: map[string]string{}}
		for size := 0; len(names) > 0 && len(part.Names) < NamesPerEvent && size < bytesPerEvent; names = names[1:] {
			name := names[0]
			part.Names = append(part.Names, name)
			size += jsonSize(name)
			etag := d.ETags[name]
			if etag != "" {
				part.ETags[name] = etag
				size += jsonSize(name) + jsonSize(etag)
			}
		}
		BlobDeletionRequested.Publish(tx, part)
	}
}

// jsonSize is the most bytes that text takes as an item in JSON.
func jsonSize(text string) int {
	size := len(text) + len(`"",`)
	for _, r := range text {
		if r < ' ' || r == '"' || r == '\\' {
			size += len(`u0000`)
		}
	}
	return size
}
