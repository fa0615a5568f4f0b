// Package spill keeps what a command must remember of each task, in memory that does not grow with their number.
package spill

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"
	"sync"

	"github.com/go-json-experiment/json"
	_ "modernc.org/sqlite" // It registers the driver.

	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/internal/storage/seq"
)

// Map holds values under their keys, as JSON. It is safe for concurrent use.
//
// It is a temporary database of SQLite's. That writes a file only once its cache is
// full, and the system removes the file even if the process is killed.
type Map[T any] struct {
	db     *sql.DB
	conn   *sql.Conn // Each connection has a database of its own.
	insert *sql.Stmt
	lookup *sql.Stmt

	lookingUp sync.Mutex // The driver reuses a prepared statement, so it must not run again before its row has been read.
}

// Set is a Map that has only keys.
type Set = Map[struct{}]

// New returns an empty Map, which the caller must close.
func New[T any](ctx context.Context) (*Map[T], error) {
	db, err := sql.Open("sqlite", "")
	if err != nil {
		return nil, failure(err)
	}
	m := &Map[T]{db: db}
	err = m.create(ctx)
	if err != nil {
		return nil, errors.Join(failure(err), m.Close())
	}
	return m, nil
}

func (m *Map[T]) create(ctx context.Context) (err error) {
	m.conn, err = m.db.Conn(ctx)
	if err != nil {
		return err
	}
	_, err = m.conn.ExecContext(ctx, `PRAGMA journal_mode = OFF; CREATE TABLE items (key TEXT UNIQUE, value BLOB); BEGIN`)
	if err != nil {
		return err
	}
	m.insert, err = m.conn.PrepareContext(ctx, `INSERT OR IGNORE INTO items VALUES (?, ?)`)
	if err != nil {
		return err
	}
	m.lookup, err = m.conn.PrepareContext(ctx, `SELECT value FROM items WHERE key = ?`)
	return err
}

// Add keeps a value, unless its key has one. It reports whether the key was new.
func (m *Map[T]) Add(key string, value T) (added bool, err error) {
	encoded, err := json.Marshal(value, codec.Lenient)
	if err != nil {
		return false, err
	}
	result, err := m.insert.ExecContext(context.Background(), key, encoded) // One that can be cancelled costs a goroutine.
	if err != nil {
		return false, failure(err)
	}
	rows, err := result.RowsAffected()
	return rows > 0, failure(err)
}

// Get returns a key's value, if it has one.
func (m *Map[T]) Get(key string) (value T, has bool, err error) {
	var encoded []byte
	m.lookingUp.Lock()
	err = m.lookup.QueryRowContext(context.Background(), key).Scan(&encoded)
	m.lookingUp.Unlock()
	if errors.Is(err, sql.ErrNoRows) {
		return value, false, nil
	}
	if err == nil {
		err = json.Unmarshal(encoded, &value, codec.Lenient)
	}
	return value, err == nil, failure(err)
}

// Has reports whether a key has a value.
func (m *Map[T]) Has(key string) (bool, error) {
	_, has, err := m.Get(key)
	return has, err
}

// ByKey yields the values in the order of their keys' bytes.
func (m *Map[T]) ByKey(ctx context.Context) iter.Seq2[T, error] {
	return m.values(ctx, `SELECT value FROM items ORDER BY key`)
}

// AsAdded yields the values in the order in which they were added.
func (m *Map[T]) AsAdded(ctx context.Context) iter.Seq2[T, error] {
	return m.values(ctx, `SELECT value FROM items ORDER BY rowid`)
}

func (m *Map[T]) values(ctx context.Context, query string) iter.Seq2[T, error] {
	return seq.From(func(yield func(T) bool) error {
		rows, err := m.conn.QueryContext(ctx, query)
		if err != nil {
			return failure(err)
		}
		defer rows.Close()
		for rows.Next() {
			var encoded []byte
			var value T
			err := rows.Scan(&encoded)
			if err == nil {
				err = json.Unmarshal(encoded, &value, codec.Lenient)
			}
			if err != nil || !yield(value) {
				return failure(err)
			}
		}
		return failure(rows.Err())
	})
}

// Close discards the values.
func (m *Map[T]) Close() error {
	var errs []error
	for _, statement := range []*sql.Stmt{m.insert, m.lookup} {
		if statement != nil {
			errs = append(errs, statement.Close())
		}
	}
	if m.conn != nil {
		errs = append(errs, m.conn.Close())
	}
	return errors.Join(append(errs, m.db.Close())...)
}

// Distinct yields the first of the items that have each key.
func Distinct[T any](ctx context.Context, items iter.Seq2[T, error], key func(T) string) iter.Seq2[T, error] {
	return seq.From(func(yield func(T) bool) error {
		seen, err := New[struct{}](ctx)
		if err != nil {
			return err
		}
		defer seen.Close()
		for item, err := range items {
			if err != nil {
				return err
			}
			first, err := seen.Add(key(item), struct{}{})
			if err != nil || first && !yield(item) {
				return err
			}
		}
		return nil
	})
}

// failure keeps a person from taking an error here for one of the app's store.
func failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("keep a list in a temporary file: %w", err)
}
