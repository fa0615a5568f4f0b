package storetest

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/onceward/onceward/store"
)

func columnsOf(n int, v store.Value) store.Columns {
	columns := store.Columns{}
	for i := range n {
		columns[fmt.Sprint("C", i)] = v
	}
	return columns
}

func inserts(n int, columns store.Columns) (ops []store.Op) {
	for i := range n {
		ops = append(ops, insert(fmt.Sprint("k", i), columns))
	}
	return ops
}

var fullBinary = store.Binary(make([]byte, store.MaxBinaryBytes))

func testAtTheLimits(f fixture) {
	for key, columns := range map[string]store.Columns{
		"text":    columnsOf(1, store.String("😀"+strings.Repeat("a", store.MaxTextLength-2))),
		"emoji":   columnsOf(1, store.String(strings.Repeat("😀", 16_000))),
		"columns": columnsOf(store.MaxColumns, store.Bool(true)),
		"row":     columnsOf(15, fullBinary),
		"name":    {strings.Repeat("n", 255): store.Bool(true)},
	} {
		f.wantRow(key, f.apply(insert(key, columns))[0], columns)
	}

	var runes []rune // three bytes each, and nothing for a database to compress
	for i := range rune(store.MaxKeyLength) {
		runes = append(runes, 0x4e00+i*7919%20000)
	}
	long := string(runes)
	f.in(long).wantRow(long, f.in(long).apply(insert(long, nil))[0], nil)

	f.in("many").apply(inserts(store.MaxBatchOps, nil)...)

	heavy := inserts(store.MaxBatchOps, columnsOf(1, fullBinary))
	heavy = heavy[:store.MaxBatchBytes/heavy[len(heavy)-1].Size(f.p)]
	f.in("h").wantRow("k0", f.in("h").apply(heavy...)[0], heavy[0].Columns)
}

func testPastTheLimits(f fixture) {
	refused := func(what string, err error) {
		f.Helper()
		_, ok := errors.AsType[*store.LimitError](err)
		if !ok {
			f.Errorf("%s: %v, want a LimitError", what, err)
		}
	}
	one := func(columns store.Columns) []store.Op { return []store.Op{insert("fine", nil), insert("a", columns)} }
	for what, ops := range map[string][]store.Op{
		"no operations":         nil,
		"too many operations":   inserts(store.MaxBatchOps+1, nil),
		"a heavy batch":         inserts(50, columnsOf(1, fullBinary)),
		"a row twice":           {insert("a", nil), upsert("a", nil)},
		"no action":             {{Key: "a"}},
		"replace of no version": {replace("a", "", nil)},
		"a heavy row":           one(columnsOf(16, fullBinary)),
		"too many columns":      one(columnsOf(store.MaxColumns+1, store.Bool(true))),
		"long text":             one(columnsOf(1, store.String(strings.Repeat("😀", store.MaxTextLength/2)+"a"))),
		"broken text":           one(columnsOf(1, store.String("\xff"))),
		"long binary":           one(columnsOf(1, store.Binary(make([]byte, store.MaxBinaryBytes+1)))),
		"the zero time":         one(columnsOf(1, store.Time(time.Time{}))),
		"a bad GUID":            one(columnsOf(1, store.GUID("0f8fad5b"))),
		"no value":              one(columnsOf(1, store.Value{})),
		"a dash in a name":      one(store.Columns{"a-b": store.Bool(true)}),
		"a reserved name":       one(store.Columns{"RowKey": store.String("b")}),
	} {
		_, err := f.store.Apply(f.Context(), f.p, ops)
		refused(what, err)
	}

	partitions := []store.Partition{f.in("").p}
	for _, table := range []string{"", "ab", "1abc", "a-b-c", "Tables", "größe", strings.Repeat("a", 64)} {
		partitions = append(partitions, store.Partition{Table: table, Key: "p"})
	}
	for _, key := range []string{"a/b", `a\b`, "a#", "a?", "a\n", "a\x00", "a\u0085", "\xff", strings.Repeat("a", store.MaxKeyLength+1)} {
		partitions = append(partitions, f.in(key).p)
		_, err := f.store.Apply(f.Context(), f.p, []store.Op{insert(key, nil)})
		refused(fmt.Sprintf("Apply of row %.20q", key), err)
		_, err = f.store.Get(f.Context(), f.p, key)
		refused(fmt.Sprintf("Get of row %.20q", key), err)
	}
	for _, p := range partitions {
		_, err := f.store.Apply(f.Context(), p, one(nil))
		refused(fmt.Sprintf("Apply to %.50q", p), err)
		_, err = f.store.Get(f.Context(), p, "a")
		refused(fmt.Sprintf("Get from %.50q", p), err)
		refused(fmt.Sprintf("Range of %.50q", p), rangeError(f.Context(), f.store, p, store.Range{}))
	}
	refused("a bound that is not text", rangeError(f.Context(), f.store, f.p, store.Range{To: "\xff"}))
	f.wantKeys(store.Range{})
}
