package layout

import (
	"time"

	"github.com/onceward/onceward/store"
)

// ReadNote says that a workflow's journal holds what it read in another partition. A read leaves
// no receipt there, so an erasure of that partition has nothing else to find the copy by.
type ReadNote struct {
	At time.Time `json:"at"`
	// Job locates the workflow, which keeps the row while it lives.
	Job string `json:"job"`
	// Read is the key of the entry in its journal.
	Read string `json:"read"`
}

// ReadNotePrefix starts the key of each note of a read in a partition. With an empty
// key, the partition stands for reads across its whole table.
func ReadNotePrefix(p store.Partition) string { return readPrefix + PartitionDigest(p) + ":" }
