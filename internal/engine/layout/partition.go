package layout

import (
	"context"
	"errors"
	"fmt"

	"github.com/onceward/onceward/store"
)

// spelling records, in the escaped partition, under which key a partition that
// could have a foreign one is stored. Receipts protect only their own partition,
// so every commit must choose alike, whatever another program writes meanwhile.
type spelling struct {
	Foreign bool `json:"foreign"`
}

// LocatePartition returns where the partition that UserPartition named is stored:
// under a foreign key if only that has rows. Most keys have no other, and cost no read.
func LocatePartition(ctx context.Context, s store.Reader, p store.Partition) (store.Partition, error) {
	located, _, err := locatePartition(ctx, s, p)
	return located, err
}

// SettlePartition is LocatePartition for a writer. It makes the answer permanent.
func SettlePartition(ctx context.Context, s store.Store, p store.Partition) (store.Partition, error) {
	located, settled, err := locatePartition(ctx, s, p)
	if settled || err != nil {
		return located, err
	}
	_, err = s.Apply(ctx, p, []store.Op{{Action: store.Insert, Key: spellingKey, Columns: Encode(&spelling{Foreign: located != p})}})
	_, lost := errors.AsType[*store.ConflictError](err)
	if lost {
		return LocatePartition(ctx, s, p)
	}
	return located, err
}

func locatePartition(ctx context.Context, s store.Reader, p store.Partition) (located store.Partition, settled bool, err error) {
	foreign := store.Partition{Table: p.Table, Key: UnescapeKey(p.Key)}
	if foreign.Key == p.Key || !IsForeign(foreign.Key) || !storable(foreign.Key) {
		return p, true, nil
	}
	first, err := firstRow(ctx, s, p, spellingKey)
	var choice spelling
	switch {
	case err != nil:
	case first.Key == spellingKey:
		choice, err = Decode[spelling](first)
		settled = true
	case first.Version == "":
		first, err = firstRow(ctx, s, foreign, "")
		choice.Foreign = first.Version != ""
	}
	if err != nil {
		return p, false, fmt.Errorf("find partition %s: %w", foreign, err)
	}
	if choice.Foreign {
		return foreign, settled, nil
	}
	return p, settled, nil
}

// firstRow returns a row without a version if there is none.
func firstRow(ctx context.Context, s store.Reader, p store.Partition, from string) (store.Row, error) {
	for row, err := range s.Range(ctx, p, store.Range{From: from, Limit: 1}) {
		return row, err
	}
	return store.Row{}, nil
}
