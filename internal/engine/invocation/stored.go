package invocation

import (
	"strconv"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
)

// This file is part of the stored format, which docs/reference/storage.md describes.

// trailStep names a partition in which a commit was made, or was about to be.
type trailStep struct {
	At        time.Time `json:"at"`
	Partition string    `json:"partition"`
	Job       string    `json:"job,omitempty"`   // It keeps the row while this job lives.
	Event     string    `json:"event,omitempty"` // Under a business key, it is a hash of the event that came here.
}

// trailRow locates step n of the trail of the commit that has the receipt key.
func trailRow(table layout.Table, receiptKey string, n int) layout.RowRef {
	id := layout.Hash(receiptKey, strconv.Itoa(n))
	return layout.RowRef{Partition: table.ShardFor(layout.OwnTasks, id), Key: layout.TrailPrefix + id}
}

// emits holds the receipts and outbox entries of work that has no partition of the user's.
// It is sharded like a lane, but holds no wake-ups.
var emits = layout.Lane{Name: "emit", Shards: 16}
