package sqlstore

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"strings"

	"github.com/onceward/onceward/store"
)

// ScanTable implements store.Scanner. It walks the one index that there is, so
// partitions come in the order of their hashes. A second index would slow every commit.
func (s *Store) ScanTable(ctx context.Context, r store.TableRange) iter.Seq2[store.TableRow, error] {
	return func(yield func(store.TableRow, error) bool) {
		err := r.Validate()
		if err != nil {
			yield(store.TableRow{}, err)
			return
		}
		page := r
		for read := 0; r.Limit <= 0 || read < r.Limit; read += page.Limit {
			page.Limit = pageRows
			if r.Limit > 0 {
				page.Limit = min(pageRows, r.Limit-read)
			}
			rows, err := s.scanPage(ctx, page)
			if err != nil {
				yield(store.TableRow{}, fmt.Errorf("reading %s: %w", r.Table, err))
			}
			for _, row := range rows {
				page.FromPartition, page.FromKey = row.Partition, row.Key+" "
				if !yield(row, nil) {
					return
				}
			}
			if len(rows) < page.Limit {
				return
			}
		}
	}
}

func (s *Store) scanPage(ctx context.Context, r store.TableRange) (found []store.TableRow, err error) {
	err = s.ready(ctx)
	if err != nil {
		return nil, err
	}
	var start [prefixBytes]byte
	if r.FromPartition != "" {
		start = prefix(store.Partition{Table: r.Table, Key: r.FromPartition})
	}
	args := []any{rowID(start, r.FromKey), strings.ToLower(r.Table), r.Limit}
	anyKey := make([]string, len(r.Keys))
	for i, keys := range r.Keys {
		// The key is taken from the id, whose order does not depend on the database's collation.
		anyKey[i] = fmt.Sprintf("substr(id, %[1]d) >= $%d AND substr(id, %[1]d) < $%[3]d", prefixBytes+1, len(args)+1, len(args)+2)
		args = append(args, rowID(start, keys.From)[prefixBytes:], rowID(start, cmp.Or(keys.To, "\xff"))[prefixBytes:])
	}
	// The CASE hides the filter from PostgreSQL's planner, which would guess that few
	// rows pass it, and then read and sort the whole table for every page. The subquery hides
	// where the page starts, since after an import the statistics may say that few rows follow.
	rows, err := s.db.Pool.QueryContext(ctx, `SELECT partition_key, row_key, version, columns FROM onceward_rows
		WHERE id >= (SELECT id FROM onceward_rows WHERE id >= $1 ORDER BY id LIMIT 1)
		AND CASE WHEN table_name = $2 AND (`+strings.Join(anyKey, " OR ")+`) THEN true ELSE false END ORDER BY id LIMIT $3`, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var partition string
		row, err := scanRow(rows, &partition)
		if err != nil {
			return nil, err
		}
		found = append(found, store.TableRow{Partition: partition, Row: row})
	}
	err = rows.Err()
	if err != nil {
		return nil, err
	}
	return found, nil
}
