// Package storetest is the conformance suite that every store passes.
//
// A backend's whole test can be:
//
//	func TestConformance(t *testing.T) {
//		storetest.Run(t, func(t *testing.T) store.Store { return memory.New() })
//	}
package storetest

import (
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"testing"

	"github.com/onceward/onceward/store"
)

// Run checks a backend against the contract of store.Store. It calls open for
// each test. The store need not be empty, since each test uses new tables.
func Run(t *testing.T, open func(t *testing.T) store.Store) {
	for _, test := range []struct {
		name string
		run  func(fixture)
	}{
		{"MissingTable", testMissingTable},
		{"Conditions", testConditions},
		{"Versions", testVersions},
		{"Atomicity", testAtomicity},
		{"ColumnsAreReplacedAndCopied", testColumnsAreReplacedAndCopied},
		{"Names", testNames},
		{"Cancelled", testCancelled},
		{"Values", testValues},
		{"Keys", testKeys},
		{"Order", testOrder},
		{"Paging", testPaging},
		{"ScanTable", testScanTable},
		{"AtTheLimits", testAtTheLimits},
		{"PastTheLimits", testPastTheLimits},
		{"OneWinner", testOneWinner},
		{"OpposedBatches", testOpposedBatches},
		{"Model", testModel},
	} {
		t.Run(test.name, func(t *testing.T) { test.run(fixture{t, open(t), newPartition()}) })
	}
}

// fixture is one test's view of one partition.
type fixture struct {
	*testing.T
	store store.Store
	p     store.Partition
}

func newPartition() store.Partition { return store.Partition{Table: "t" + rand.Text(), Key: "p"} }

// in returns the view of another partition of the same table.
func (f fixture) in(key string) fixture {
	f.p.Key = key
	return f
}

func (f fixture) apply(ops ...store.Op) []store.Version {
	f.Helper()
	versions, err := f.store.Apply(f.Context(), f.p, ops)
	if err != nil {
		f.Fatalf("Apply to %.80q, first row %.80q: %v", f.p.Key, ops[0].Key, err)
	}
	if len(versions) != len(ops) {
		f.Fatalf("Apply returned %d versions for %d operations", len(versions), len(ops))
	}
	for i, op := range ops {
		if (versions[i] == "") != (op.Action == store.Delete) {
			f.Fatalf("action %d on row %q returned version %q", op.Action, op.Key, versions[i])
		}
	}
	return versions
}

func (f fixture) wantConflict(key string, ops ...store.Op) {
	f.Helper()
	_, err := f.store.Apply(f.Context(), f.p, ops)
	got := conflictKey(err)
	if got != key {
		f.Fatalf("Apply = %v, want a conflict on row %q", err, key)
	}
}

func (f fixture) wantRow(key string, version store.Version, columns store.Columns) {
	f.Helper()
	got, err := f.store.Get(f.Context(), f.p, key)
	want := (store.Row{Key: key, Version: version, Columns: columns})
	if err != nil || !sameRow(got, want) {
		f.Fatalf("Get = %.80v, %v\nwant %.80v", got, err, want)
	}
}

func (f fixture) wantNoRow(key string) {
	f.Helper()
	row, err := f.store.Get(f.Context(), f.p, key)
	if !errors.Is(err, store.ErrNotFound) {
		f.Fatalf("Get(%q) = %.80v, %v, want ErrNotFound", key, row, err)
	}
}

func (f fixture) rows(r store.Range) (rows []store.Row) {
	f.Helper()
	for row, err := range f.store.Range(f.Context(), f.p, r) {
		if err != nil {
			f.Fatalf("Range from %q to %q: %v", r.From, r.To, err)
		}
		rows = append(rows, row)
	}
	return rows
}

func (f fixture) wantKeys(r store.Range, want ...string) {
	f.Helper()
	var got []string
	for _, row := range f.rows(r) {
		got = append(got, row.Key)
	}
	if !slices.Equal(got, want) {
		f.Fatalf("Range from %+q to %+q, limit %d, of %q\n got %+.40q\nwant %+.40q", r.From, r.To, r.Limit, f.p.Key, got, want)
	}
}

func sameRow(a, b store.Row) bool {
	return a.Key == b.Key && a.Version == b.Version && maps.Equal(a.Columns, b.Columns)
}

// conflictKey returns the row that err is a conflict on, or "".
func conflictKey(err error) string {
	conflict, ok := errors.AsType[*store.ConflictError](err)
	if ok {
		return conflict.Key
	}
	return ""
}

func number(n int) store.Columns { return store.Columns{"N": store.Int64(int64(n))} }

func insert(key string, columns store.Columns) store.Op {
	return store.Op{Action: store.Insert, Key: key, Columns: columns}
}

func upsert(key string, columns store.Columns) store.Op {
	return store.Op{Action: store.Upsert, Key: key, Columns: columns}
}

func replace(key string, version store.Version, columns store.Columns) store.Op {
	return store.Op{Action: store.Replace, Key: key, Version: version, Columns: columns}
}

func remove(key string, version store.Version) store.Op {
	return store.Op{Action: store.Delete, Key: key, Version: version}
}
