package backup

import (
	"context"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/roster"
	"github.com/onceward/onceward/store"
)

const (
	// waveBytes is how much is held in memory and written together, as store.Op.Size counts it.
	waveBytes = 16 << 20
	// loadWidth is how many batches are on their way at once. On a SQL store they share transactions.
	loadWidth = 128
	// rowsInFlight keeps the queue for a slow store, or for one large partition, short enough that no write times out in it.
	rowsInFlight = 1000
)

// loader writes rows a wave at a time, and records after each how far it has got.
type loader struct {
	into     *db.DB
	file     string // its checksum
	progress func(rows int)

	wave  map[store.Partition]map[string]store.Op // a file may hold a wake-up twice, and a batch may not
	bytes int
}

// add takes the file's nth row.
func (l *loader) add(ctx context.Context, r record, n int) error {
	if l.wave == nil {
		l.wave = map[store.Partition]map[string]store.Op{}
	}
	if l.wave[r.partition] == nil {
		l.wave[r.partition] = map[string]store.Op{}
	}
	op := r.upsert()
	l.wave[r.partition][op.Key] = op
	l.bytes += op.Size(r.partition)
	if l.bytes < waveBytes {
		return nil
	}
	return l.flush(ctx, n)
}

// flush writes the wave, which ends with the file's nth row.
func (l *loader) flush(ctx context.Context, n int) error {
	writes, writing := errgroup.WithContext(ctx)
	writes.SetLimit(loadWidth)
	room := semaphore.NewWeighted(rowsInFlight)
	for p, ops := range l.wave {
		for _, batch := range batchesOf(p, slices.Collect(maps.Values(ops))) {
			writes.Go(func() error {
				err := room.Acquire(writing, int64(len(batch)))
				if err != nil {
					return err
				}
				defer room.Release(int64(len(batch)))
				return l.into.Writes.Write(writing, p, batch...)
			})
		}
	}
	err := writes.Wait()
	if err != nil {
		return err
	}
	l.wave = nil
	l.bytes = 0
	return l.mark(ctx, n)
}

// mark records that the file's first n rows are written.
func (l *loader) mark(ctx context.Context, n int) error {
	l.progress(n)
	return roster.Import{File: l.file, Rows: n}.Record(ctx, l.into)
}

// batchesOf splits writes that need not be atomic together into batches that a store accepts.
func batchesOf(p store.Partition, ops []store.Op) [][]store.Op {
	var batches [][]store.Op
	first := 0
	size := 0
	for i, op := range ops {
		own := op.Size(p)
		if i > first && (i-first == store.MaxBatchOps || size+own > store.MaxBatchBytes) {
			batches = append(batches, ops[first:i])
			first = i
			size = 0
		}
		size += own
	}
	if first < len(ops) {
		batches = append(batches, ops[first:])
	}
	return batches
}
