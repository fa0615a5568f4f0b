package sqlstore

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/onceward/onceward/store"
)

// Snapshot calls visit with every row of every table, for an export. It is one
// statement, so the rows are as they were at one moment, and no writer waits for it.
func Snapshot(ctx context.Context, pool *sql.DB, visit func(store.Partition, store.Row) error) error {
	rows, err := pool.QueryContext(ctx, `SELECT table_name, partition_key, row_key, version, columns FROM onceward_rows ORDER BY id`)
	if err != nil {
		return fmt.Errorf("reading every row: %w", err)
	}
	defer rows.Close()
	for rows.Next() {
		var p store.Partition
		row, err := scanRow(rows, &p.Table, &p.Key)
		if err == nil {
			err = visit(p, row)
		}
		if err != nil {
			return err
		}
	}
	return rows.Err()
}
