package rehearsal

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"io"
	"iter"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/store"
)

var errRefused = errors.New("a rehearsal makes no write and runs no SQL")

// readError is a failure of the store, which says nothing about the build.
type readError struct{ error }

func (e readError) Unwrap() error { return e.error }

func failedRead(err error) error {
	if err == nil || errors.Is(err, store.ErrNotFound) {
		return err
	}
	return readError{err}
}

// readOnly returns a store that reads as the given one does, and refuses every write.
func readOnly(s store.Store) store.Store {
	rows := readOnlyRows{s}
	if db.HasUserSQL(s) {
		return readOnlySQL{rows, sql.OpenDB(noConnection{})}
	}
	return rows
}

type readOnlyRows struct{ rows store.Reader }

func (readOnlyRows) Apply(context.Context, store.Partition, []store.Op) ([]store.Version, error) {
	return nil, errRefused
}

func (s readOnlyRows) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	row, err := s.rows.Get(ctx, p, key)
	return row, failedRead(err)
}

func (s readOnlyRows) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	return markFailures(s.rows.Range(ctx, p, r))
}

func (s readOnlyRows) ScanTable(ctx context.Context, r store.TableRange) iter.Seq2[store.TableRow, error] {
	scanner, scans := s.rows.(store.Scanner)
	if !scans {
		return func(yield func(store.TableRow, error) bool) {
			yield(store.TableRow{}, errors.New("the store does not implement store.Scanner"))
		}
	}
	return markFailures(scanner.ScanTable(ctx, r))
}

func markFailures[T any](rows iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		rows(func(row T, err error) bool { return yield(row, failedRead(err)) })
	}
}

// readOnlySQL gives a handler a pool to keep for its steps. Any statement might write, so the pool runs none.
type readOnlySQL struct {
	readOnlyRows
	pool *sql.DB
}

func (readOnlySQL) Begin(context.Context) (store.Transaction, error) { return nil, errRefused }
func (s readOnlySQL) DB() *sql.DB                                    { return s.pool }

// noConnection is a SQL driver that never connects.
type noConnection struct{}

func (noConnection) Connect(context.Context) (driver.Conn, error) { return nil, errRefused }
func (noConnection) Open(string) (driver.Conn, error)             { return nil, errRefused }
func (n noConnection) Driver() driver.Driver                      { return n }

// readOnlyBlobs refuses every write. Its store is nil if the command was given none.
type readOnlyBlobs struct{ blobs blobs.Store }

var errNoBlobs = readError{errors.New("the settings name no blob store")}

func (readOnlyBlobs) Put(context.Context, string, string, io.Reader) error { return errRefused }

func (readOnlyBlobs) Delete(context.Context, string, []blobs.Target) ([]error, error) {
	return nil, errRefused
}

func (s readOnlyBlobs) Open(ctx context.Context, container, name string) (io.ReadCloser, blobs.Info, error) {
	if s.blobs == nil {
		return nil, blobs.Info{}, errNoBlobs
	}
	return s.blobs.Open(ctx, container, name)
}

func (s readOnlyBlobs) List(ctx context.Context, container string, q blobs.Query) (blobs.Page, error) {
	if s.blobs == nil {
		return blobs.Page{}, errNoBlobs
	}
	return s.blobs.List(ctx, container, q)
}
