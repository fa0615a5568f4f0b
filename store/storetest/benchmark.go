package storetest

import (
	"crypto/rand"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/store"
)

// Benchmark measures the requests that Onceward makes most.
func Benchmark(b *testing.B, s store.Store) {
	table := newPartition().Table
	columns := store.Columns{"Owner": store.String(rand.Text()), "Count": store.Int64(1), "Body": store.String(strings.Repeat("x", 200))}
	apply := func(b *testing.B, p store.Partition, ops []store.Op) {
		_, err := s.Apply(b.Context(), p, ops)
		if err != nil {
			b.Error(err)
		}
	}
	fresh := func() store.Partition { return store.Partition{Table: table, Key: rand.Text()} }
	three := inserts(3, columns)
	hundred := inserts(store.MaxBatchOps, columns)
	deletes := slices.Clone(hundred)
	for i := range deletes {
		deletes[i].Action = store.Delete
	}
	filled := fresh()
	apply(b, filled, hundred)

	b.Run("Get", func(b *testing.B) {
		for b.Loop() {
			_, err := s.Get(b.Context(), filled, "k1")
			if err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("Range100", func(b *testing.B) {
		for b.Loop() {
			err := rangeError(b.Context(), s, filled, store.Range{})
			if err != nil {
				b.Fatal(err)
			}
		}
	})
	b.Run("Insert3", func(b *testing.B) {
		for b.Loop() {
			apply(b, fresh(), three)
		}
	})
	b.Run("Insert3Concurrent", func(b *testing.B) {
		b.SetParallelism(16)
		b.RunParallel(func(pb *testing.PB) {
			for pb.Next() {
				apply(b, fresh(), three)
			}
		})
	})
	b.Run("Insert100Delete100", func(b *testing.B) {
		for b.Loop() {
			p := fresh()
			apply(b, p, hundred)
			apply(b, p, deletes)
		}
	})
}
