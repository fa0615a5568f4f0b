package datatest_test

import (
	"context"
	"iter"
	"sync/atomic"

	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// model is a store in memory that counts the requests which Azure Tables would get. It answers
// at once, so fewer writes share a request than over a network, and the count errs on the high side.
type model struct {
	*memory.Store
	requests  atomic.Int64
	usersGets atomic.Int64 // those of them that read one row in a user's table
}

func (m *model) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	m.requests.Add(1)
	if p.Table != settings.DefaultTable {
		m.usersGets.Add(1)
	}
	return m.Store.Get(ctx, p, key)
}

func (m *model) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	m.requests.Add(1)
	return m.Store.Apply(ctx, p, ops)
}

func (m *model) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	return countPages(&m.requests, m.Store.Range(ctx, p, r))
}

func (m *model) ScanTable(ctx context.Context, r store.TableRange) iter.Seq2[store.TableRow, error] {
	return countPages(&m.requests, m.Store.ScanTable(ctx, r))
}

// countPages counts a request for each full page of a query, and for the rest. Azure may also end a page early.
func countPages[T any](requests *atomic.Int64, rows iter.Seq2[T, error]) iter.Seq2[T, error] {
	const pageRows = 1000
	return func(yield func(T, error) bool) {
		requests.Add(1)
		read := 0
		for row, err := range rows {
			if read > 0 && read%pageRows == 0 {
				requests.Add(1)
			}
			read++
			if !yield(row, err) {
				return
			}
		}
	}
}
