package layout

import (
	"github.com/onceward/onceward/store"
)

// Row keys in the partitions of Holds.
const (
	HoldPrefix    = "k|" // + a hold's id
	HeldPrefix    = "m|" // + a hold's id, "|", a number
	functionChars = 16   // how much of a hold's id stands for its function
)

// Holds is where the keys are kept whose messages must wait. It is sharded by function.
var Holds = Lane{"holds", 4}

// HoldID names the hold on one key of a function. The ids of a function sort together.
func HoldID(lineage, key string) string { return Hash(lineage, "holds")[:functionChars] + Hash(key) }

// HoldBounds returns two ids between which lie all those of a hold's function.
func HoldBounds(id string) (lowest, highest string) {
	return id[:functionChars], id[:functionChars] + "g"
}

// HomeOfHold returns the partition that has a hold's rows.
func (t Table) HomeOfHold(id string) store.Partition {
	return t.shard(Holds.Name, Spread(id[:min(len(id), functionChars)], Holds.Shards))
}
