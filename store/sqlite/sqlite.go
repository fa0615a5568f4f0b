// Package sqlite keeps rows in a SQLite file, with no server and no cgo.
//
// Importing it lets ONCEWARD_STORE be sqlite:PATH. Processes on one machine may
// share the file. A write that has returned survives the death of the process;
// a power cut can undo the last ones, but never part of one.
//
// Rows can be read with plain SQL:
//
//	SELECT row_key, columns->>'Free' FROM onceward_rows WHERE table_name = 'stock';
//
// SQLite has one writer at a time, so an open transaction holds up every other
// write, including one made by the goroutine that began it. Reads never wait.
package sqlite

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v7"
	"modernc.org/sqlite"
	sqlite3 "modernc.org/sqlite/lib"

	"github.com/onceward/onceward/internal/storage/sqlstore"
	"github.com/onceward/onceward/store"
)

const (
	poolSize = 16

	// lockTimeout bounds the wait for another process's transaction.
	lockTimeout = 30 * time.Second
)

var schema = sqlstore.Schema{
	Exists: `SELECT EXISTS (SELECT 1 FROM sqlite_schema WHERE name = 'onceward_schema')`,
	Lock:   `SELECT 1`, // a transaction takes the file's write lock as it begins
	Steps: []string{`CREATE TABLE onceward_rows (
		id            BLOB NOT NULL PRIMARY KEY, -- a hash of the partition, then the row key
		table_name    TEXT NOT NULL,
		partition_key TEXT NOT NULL,
		row_key       TEXT NOT NULL,
		version       TEXT NOT NULL,
		columns       TEXT NOT NULL -- JSON
	)`},
}

func init() {
	store.Register("sqlite", func(url string) (store.Store, error) {
		// sqlite://PATH is how many tools spell it.
		s, err := Open(strings.TrimPrefix(strings.TrimPrefix(url, "sqlite:"), "//"))
		if err != nil {
			return nil, err
		}
		return s, nil
	})
}

// Store is a store.SQL in one SQLite file.
type Store struct {
	store.SQL
	store.Scanner
	writer *writer
}

// Open returns a store in the file at path. The file and its folders are
// created on first use.
func Open(path string) (*Store, error) {
	if path == "" || path == ":memory:" {
		return nil, errors.New("the SQLite store needs the path of a file, as in sqlite:data/app.db")
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	pool, err := openPool(path, lockTimeout)
	if err != nil {
		return nil, err
	}
	writerPool, err := openPool(path, lockPoll)
	if err != nil {
		return nil, err
	}
	w := newWriter(writerPool)
	reads := &statements{on: pool}
	rows := sqlstore.New(sqlstore.Database{
		Pool:   pool,
		Schema: schema,
		// A bare parameter as the limit would make SQLite compile the query on every call.
		Select:      `SELECT row_key, version, columns FROM onceward_rows WHERE id >= ? AND id < ? ORDER BY id LIMIT ? + 0`,
		Query:       reads.query,
		Apply:       w.apply,
		ApplyIn:     applyIn,
		Spoil:       spoil,
		Begin:       func(ctx context.Context) (sqlstore.Begun, error) { return begin(ctx, pool, w) },
		CountWrites: `SELECT total_changes()`,
	})
	return &Store{SQL: rows, Scanner: rows, writer: w}, nil
}

// Close releases the file. Transactions must have ended first.
func (s *Store) Close() error {
	return errors.Join(s.writer.close(), s.DB().Close())
}

// begin holds the writer's lock for as long as the transaction is open.
func begin(ctx context.Context, pool *sql.DB, w *writer) (sqlstore.Begun, error) {
	err := w.lock(ctx)
	if err != nil {
		return sqlstore.Begun{}, err
	}
	tx, err := pool.BeginTx(ctx, nil)
	if err != nil {
		w.unlock()
	}
	return sqlstore.Begun{Tx: tx, Leave: w.unlock}, err
}

func applyIn(ctx context.Context, tx *sql.Tx, writes []sqlstore.Write) error {
	// After some errors SQLite rolls back by itself, and would then commit each
	// of these writes alone. BEGIN detects that: it succeeds only after such a rollback.
	_, err := tx.ExecContext(ctx, `BEGIN`)
	if err == nil {
		return errors.New("SQLite rolled the transaction back when an earlier statement failed")
	}
	return (&statements{on: tx}).write(ctx, writes) // tx closes them
}

// spoil makes the transaction fail at COMMIT, by breaking a constraint that is checked only then.
func spoil(ctx context.Context, tx *sql.Tx) error {
	var enforced bool
	err := tx.QueryRowContext(ctx, `PRAGMA foreign_keys`).Scan(&enforced)
	if err != nil {
		return err
	}
	if !enforced {
		return errors.New("the connection does not enforce foreign keys")
	}
	_, err = tx.ExecContext(ctx, `
		CREATE TEMP TABLE IF NOT EXISTS onceward_spoiled (id INTEGER PRIMARY KEY, missing REFERENCES onceward_spoiled DEFERRABLE INITIALLY DEFERRED);
		INSERT INTO onceward_spoiled (missing) VALUES (-1)`)
	return err
}

func openPool(path string, busyTimeout time.Duration) (*sql.DB, error) {
	settings := url.Values{
		"_txlock": {"immediate"},
		"_pragma": {
			fmt.Sprintf("busy_timeout(%d)", busyTimeout.Milliseconds()),
			"journal_mode(WAL)",
			"synchronous(NORMAL)",
			"foreign_keys(ON)",
			"temp_store(MEMORY)",
			"wal_autocheckpoint(4000)", // pages; each checkpoint waits for the disk
		},
	}
	uri := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/"), RawQuery: settings.Encode()}
	connector, err := sqlite.NewConnector(uri.String())
	if err != nil {
		return nil, err
	}
	db := sql.OpenDB(fileConnector{connector, path})
	db.SetMaxOpenConns(poolSize)
	db.SetMaxIdleConns(poolSize)
	return db, nil
}

type fileConnector struct {
	driver.Connector
	path string
}

// Connect creates the file's folder. It tries again when processes race to put
// a new file in WAL mode, which SQLite reports as busy without waiting.
func (c fileConnector) Connect(ctx context.Context) (driver.Conn, error) {
	err := os.MkdirAll(filepath.Dir(c.path), 0o700)
	if err != nil {
		return nil, err
	}
	conn, err := whileBusy(ctx, func() (driver.Conn, error) { return c.Connector.Connect(ctx) })
	if err != nil {
		return nil, fmt.Errorf("%s: %w", c.path, err)
	}
	return conn, nil
}

// whileBusy repeats try for as long as another process holds the lock that it needs.
func whileBusy[T any](ctx context.Context, try func() (T, error)) (T, error) {
	result, err := backoff.Retry(ctx, func() (T, error) {
		result, err := try()
		cause, ok := errors.AsType[*sqlite.Error](err)
		if err != nil && (!ok || cause.Code()&0xFF != sqlite3.SQLITE_BUSY) {
			err = backoff.Permanent(err)
		}
		return result, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(time.Millisecond)), backoff.WithMaxElapsedTime(lockTimeout))
	stopped := backoff.AsRetryError(err)
	if stopped != nil {
		err = stopped.LastErr
		if errors.Is(stopped.Cause, context.Cause(ctx)) {
			err = stopped.Cause
		}
	}
	return result, err
}
