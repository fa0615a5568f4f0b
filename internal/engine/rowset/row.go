package rowset

import (
	"maps"
	"slices"

	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// Row is what a set knows of one row, and what it means to do to it.
type Row struct {
	stored store.Row // It has no version if there is none.

	// read means that the row has been read. Otherwise it is guessed to be new, which saves reading it.
	read bool
	// recalled means that stored did not come from the store just now.
	recalled bool
	// asOf is Memory's clock when stored was found.
	asOf uint64
	// seen means that a closure has looked at the row, and so must run again if the row changes.
	seen bool
	// named means that a closure gave the row's key, and did not just meet it in a scan.
	named bool
	// own means that this run's closure used the row, and not only one earlier in its batch.
	own bool
	// ownPut means that the last thing that this run's closure did to the row was Put.
	ownPut bool
	pinned bool

	// deleted means that the row was deleted before any of the puts.
	deleted bool
	puts    []codec.Row
}

// Stored returns the row as it was read, or as it is guessed to be. It has no version if there is none.
func (r *Row) Stored() store.Row { return r.stored }

// Put lays a value over the row.
func (r *Row) Put(value codec.Row) {
	r.puts = append(r.puts, value)
	r.ownPut = true
}

// Delete removes the row.
func (r *Row) Delete() {
	r.deleted = true
	r.puts = nil
	r.ownPut = false
}

// Replace gives the row exactly these columns.
func (r *Row) Replace(columns store.Columns) {
	r.deleted = true
	r.puts = []codec.Row{{Columns: columns}}
}

// Pin has the row written back even if nothing else changes.
func (r *Row) Pin() { r.pinned = true }

// Assume spares a read of a row that the caller believes it knows. If it is wrong, the batch fails.
func (r *Row) Assume(stored store.Row) {
	if !r.read {
		r.stored = stored
		r.read = true
		r.recalled = true
	}
}

// View returns the row as the staged writes leave it.
func (r *Row) View() (columns store.Columns, exists bool) {
	if !r.deleted {
		columns = r.stored.Columns
		exists = r.stored.Version != ""
	}
	for _, put := range r.puts {
		columns = put.Over(columns)
		exists = true
	}
	return columns, exists
}

// write returns the operation that changes the row. It has no action if the row stays as it is.
func (r *Row) write(key string) store.Op {
	columns, exists := r.View()
	stored := r.stored.Version != ""
	switch {
	case exists && !stored:
		return store.Op{Action: store.Insert, Key: key, Columns: columns}
	case !exists && stored:
		return store.Op{Action: store.Delete, Key: key, Version: r.stored.Version}
	case len(r.puts) > 0 && !maps.Equal(columns, r.stored.Columns):
		return store.Op{Action: store.Replace, Key: key, Version: r.stored.Version, Columns: columns}
	}
	return store.Op{}
}

// touch returns the operation that writes the row back as it was read.
func (r *Row) touch(key string) store.Op {
	return store.Op{Action: store.Replace, Key: key, Version: r.stored.Version, Columns: r.stored.Columns}
}

// stagedAs returns the row with the writes of an earlier state of it, or with none for nil.
func (r Row) stagedAs(earlier *Row) *Row {
	r.ownPut = false
	r.deleted = false
	r.puts = nil
	if earlier != nil {
		r.deleted = earlier.deleted
		r.puts = slices.Clip(earlier.puts)
	}
	return &r
}
