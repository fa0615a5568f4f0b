package db

import "github.com/onceward/onceward/store"

// Batches splits writes that need not be atomic together into batches that a store accepts.
func Batches(p store.Partition, ops []store.Op) [][]store.Op {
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
