package layout

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"

	"github.com/onceward/onceward/store"
)

// TableRange selects a user's rows in all of a table's partitions.
type TableRange struct {
	Prefix string
	// After is the cursor of the row after which the range starts.
	After string
	Limit int
}

// Found is a row of a table, under the user's keys.
type Found struct {
	Partition, Key string
	// Cursor holds the stored keys, which unlike the user's have one spelling.
	Cursor string

	In     store.Partition // In and Stored have the keys as they are stored.
	Stored store.Row
}

// ScanTable calls visit with each row that r selects, until it returns false.
func ScanTable(ctx context.Context, s store.Store, table string, r TableRange, visit func(Found) bool) error {
	scanner, ok := s.(store.Scanner)
	if !ok {
		return errors.New("the app's store does not implement store.Scanner")
	}
	selected := selection{Range: Range{Prefix: r.Prefix}}
	page := store.TableRange{Table: table, Keys: selected.spans(), Limit: max(r.Limit, 0)}
	if r.After != "" {
		cursor, err := base64.RawURLEncoding.DecodeString(r.After)
		partition, key, ok := strings.Cut(string(cursor), "/")
		if err != nil || !ok {
			return fmt.Errorf("%.100q is not the cursor of a row", r.After)
		}
		page.FromPartition = partition
		page.FromKey = KeyAfter(key)
	}
	var twins window
	for left := r.Limit; ; page.Limit = left {
		read := 0
		for row, err := range scanner.ScanTable(ctx, page) {
			if err != nil {
				return err
			}
			if read == 0 || row.Partition != page.FromPartition {
				twins = window{rows: UserRowsIn(ctx, s, store.Partition{Table: table, Key: row.Partition})}
			}
			read++
			page.FromPartition = row.Partition
			page.FromKey = KeyAfter(row.Key)
			if !selected.holds(row.Key) {
				continue
			}
			key, err := twins.name(row.Key)
			cursor := base64.RawURLEncoding.EncodeToString([]byte(row.Partition + "/" + row.Key))
			left--
			found := Found{
				Partition: UnescapeKey(row.Partition), Key: key, Cursor: cursor,
				In: store.Partition{Table: table, Key: row.Partition}, Stored: row.Row,
			}
			if err != nil || !visit(found) || left == 0 {
				return err
			}
		}
		// A full page that left rows wanted held some that only the prefix's other spelling selects.
		if page.Limit == 0 || read < page.Limit {
			return nil
		}
	}
}
