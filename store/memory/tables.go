package memory

import (
	"context"
	"slices"
)

// Tables returns the names of the tables that hold a row, in lower case, for the operator's tools.
func (s *Store) Tables(ctx context.Context) ([]string, error) {
	var names []string
	for _, p := range s.Partitions() {
		names = append(names, fold(p).Table)
	}
	return slices.Compact(names), ctx.Err()
}
