package rowset_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/rowset"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// BenchmarkSharedBatch times the gathering of 64 commits of one row. Their closures run one
// after another, so this time is added to the round trip of each batch of a busy row.
func BenchmarkSharedBatch(b *testing.B) {
	rows := memory.New()
	receipt := layout.Encode(&layout.Receipt{Run: "token", At: time.Now(), Function: "Add", Fingerprint: "fingerprint"})
	update := func(s *rowset.Set, n int) *rowset.Batch {
		row, err := s.Fetch("row")
		if err != nil {
			panic(err) // The store is in memory.
		}
		row.View()
		put(s, "row", strconv.Itoa(n))
		s.Changed()
		return s.Batch([]store.Op{{Action: store.Insert, Key: layout.ReceiptPrefix + strconv.Itoa(n), Columns: receipt}}, nil)
	}
	for b.Loop() {
		batch := update(rowset.New(b.Context(), account, rows, &rowset.Memory{}), 0)
		for n := 1; n < 64; n++ {
			ride := batch.NewRide()
			go func() { ride.Join(update(ride.Rows(b.Context()), n)) }()
			if !batch.TakeInOrder(ride, nil) {
				b.Fatalf("commit %d was left out", n)
			}
		}
		batch.Send(b.Context(), func(_ context.Context, change db.Change) ([]store.Version, error) {
			return make([]store.Version, len(change.Ops)), nil
		})
	}
}
