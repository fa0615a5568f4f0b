package hold

import (
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// This file is part of the stored format.

// shards is where the holds are kept. A function's are all in one partition.
var shards = layout.Lane{Name: "holds", Shards: 4}

const (
	// headPrefix is followed by a hold's id.
	headPrefix = "k|"
	// placePrefix is followed by a hold's id, "|" and a number.
	placePrefix = "m|"

	// functionChars is how much of a hold's id stands for its function.
	functionChars = 16
)

// ID names the hold on one key of the function that has the lineage. The ids of a function sort together.
func ID(lineage, key string) string {
	return layout.Hash(lineage, "holds")[:functionChars] + layout.Hash(key)
}

// bounds returns two ids between which lie all those of a hold's function.
func bounds(id string) (lowest, highest string) {
	return id[:functionChars], id[:functionChars] + "g"
}

// home returns the partition that has a hold's rows.
func (h Holds) home(id string) store.Partition {
	return h.db.Table.ShardFor(shards, id[:min(len(id), functionChars)])
}

// head is a hold's own row. It says that a key has stored messages which its later ones must not overtake.
type head struct {
	Function string    `json:"function"`
	Key      string    `json:"key"`
	Since    time.Time `json:"since"`
	Next     int64     `json:"next"` // It is the number of the next message to be held.
}

// place is one stored message's place in a hold.
type place struct {
	TaskID     string    `json:"job"`
	Invocation string    `json:"invocation"` // It is the one that took the place.
	Number     int64     `json:"number"`
	At         time.Time `json:"at"`
}

// placeKey returns the row key of a place in a hold.
func placeKey(id string, number int64) string {
	return fmt.Sprintf("%s%s|%016x", placePrefix, id, number)
}
