package storetest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/onceward/onceward/store"
)

func testMissingTable(f fixture) {
	f.wantNoRow("a")
	f.wantKeys(store.Range{})
	f.wantConflict("a", remove("a", ""))

	f.p = newPartition()
	f.apply(insert("a", nil), insert("b", nil))
	f.wantKeys(store.Range{}, "a", "b")
}

func testConditions(f fixture) {
	// A backend may send a batch of one in another way than a larger one.
	for i, others := range [][]store.Op{nil, {upsert("other", nil)}} {
		f := f.in(fmt.Sprint("p", i))
		with := func(op store.Op) []store.Op { return append(slices.Clone(others), op) }
		apply := func(op store.Op) store.Version { return f.apply(with(op)...)[len(others)] }

		stale := apply(insert("a", number(1)))
		f.wantConflict("a", with(insert("a", number(2)))...)
		f.wantRow("a", stale, number(1))

		current := apply(replace("a", stale, number(3)))
		f.wantConflict("a", with(replace("a", stale, number(4)))...)
		f.wantConflict("a", with(remove("a", stale))...)
		f.wantRow("a", current, number(3))

		apply(remove("a", current))
		f.wantConflict("a", with(replace("a", current, number(5)))...)
		f.wantConflict("a", with(remove("a", current))...)
		f.wantConflict("a", with(remove("a", ""))...)
		f.wantNoRow("a")

		f.wantRow("a", apply(upsert("a", number(6))), number(6))
		f.wantRow("a", apply(store.Op{Action: store.Upsert, Key: "a", Version: stale, Columns: number(7)}), number(7))
		apply(remove("a", ""))
		f.wantNoRow("a")
	}
}

func testVersions(f fixture) {
	seen := map[store.Version]bool{}
	fresh := func(op store.Op) store.Version {
		version := f.apply(op)[0]
		if seen[version] {
			f.Fatalf("version %q was given twice", version)
		}
		seen[version] = true
		return version
	}
	for range 10 {
		fresh(replace("a", fresh(insert("a", nil)), nil))
		f.apply(remove("a", fresh(upsert("a", nil))))
	}
}

func testAtomicity(f fixture) {
	v := f.apply(insert("a", number(1)), insert("b", number(2)), insert("c", number(3)), insert("y", nil), insert("z", nil))
	before := f.rows(store.Range{})
	good := []store.Op{replace("a", v[0], number(9)), remove("b", v[1]), upsert("c", number(9)), insert("d", nil), upsert("e", nil)}
	for at := range len(good) + 1 {
		f.wantConflict("z", slices.Insert(slices.Clone(good), at, insert("z", nil))...)
		after := f.rows(store.Range{})
		if !slices.EqualFunc(before, after, sameRow) {
			f.Fatalf("a batch that failed at operation %d left %v, want %v", at, after, before)
		}
	}
	f.wantConflict("z", insert("z", nil), insert("y", nil))
	f.wantConflict("y", insert("y", nil), insert("z", nil))

	v = f.apply(good...)
	f.wantKeys(store.Range{}, "a", "c", "d", "e", "y", "z")
	f.wantRow("a", v[0], number(9))
	f.wantRow("c", v[2], number(9))
}

func testColumnsAreReplacedAndCopied(f fixture) {
	columns := store.Columns{"Old": store.Bool(true)}
	v := f.apply(insert("a", columns), insert("b", columns))
	clear(columns)
	f.wantRow("a", v[0], store.Columns{"Old": store.Bool(true)})

	v = f.apply(replace("a", v[0], number(1)), upsert("b", nil))
	f.wantRow("a", v[0], number(1))
	f.wantRow("b", v[1], nil)
}

func testNames(f fixture) {
	v := f.apply(insert("a", number(1)), insert("A", number(2)))
	f.in("P").wantKeys(store.Range{})
	f.in("p0").apply(insert("a", nil))

	f.p.Table = strings.ToUpper(f.p.Table)
	f.wantRow("a", v[0], number(1))
	f.wantConflict("a", insert("b", nil), insert("a", nil))
	f.wantKeys(store.Range{}, "A", "a")

	f.p.Table += "2"
	f.wantNoRow("a")
}

func testCancelled(f fixture) {
	f.apply(insert("a", nil))
	ctx, cancel := context.WithCancel(f.Context())
	cancel()
	_, applyErr := f.store.Apply(ctx, f.p, []store.Op{insert("b", nil)})
	_, getErr := f.store.Get(ctx, f.p, "a")
	for _, err := range []error{applyErr, getErr, rangeError(ctx, f.store, f.p, store.Range{})} {
		if !errors.Is(err, context.Canceled) {
			f.Errorf("with a cancelled context: %v", err)
		}
	}
	f.wantKeys(store.Range{}, "a")
}

func rangeError(ctx context.Context, s store.Reader, p store.Partition, r store.Range) (last error) {
	for _, err := range s.Range(ctx, p, r) {
		last = err
	}
	return last
}

// together runs each on n goroutines, and waits for them.
func together(n int, each func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { each(i) })
	}
	wg.Wait()
}

func testOneWinner(f fixture) {
	const racers, rounds = 12, 6
	claim := insert("claim", nil) // the first round also races to create the table
	for round := range rounds {
		witness := func(i int) string { return fmt.Sprintf("w%d-%d", round, i) }
		errs := make([]error, racers)
		together(racers, func(i int) {
			mine := claim
			mine.Columns = number(i)
			_, errs[i] = f.store.Apply(f.Context(), f.p, []store.Op{insert(witness(i), nil), mine})
		})
		winner := slices.Index(errs, nil)
		for i, err := range errs {
			if i != winner && conflictKey(err) != "claim" || winner < 0 {
				f.Fatalf("round %d: %v, want one winner and conflicts on the claim", round, errs)
			}
		}
		f.wantKeys(store.Range{From: fmt.Sprint("w", round)}, witness(winner))
		row := f.rows(store.Range{Limit: 1})[0]
		f.wantRow("claim", row.Version, number(winner))
		claim = replace("claim", row.Version, nil)
	}
}

// testOpposedBatches writes the same rows in opposite orders, which must not deadlock.
func testOpposedBatches(f fixture) {
	together(6, func(i int) {
		var ops []store.Op
		for key := range 10 {
			ops = append(ops, upsert(fmt.Sprint("k", key), number(i)))
		}
		if i%2 == 1 {
			slices.Reverse(ops)
		}
		for range 8 {
			_, err := f.store.Apply(f.Context(), f.p, ops)
			if err != nil {
				f.Error(err)
			}
		}
	})
	rows := f.rows(store.Range{})
	if len(rows) != 10 || slices.ContainsFunc(rows, func(row store.Row) bool { return row.Columns["N"] != rows[0].Columns["N"] }) {
		f.Errorf("the rows are not all from one batch: %v", rows)
	}
}
