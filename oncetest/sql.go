package oncetest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/sqlite"
)

// database holds the app's own tables, while Onceward's rows stay in memory. A commit
// changes both within one step, so it is still atomic.
type database struct {
	store *sqlite.Store // begins the app's transactions
	pool  *sql.DB       // runs all else
	open  atomic.Pointer[transaction]
	rows  []tableRow // as last committed; guarded by World.mu
}

// tableRow is a row of one of the app's tables, in the form of a stored one.
type tableRow struct {
	table store.Partition // with no key
	store.Row
}

// SQL runs statements in SQLite's dialect, to create the app's own tables or seed them.
//
// The first call restarts the app with an empty database, so that Tx.SQL and
// onceward.DB work. [Explore] compares the rows of all its tables.
func (w *World) SQL(statements string, args ...any) {
	w.t.Helper()
	w.act(func() {
		w.t.Helper()
		if w.db == nil {
			w.process.kill()
			w.openDatabase()
		}
		_, err := w.db.pool.ExecContext(context.Background(), statements, args...)
		w.must(err)
		w.must(w.noteTables(context.Background()))
	})
}

// Select returns the results of a query for one column of the tables that [World.SQL] made.
func Select[T any](w *World, query string, args ...any) (values []T) {
	w.t.Helper()
	if w.db == nil {
		w.t.Fatal("oncetest: there is no database to select from: call World.SQL first")
	}
	rows, err := w.db.pool.QueryContext(context.Background(), query, args...)
	w.must(err)
	defer rows.Close()
	for rows.Next() {
		var value T
		w.must(rows.Scan(&value))
		values = append(values, value)
	}
	w.must(rows.Err())
	return values
}

func (w *World) openDatabase() {
	w.t.Helper()
	path := filepath.Join(w.t.TempDir(), "app.db")
	embedded, err := sqlite.Open(path)
	w.must(err)
	// The pool does not wait for the disk. Nor does it wait for a lock, because the holder could not run meanwhile.
	settings := url.Values{"_pragma": {"busy_timeout(0)", "synchronous(OFF)", "foreign_keys(ON)"}}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: settings.Encode()}
	pool, err := sql.Open("sqlite", uri.String())
	w.must(err)
	w.db = &database{store: embedded, pool: pool}
	_, err = pool.ExecContext(context.Background(), `PRAGMA journal_mode = WAL`)
	w.must(err)
}

func (d *database) close() error {
	d.abort()
	return errors.Join(d.store.Close(), d.pool.Close())
}

// abort rolls back the open transaction, if there is one.
func (d *database) abort() {
	tx := d.open.Load()
	if tx != nil {
		_ = tx.Rollback() // a connection that fails to is discarded, with the same effect
	}
}

// noteTables reads the tables again, and tells the ledger what ctx's write has changed.
func (w *World) noteTables(ctx context.Context) error {
	rows, err := w.db.readTables(context.WithoutCancel(ctx))
	if err != nil {
		return fmt.Errorf("oncetest: reading the app's tables: %w", err)
	}
	inTail := w.promiseAt(ctx).mayLose
	w.mu.Lock()
	defer w.mu.Unlock()
	gone := map[string]tableRow{}
	for _, r := range w.db.rows {
		gone[rowLabel(r.table, r.Key)] = r
	}
	for _, r := range rows {
		op := store.Op{Action: store.Insert, Key: r.Key, Columns: r.Columns}
		label := rowLabel(r.table, r.Key)
		before, existed := gone[label]
		if existed {
			op.Action = store.Replace
		}
		w.ledger.noteRow(r.table, before.Row, op, inTail)
		delete(gone, label)
	}
	for _, r := range gone {
		w.ledger.noteRow(r.table, r.Row, store.Op{Action: store.Delete, Key: r.Key}, inTail)
	}
	w.db.rows = rows
	return nil
}

// selectTables gives each table's name and a query for its rows: the key, then
// each column as text. SQLite reads the real clock, which Explore cannot shift to
// learn what varies, so a time within an hour of it is masked.
const selectTables = `
	WITH columns AS (
		SELECT t.name AS owner, c.name, c.cid, c.pk, format(
			'iif(abs(unixepoch("%w", ''auto'') - unixepoch()) < 3600, ''(now)'', CAST("%w" AS text))', c.name, c.name) AS value
		FROM pragma_table_list t, pragma_table_info(t.name) c
		WHERE t.schema = 'main' AND t.type IN ('table', 'virtual')
			AND t.name NOT GLOB 'sqlite_*' AND t.name NOT IN ('onceward_rows', 'onceward_schema'))
	SELECT owner, format('SELECT concat_ws('','', %s), %s FROM "%w" ORDER BY 1',
		coalesce(group_concat(value ORDER BY pk) FILTER (WHERE pk > 0), 'rowid'),
		group_concat(format('%s AS "%w"', value, name) ORDER BY cid), owner)
	FROM columns GROUP BY owner ORDER BY owner`

func (d *database) readTables(ctx context.Context) (all []tableRow, err error) {
	tables, err := readAll(ctx, d.pool, selectTables)
	if err != nil {
		return nil, err
	}
	for _, table := range tables.rows {
		found, err := readAll(ctx, d.pool, fmt.Sprint(table[1]))
		if err != nil {
			return nil, err
		}
		for _, values := range found.rows {
			r := store.Row{Key: layout.EscapeKey(fmt.Sprint(values[0])), Columns: store.Columns{}}
			for i, value := range values[1:] {
				if value != nil {
					r.Columns[found.columns[i+1]] = store.String(fmt.Sprint(value))
				}
			}
			all = append(all, tableRow{store.Partition{Table: fmt.Sprint(table[0])}, r})
		}
	}
	return all, nil
}
