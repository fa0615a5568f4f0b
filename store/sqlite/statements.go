package sqlite

import (
	"context"
	"database/sql"
	"sync"

	"github.com/onceward/onceward/internal/storage/sqlstore"
	"github.com/onceward/onceward/store"
)

// statements prepares each of the store's statements once.
type statements struct {
	on interface {
		PrepareContext(ctx context.Context, query string) (*sql.Stmt, error)
	}
	prepared sync.Map // *sql.Stmt by query
}

func (s *statements) prepare(ctx context.Context, query string) (*sql.Stmt, error) {
	stmt, ok := s.prepared.Load(query)
	if ok {
		return stmt.(*sql.Stmt), nil
	}
	fresh, err := s.on.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	stmt, raced := s.prepared.LoadOrStore(query, fresh)
	if raced {
		err = fresh.Close()
	}
	return stmt.(*sql.Stmt), err
}

// query does not cancel a read that has started. Reads are short, and watching ctx
// would cost two goroutines.
func (s *statements) query(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	err := ctx.Err()
	if err != nil {
		return nil, err
	}
	stmt, err := s.prepare(ctx, query)
	if err != nil {
		return nil, err
	}
	return stmt.QueryContext(context.WithoutCancel(ctx), args...)
}

// exec returns the number of rows that the statement wrote.
func (s *statements) exec(ctx context.Context, query string, args ...any) (int64, error) {
	stmt, err := s.prepare(ctx, query)
	if err != nil {
		return 0, err
	}
	result, err := stmt.ExecContext(ctx, args...)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

// write stops at the first failed condition, and undoes nothing.
func (s *statements) write(ctx context.Context, writes []sqlstore.Write) error {
	const insert = `INSERT INTO onceward_rows VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT (id) DO `
	for _, w := range writes {
		var written int64
		var err error
		switch w.Action {
		case store.Insert:
			written, err = s.exec(ctx, insert+`NOTHING`, w.ID, w.Table, w.Part, w.Key, w.Version, w.Columns)
		case store.Upsert:
			written, err = s.exec(ctx, insert+`UPDATE SET version = excluded.version, columns = excluded.columns`, w.ID, w.Table, w.Part, w.Key, w.Version, w.Columns)
		case store.Replace:
			written, err = s.exec(ctx, `UPDATE onceward_rows SET version = ?, columns = ? WHERE id = ? AND version = ?`, w.Version, w.Columns, w.ID, w.Expected)
		case store.Delete:
			written, err = s.exec(ctx, `DELETE FROM onceward_rows WHERE id = ? AND ? IN ('', version)`, w.ID, w.Expected)
		}
		if err != nil {
			return err
		}
		if written == 0 {
			return &store.ConflictError{Key: w.Key}
		}
	}
	return nil
}

func (s *statements) close() {
	for _, stmt := range s.prepared.Range {
		_ = stmt.(*sql.Stmt).Close()
	}
}
