// Package paging cuts a listing into pages, for backends that see all their blobs at once.
package paging

import (
	"slices"
	"strings"

	"github.com/onceward/onceward/blobs"
)

// Page returns the page of all that q selects, and reorders all. A marker is
// the last name returned, so it stays good while blobs come and go.
func Page(all []blobs.Info, q blobs.Query) blobs.Page {
	found := slices.DeleteFunc(all, func(b blobs.Info) bool { return !strings.HasPrefix(b.Name, q.Prefix) || b.Name <= q.Marker })
	slices.SortFunc(found, func(a, b blobs.Info) int { return strings.Compare(a.Name, b.Name) })
	n := q.PageSize()
	if len(found) > n {
		return blobs.Page{Blobs: found[:n:n], Next: found[n-1].Name}
	}
	return blobs.Page{Blobs: found}
}
