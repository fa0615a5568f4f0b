package layout

import (
	"fmt"
	"time"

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

// Hold says that a key has stored messages which its later ones must not overtake.
type Hold struct {
	Function string    `json:"function"`
	Key      string    `json:"key"`
	Since    time.Time `json:"since"`
	Next     int64     `json:"next"` // the number of the next message to be held
}

// HeldMessage is one stored message's place in a hold.
type HeldMessage struct {
	TaskID     string    `json:"job"`
	Invocation string    `json:"invocation"` // the one that took the place
	Number     int64     `json:"number"`
	At         time.Time `json:"at"`
}

// HeldKey returns the row key of a place in a hold.
func HeldKey(id string, number int64) string {
	return fmt.Sprintf("%s%s|%016x", HeldPrefix, id, number)
}
