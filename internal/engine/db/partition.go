package db

import (
	"context"
	"fmt"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// LocatePartition returns where the partition that layout.UserPartition named is stored:
// under a foreign key if only that has rows. Most keys have no other, and cost no read.
func (d *DB) LocatePartition(ctx context.Context, p store.Partition) (store.Partition, error) {
	foreign, possible := foreignPartition(p)
	if !possible {
		return p, nil
	}
	choice, _, err := d.findSpelling(ctx, p, foreign)
	return choice.of(p, foreign), err
}

// SettlePartition is LocatePartition for a writer. It makes the answer permanent.
func (d *DB) SettlePartition(ctx context.Context, p store.Partition) (store.Partition, error) {
	foreign, possible := foreignPartition(p)
	if !possible || !d.SharesTables() {
		return p, nil
	}
	choice, settled, err := d.findSpelling(ctx, p, foreign)
	if settled || err != nil {
		return choice.of(p, foreign), err
	}
	winner, err := d.InsertOrRead(ctx, p, store.Op{Action: store.Insert, Key: layout.SpellingKey, Columns: layout.Encode(&choice)})
	if err != nil {
		return p, err
	}
	choice, err = layout.Decode[spelling](winner.Row)
	return choice.of(p, foreign), err
}

func (s spelling) of(escaped, foreign store.Partition) store.Partition {
	if s.Foreign {
		return foreign
	}
	return escaped
}

// findSpelling returns the spelling that is settled, or else the one that the rows suggest.
func (d *DB) findSpelling(ctx context.Context, escaped, foreign store.Partition) (choice spelling, settled bool, err error) {
	first, err := d.firstRow(ctx, escaped, layout.SpellingKey)
	switch {
	case err != nil:
	case first.Key == layout.SpellingKey:
		choice, err = layout.Decode[spelling](first)
		settled = true
	case first.Version == "":
		first, err = d.firstRow(ctx, foreign, "")
		choice.Foreign = first.Version != ""
	}
	if err != nil {
		return spelling{}, false, fmt.Errorf("find partition %s: %w", foreign, err)
	}
	return choice, settled, nil
}

// firstRow returns a row without a version if there is none.
func (d *DB) firstRow(ctx context.Context, p store.Partition, from string) (store.Row, error) {
	for row, err := range d.Range(ctx, p, store.Range{From: from, Limit: 1}) {
		return row, err
	}
	return store.Row{}, nil
}

// foreignPartition returns where another program would have stored the partition that
// layout.UserPartition named. It reports false for most keys, which have only one spelling.
func foreignPartition(p store.Partition) (store.Partition, bool) {
	foreign := store.Partition{Table: p.Table, Key: layout.UnescapeKey(p.Key)}
	return foreign, foreign.Key != p.Key && layout.IsForeign(foreign.Key) && store.ValidateKey(foreign.Key) == nil
}
