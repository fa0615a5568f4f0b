package processblobdeletion

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/handlers/chat"
)

const (
	// versionsPerName sizes a listing: enough for most blobs, and cheap if it is not.
	versionsPerName = 20
	// namesPerPage is how many small listings a further full page must stand to save.
	namesPerPage = 500
)

// byName deletes the named blobs, and then their versions. A list that is too
// long for one invocation is handed to further events.
func (d *deletion) byName(ctx context.Context) error {
	names := chat.Distinct(d.request.Names)
	if len(names) > chat.NamesPerEvent {
		d.laterNames = d.request
		return nil
	}
	targets := make([]blobs.Target, len(names))
	for i, name := range names {
		targets[i] = d.target(name)
	}
	err := d.delete(ctx, targets)
	if err != nil {
		return err
	}

	listed, err := d.listVersions(ctx, names)
	if err != nil {
		return err
	}
	var versions []blobs.Target
	for _, blob := range listed {
		_, named := slices.BinarySearch(names, blob.Name)
		if named && blob.VersionID != "" && (blob.Modified.Before(d.cutOff()) || d.target(blob.Name).Matches(blob)) {
			versions = append(versions, blobs.Target{Name: blob.Name, VersionID: blob.VersionID})
		}
	}
	err = d.delete(ctx, versions)
	if err != nil {
		return err
	}
	if len(d.failed) > 0 {
		return fmt.Errorf("%d deletes failed, the last of %q: %w", len(d.failed), d.failed[len(d.failed)-1], d.failure)
	}
	return nil
}

func (d *deletion) target(name string) blobs.Target {
	return blobs.Target{Name: name, ETag: d.request.ETags[name], UnmodifiedSince: d.cutOff()}
}

// listVersions returns at least every version of the sorted names. It lists what
// they have in common, and asks name by name only if that holds too much else.
func (d *deletion) listVersions(ctx context.Context, names []string) (listed []blobs.Info, _ error) {
	query := blobs.Query{Prefix: commonPrefix(names[0], names[len(names)-1]), Versions: true, Limit: versionsPerName * len(names)}
	for range 1 + len(names)/namesPerPage {
		page, err := d.store.List(ctx, d.request.Container, query)
		if err != nil {
			return nil, err
		}
		listed = append(listed, page.Blobs...)
		query.Marker = page.Next
		if page.Next == "" || len(listed) > 0 && listed[len(listed)-1].Name > names[len(names)-1] {
			return listed, nil
		}
	}
	listed = nil
	for _, o := range onceward.EachResult(ctx, names, chat.Itself, d.versionsOf) {
		if o.Err != nil {
			return nil, o.Err
		}
		listed = append(listed, o.Result...)
	}
	return listed, nil
}

func (d *deletion) versionsOf(ctx context.Context, name string) (versions []blobs.Info, _ error) {
	for query := (blobs.Query{Prefix: name, Versions: true, Limit: versionsPerName}); ; {
		page, err := d.store.List(ctx, d.request.Container, query)
		if err != nil {
			return nil, err
		}
		for _, blob := range page.Blobs {
			if blob.Name != name { // a longer name, which sorts after all of this one's versions
				return versions, nil
			}
			versions = append(versions, blob)
		}
		query.Marker = page.Next
		if page.Next == "" {
			return versions, nil
		}
	}
}

func commonPrefix(a, b string) string {
	n := 0
	for n < min(len(a), len(b)) && a[n] == b[n] {
		n++
	}
	return strings.ToValidUTF8(a[:n], "") // without half a character
}
