package storetest

import (
	"fmt"
	"slices"

	"github.com/onceward/onceward/store"
)

func testScanTable(f fixture) {
	scanner, ok := f.store.(store.Scanner)
	if !ok {
		f.Log("the store does not implement store.Scanner, which is optional")
		return
	}
	scan := func(r store.TableRange) (places []string, last store.TableRow) {
		f.Helper()
		for row, err := range scanner.ScanTable(f.Context(), r) {
			if err != nil || row.Version == "" || len(row.Columns) != 1 {
				f.Fatalf("ScanTable(%+v) gave %+v, %v", r, row, err)
			}
			places = append(places, row.Partition+"/"+row.Key)
			last = row
		}
		return places, last
	}
	r := store.TableRange{Table: f.p.Table, Keys: []store.Range{{To: "b"}, {From: "k", To: "l"}, {From: "😀"}}}
	found, _ := scan(r)
	if found != nil {
		f.Fatalf("a missing table holds %q", found)
	}
	fixture{f.T, f.store, newPartition()}.apply(insert("a", number(1)))
	var want []string
	for _, partition := range []string{"o'neil", "p", "p ", "P", "é", "\uff21", "😀"} {
		keys := []string{"", "a'b", "😀", "\uff21"}
		for i := range 90 { // all together, more than a page of the SQL stores
			keys = append(keys, fmt.Sprint("k", i))
		}
		ops := []store.Op{insert("b", number(1)), insert("l", number(1))}
		for _, key := range keys {
			ops = append(ops, insert(key, number(1)))
			want = append(want, partition+"/"+key)
		}
		f.in(partition).apply(ops...)
	}
	whole, _ := scan(r)
	slices.Sort(want)
	if !slices.Equal(slices.Sorted(slices.Values(whole)), want) {
		f.Fatalf("the scan gave %q, want %q in some order", whole, want)
	}
	var paged []string
	for r.Limit = 93; len(paged) <= len(whole); {
		page, last := scan(r)
		paged = append(paged, page...)
		if len(page) != r.Limit {
			break
		}
		f.in(last.Partition).apply(remove(last.Key, ""))
		r.FromPartition = last.Partition
		r.FromKey = last.Key + " "
	}
	if !slices.Equal(paged, whole) {
		f.Errorf("in pages the scan gave %q, want %q", paged, whole)
	}
}
