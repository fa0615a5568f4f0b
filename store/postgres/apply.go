package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/onceward/onceward/internal/storage/sqlstore"
	"github.com/onceward/onceward/store"
)

// Each of these returns the place of the first write whose condition failed, counting from one, or else zero.
const (
	applyAlone         = `SELECT onceward_apply($1, $2, $3, $4, $5, $6, $7, $8)`
	applyInTransaction = `SELECT onceward_apply_in_transaction($1, $2, $3, $4, $5, $6, $7, $8)`
	// applyAndNote also keeps its result for stopAfterConflict, until the transaction ends.
	applyAndNote = `SELECT set_config('onceward.conflict', onceward_apply_in_transaction($1, $2, $3, $4, $5, $6, $7, $8)::text, true)::integer`
)

// stopAfterConflict fails the transaction unless applyAndNote has stored its rows. A COMMIT
// that was sent behind them would otherwise keep the user's statements without their receipt.
const stopAfterConflict = `DO $$ BEGIN IF current_setting('onceward.conflict') <> '0' THEN
	RAISE 'Onceward rolled back a commit that was a duplicate, or whose rows had changed';
END IF; END $$`

func apply(ctx context.Context, q store.Querier, query string, writes []sqlstore.Write) error {
	var failed int
	err := q.QueryRowContext(ctx, query, arguments(writes)...).Scan(&failed)
	return outcome(writes, failed, err)
}

// applyAndCommit stores the writes in tx and commits it, in one round trip.
func applyAndCommit(ctx context.Context, tx *sql.Tx, writes []sqlstore.Write) error {
	var failed int
	p := &pipeline{commits: true}
	p.statements.Queue(applyAndNote, arguments(writes)...).QueryRow(func(row pgx.Row) error { return row.Scan(&failed) })
	p.statements.Queue(stopAfterConflict)
	p.statements.Queue(`COMMIT`)
	err := p.sendIn(ctx, tx)
	return outcome(writes, failed, err)
}

// arguments returns the writes as the schema's functions take them, with an array for each field.
func arguments(writes []sqlstore.Write) []any {
	var (
		n          = len(writes)
		actions    = make([]int16, n)
		ids        = make([][]byte, n)
		tables     = make([]string, n)
		partitions = make([]string, n)
		keys       = make([]string, n)
		expected   = make([]string, n)
		columns    = make([]string, n)
		version    string
	)
	for i, w := range writes {
		actions[i] = int16(w.Action)
		ids[i] = w.ID
		expected[i] = w.Expected
		if w.Action != store.Delete {
			tables[i] = w.Table
			partitions[i] = w.Part
			keys[i] = w.Key
			columns[i] = w.Columns
			version = w.Version
		}
	}
	return []any{actions, ids, tables, partitions, keys, expected, columns, version}
}

// outcome returns the error for what one of the schema's functions answered.
func outcome(writes []sqlstore.Write, failed int, err error) error {
	if failed > 0 {
		return &store.ConflictError{Key: writes[failed-1].Key}
	}
	cause, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || cause.Code != serializationFailure {
		return err
	}
	place, _ := strconv.Atoi(cause.Detail) // schema2.sql puts it there if one row is to blame.
	if place > 0 && place <= len(writes) {
		return fmt.Errorf("%w: %w", &store.ConflictError{Key: writes[place-1].Key}, err)
	}
	return err
}
