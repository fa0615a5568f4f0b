package db

import (
	"slices"

	"github.com/onceward/onceward/store"
)

// Change is a batch, with the wake-ups that must be stored no later than it is.
type Change struct {
	store.Batch
	Wakeups []store.Batch
}

// appendTo adds the change to the batches of a request. It also returns where its own
// batch is among them, which is where the reply has its versions.
func (c Change) appendTo(request []store.Batch) (batches []store.Batch, own int) {
	own = len(request)
	request = append(request, c.Batch)
	return append(request, c.Wakeups...), own
}

// PutOver returns the write that stores a row only if it is still as it was read.
// The empty version stands for there having been none.
func PutOver(read store.Version, key string, columns store.Columns) store.Op {
	if read == "" {
		return store.Op{Action: store.Insert, Key: key, Columns: columns}
	}
	return store.Op{Action: store.Replace, Key: key, Version: read, Columns: columns}
}

// VersionOf returns the version that a batch gave to a row, or none if it did not write that row.
// It takes the batch's operations and the store's reply, which has a version for each.
func VersionOf(key string, ops []store.Op, versions []store.Version) store.Version {
	i := slices.IndexFunc(ops, func(op store.Op) bool { return op.Key == key })
	if i < 0 {
		return ""
	}
	return versions[i]
}
