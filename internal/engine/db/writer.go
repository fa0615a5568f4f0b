package db

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/store"
)

// Writer applies batches, and lets those of concurrent callers share a request.
type Writer struct {
	dialect  dialect
	requests pace.Batcher[store.Partition, *write]
}

// write is one caller's atomic change.
type write struct {
	change   Change
	versions []store.Version // They are set once the change's batch is applied.
}

func newWriter(d dialect, background *pace.Background, linger time.Duration) *Writer {
	w := &Writer{dialect: d}
	w.requests = pace.Batcher[store.Partition, *write]{Background: background, Linger: linger, Full: store.MaxBatchOps, Fits: fitsOneBatch, Send: w.send}
	return w
}

// Apply is store.Store's Apply.
func (w *Writer) Apply(ctx context.Context, p store.Partition, ops ...store.Op) ([]store.Version, error) {
	return w.submit(ctx, Change{Batch: store.Batch{Partition: p, Ops: ops}})
}

// Write is Apply for a caller that needs no versions.
func (w *Writer) Write(ctx context.Context, p store.Partition, ops ...store.Op) error {
	_, err := w.Apply(ctx, p, ops...)
	return err
}

func (w *Writer) submit(ctx context.Context, change Change) ([]store.Version, error) {
	one := &write{change: change}
	err := w.requests.Submit(ctx, w.dialect.queue(change.Partition), one)[0]
	if err != nil {
		return nil, err
	}
	return one.versions, nil
}

// fitsOneBatch admits writes while they keep to a batch's limits and touch no key twice.
func fitsOneBatch() func(*write) bool {
	keys := map[layout.RowRef]bool{}
	size := 0
	return func(w *write) bool {
		distinct := true
		batches, _ := w.change.appendTo(nil)
		for _, b := range batches {
			for _, op := range b.Ops {
				row := layout.RowRef{Partition: b.Partition, Key: op.Key}
				row.Partition.Table = strings.ToLower(row.Partition.Table)
				distinct = distinct && !keys[row]
				keys[row] = true
				size += op.Size(b.Partition)
			}
		}
		return distinct && len(keys) <= store.MaxBatchOps && size <= store.MaxBatchBytes
	}
}

// send applies the writes together. If one of them is refused, each goes again
// alone, so that every caller gets its own outcome.
func (w *Writer) send(ctx context.Context, writes []*write) []error {
	err := w.together(ctx, writes)
	errs := slices.Repeat([]error{err}, len(writes))
	if len(writes) > 1 && (IsConflict(err) || IsLimit(err)) {
		var wg sync.WaitGroup
		for i := range writes {
			wg.Go(func() { errs[i] = w.together(ctx, writes[i:i+1]) })
		}
		wg.Wait()
	}
	return errs
}

func (w *Writer) together(ctx context.Context, writes []*write) error {
	var batches []store.Batch
	own := make([]int, len(writes))
	for i, one := range writes {
		batches, own[i] = one.change.appendTo(batches)
	}
	versions, err := w.dialect.applyAll(ctx, batches)
	if err != nil {
		return err
	}
	for i, one := range writes {
		one.versions = versions[own[i]]
	}
	return nil
}
