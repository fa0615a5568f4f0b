package db

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/store"
)

// dialect is all that the engine does differently from one kind of store to another.
type dialect interface {
	// queue returns the queue for a partition's writes. Writes in one queue may share a request.
	queue(store.Partition) store.Partition
	// applyAll applies batches from one queue, all of them or none.
	applyAll(context.Context, []store.Batch) ([][]store.Version, error)
	commit(context.Context, *Writer, Change) ([]store.Version, error)
	whole() bool
}

func dialectOf(s store.Store) dialect {
	database, ok := s.(store.SQL)
	if ok {
		return transactional{database}
	}
	return partitioned{s}
}

// transactional is a SQL database, in which any writes can share a transaction.
type transactional struct{ store.SQL }

func (transactional) whole() bool                           { return true }
func (transactional) queue(store.Partition) store.Partition { return store.Partition{} }

func (t transactional) applyAll(ctx context.Context, batches []store.Batch) ([][]store.Version, error) {
	return t.ApplyAll(ctx, batches)
}

func (transactional) commit(ctx context.Context, w *Writer, change Change) ([]store.Version, error) {
	return w.submit(ctx, change)
}

// partitioned is a store such as Azure Tables, in which a request writes to one partition.
type partitioned struct{ store.Store }

func (partitioned) whole() bool                             { return false }
func (partitioned) queue(p store.Partition) store.Partition { return p }

func (p partitioned) applyAll(ctx context.Context, batches []store.Batch) ([][]store.Version, error) {
	var partition store.Partition
	var ops []store.Op
	for _, b := range batches {
		partition = b.Partition // The batches of one queue all have the same partition.
		ops = append(ops, b.Ops...)
	}
	versions, err := p.Apply(ctx, partition, ops)
	if err != nil {
		return nil, err
	}
	split := make([][]store.Version, len(batches))
	for i, b := range batches {
		split[i] = versions[:len(b.Ops)]
		versions = versions[len(b.Ops):]
	}
	return split, nil
}

func (p partitioned) commit(ctx context.Context, w *Writer, change Change) ([]store.Version, error) {
	var before errgroup.Group
	for _, b := range change.Wakeups {
		before.Go(func() error { return w.Write(ctx, b.Partition, b.Ops...) })
	}
	err := before.Wait()
	if err != nil {
		return nil, fmt.Errorf("store the events' wake-up: %w", err)
	}
	return p.Apply(ctx, change.Partition, change.Ops)
}
