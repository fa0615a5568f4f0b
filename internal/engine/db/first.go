package db

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/store"
)

// Winner is the row that has a key after an attempt to insert one there.
type Winner struct {
	store.Row

	// Refused is why the insert failed, or nil if it succeeded. The row may be the
	// caller's own even so, since a write can land and lose its reply.
	Refused error
}

// InsertOrRead writes a row together with those that go with it, or else reads the row that has its
// key. The write may also replace a version of the row. If there is no row to be read, it returns the write's error.
func (d *DB) InsertOrRead(ctx context.Context, p store.Partition, head store.Op, with ...store.Op) (Winner, error) {
	ops := append([]store.Op{head}, with...)
	versions, refused := d.Writes.Apply(ctx, p, ops...)
	if refused == nil {
		return Winner{Row: store.Row{Key: head.Key, Columns: head.Columns, Version: VersionOf(head.Key, ops, versions)}}, nil
	}
	row, err := d.Get(ctx, p, head.Key)
	switch {
	case err == nil:
		return Winner{Row: row, Refused: refused}, nil
	case IsConflict(refused) && !errors.Is(err, store.ErrNotFound):
		return Winner{}, err // A conflict would tell the caller that the row has gone, which is not known.
	}
	// The read's error is left out, so that nobody takes a failed write for store.ErrNotFound.
	return Winner{}, refused
}

// First returns the first value that any instance offered under a name. The row is
// a receipt, so it expires if its partition's receipts do.
func (d *DB) First(ctx context.Context, p store.Partition, name, offer string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, pace.RequestTimeout)
	defer cancel()
	receipt := layout.Receipt{At: time.Now(), Result: []byte(offer)}
	winner, err := d.InsertOrRead(ctx, p, store.Op{Action: store.Insert, Key: layout.ReceiptPrefix + name, Columns: layout.Encode(&receipt)})
	if err == nil {
		receipt, err = layout.Decode[layout.Receipt](winner.Row)
	}
	if err != nil {
		return "", fmt.Errorf("settle the work's identity: %w", err)
	}
	return string(receipt.Result), nil
}

// Pinned is First for a value that holds for good, which a process therefore asks for only once.
func (d *DB) Pinned(ctx context.Context, name, offer string) (string, error) {
	pinned, known := d.pins.Load(name)
	if known {
		return pinned.(string), nil
	}
	value, err := d.First(ctx, d.Table.Control(), name, offer)
	if err == nil {
		d.pins.Store(name, value)
	}
	return value, err
}
