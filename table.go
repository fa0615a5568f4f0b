package onceward

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/workflow"
	"github.com/onceward/onceward/store"
)

// ErrNotFound reports that a row or a job does not exist. Test for it with errors.Is.
var ErrNotFound = store.ErrNotFound

// Table names one of the app's tables: 3 to 63 letters and digits. It is created
// when it is first written to.
//
// A row is a struct. Each exported field is a column, named as it would be in
// JSON. Text, numbers, booleans, times and bytes keep their types, and anything
// else is stored as JSON text. Columns that the struct lacks survive a write.
type Table string

// Partition returns the table's rows under one key.
//
// A receipt protects only its own partition, so the key must follow from the
// event, or from [StableID], and never from a clock or a random source.
func (t Table) Partition(key string) Partition { return Partition{Table: t, Key: key} }

// TableRange selects rows in all of a table's partitions. The zero value selects all.
type TableRange struct {
	Prefix string // only rows whose key starts with this
	After  string // the Cursor of a page's last row, to get the next page
	Limit  int    // the most rows to read; zero for no limit
}

// Place is where [Table.Scan] found a row.
type Place struct {
	Partition Partition
	Key       string
	Cursor    string // is safe in a URL, and stays valid when the row is deleted
}

// Scan reads rows from all of the table's partitions. It reads each into the struct
// that row points to, then yields its place. It stops after an error.
//
// A partition's rows come together, in key order. The order of the partitions depends
// on the store. The scan is not a snapshot, but a row that exists throughout comes once.
// It passes over every row that is stored, so use it for reports and repairs.
func (t Table) Scan(ctx context.Context, r TableRange, row any) iter.Seq2[Place, error] {
	what := func() string {
		return fmt.Sprintf("up to %d rows with the prefix %q from %q in %s", r.Limit, r.Prefix, r.After, t)
	}
	return workflow.Scan(ctx, t.across(what), row, func() iter.Seq2[Place, error] { return t.scan(ctx, r, row) })
}

func (t Table) scan(ctx context.Context, r TableRange, row any) iter.Seq2[Place, error] {
	return func(yield func(Place, error) bool) {
		for at, err := range invocation.ScanTable(ctx, string(t), layout.TableRange(r), row) {
			if !yield(Place{Partition: t.Partition(at.Partition), Key: at.Key, Cursor: at.Cursor}, err) {
				return
			}
		}
	}
}

// NewestFirst returns a row key that sorts before those of earlier times, so that a
// scan lists the newest row first. Azure Tables cannot scan backwards. The id keeps
// apart the rows of one microsecond. With an empty id, the key is a bound for a
// [Range]: rows at that time or earlier come after it.
func NewestFirst(at time.Time, id string) string {
	const lastMicrosecond = 253402300799999999 // of the year 9999
	return fmt.Sprintf("%018d-%s", max(lastMicrosecond-at.UnixMicro(), 0), id)
}

// Partition is the rows that one commit can change together. Its key, like a
// row's, is any text that is not empty: what Azure forbids is escaped in storage.
type Partition struct {
	Table Table
	Key   string
}

// Range selects rows by key. The zero value selects all.
type Range struct {
	Prefix string // only keys that start with this
	After  string // only keys above this; pass a page's last key to get the next page
	Before string // only keys below this
	Limit  int    // the most rows to read; zero for no limit
}

// Get reads a row into the struct that row points to. If there is none, it zeroes
// the struct and returns [ErrNotFound]. If a write depends on the row, read it with [Tx.Get] instead.
func (p Partition) Get(ctx context.Context, key string, row any) error {
	return workflow.Read(ctx, p.describe("the row", key), row, func() error { return invocation.Get(ctx, p.stored(), key, row) })
}

// Scan reads rows in key order. It reads each into the struct that row points
// to, then yields its key. It stops after an error.
func (p Partition) Scan(ctx context.Context, r Range, row any) iter.Seq2[string, error] {
	what := func() string {
		return fmt.Sprintf("up to %d rows with the prefix %q from %q to %q in %s", r.Limit, r.Prefix, r.After, r.Before, p.stored())
	}
	from := workflow.Source{Partition: p.stored(), Describe: what}
	return workflow.Scan(ctx, from, row, func() iter.Seq2[string, error] { return invocation.Scan(ctx, p.stored(), layout.Range(r), row) })
}

func (p Partition) stored() store.Partition {
	return layout.UserPartition(string(p.Table), p.Key)
}

// describe names a read of something in the partition. A workflow's journal finds the read by that text, so it never changes.
func (p Partition) describe(thing, key string) workflow.Source {
	what := func() string { return fmt.Sprintf("%s %q in %s", thing, key, p.stored()) }
	return workflow.Source{Partition: p.stored(), Describe: what}
}

// across names a read of all the table's partitions.
func (t Table) across(what func() string) workflow.Source {
	return workflow.Source{Partition: store.Partition{Table: string(t)}, Describe: what}
}
