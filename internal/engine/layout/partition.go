package layout

import "github.com/onceward/onceward/store"

// ForeignPartition returns where another program would have stored the partition that
// UserPartition named. It reports false for most keys, which have only one spelling.
func ForeignPartition(p store.Partition) (store.Partition, bool) {
	foreign := store.Partition{Table: p.Table, Key: UnescapeKey(p.Key)}
	return foreign, foreign.Key != p.Key && IsForeign(foreign.Key) && storable(foreign.Key)
}
