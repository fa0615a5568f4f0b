package invocation

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/internal/engine/census"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// This file is what a handler can read outside a commit.

// reading is Of for a handler that is about to read. From now on, the partitions
// of its commits may depend on what it found.
func reading(ctx context.Context) (*Scope, error) {
	s, err := Of(ctx)
	if err != nil {
		return nil, err
	}
	s.inv.hasRead.Store(true)
	return s, s.inv.awaitTurn(ctx)
}

// readingIn is reading, and also returns where the user's partition is stored.
func readingIn(ctx context.Context, p store.Partition) (*Scope, store.Partition, error) {
	s, err := reading(ctx)
	if err == nil && s.inv.runner.db.SharesTables() {
		p, err = s.inv.runner.db.LocatePartition(ctx, p)
	}
	return s, p, err
}

// Get reads one of the user's rows.
func Get(ctx context.Context, p store.Partition, key string, into any) error {
	s, p, err := readingIn(ctx, p)
	if err != nil {
		return err
	}
	row, err := layout.GetUserRow(ctx, s.inv.runner.db, p, key)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return readError(p, key, err)
	}
	return DecodeRow(p, key, row.Columns, err == nil, into)
}

// DecodeRow decodes a row that was asked for by key. If there is none it zeroes
// the value, so that nothing is left of an earlier row, and returns store.ErrNotFound.
func DecodeRow(p store.Partition, key string, columns store.Columns, exists bool, into any) error {
	err := codec.DecodeRow(columns, into)
	if !exists {
		err = store.ErrNotFound
	}
	return readError(p, key, err)
}

// Scan reads the user's rows. It decodes each into the same value, and yields its key.
func Scan(ctx context.Context, p store.Partition, r layout.Range, into any) iter.Seq2[string, error] {
	s, p, err := readingIn(ctx, p)
	if err != nil {
		return func(yield func(string, error) bool) { yield("", err) }
	}
	return DecodeRows(p, layout.UserRowsIn(ctx, s.inv.runner.db, p).Scan(r), into)
}

// ScanTable reads the user's rows in all of a table's partitions. It decodes each into the same value.
func ScanTable(ctx context.Context, table string, r layout.TableRange, into any) iter.Seq2[layout.Found, error] {
	return func(yield func(layout.Found, error) bool) {
		s, err := reading(ctx)
		if err == nil && s.inv.runner.db.Table.Holds(store.Partition{Table: table}) {
			err = errors.New("that table is Onceward's own")
		}
		if err == nil {
			err = layout.ScanTable(ctx, s.inv.runner.db.Store, table, r, func(row layout.Found) bool {
				err := readError(layout.UserPartition(table, row.Partition), row.Key, codec.DecodeRow(row.Stored.Columns, into))
				return yield(row, err) && err == nil
			})
		}
		if err != nil {
			yield(layout.Found{}, fmt.Errorf("scan table %s: %w", table, err))
		}
	}
}

// DecodeRows decodes each row into the same value, and yields its key. It stops after an error.
func DecodeRows(p store.Partition, rows iter.Seq2[store.Row, error], into any) iter.Seq2[string, error] {
	return func(yield func(string, error) bool) {
		for row, err := range rows {
			if err == nil {
				err = codec.DecodeRow(row.Columns, into)
			}
			if !yield(row.Key, readError(p, row.Key, err)) || err != nil {
				return
			}
		}
	}
}

// readError says which row an error is about. It returns nil for nil.
func readError(p store.Partition, key string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("read %q in %s: %w", key, p, err)
}

// LookUpJob reads a job. For a debounce with no burst waiting, that is the job which it last started.
func LookUpJob(ctx context.Context, p store.Partition, id string) (layout.Task, error) {
	s, p, err := readingIn(ctx, p)
	if err != nil {
		return layout.Task{}, err
	}
	job, err := s.inv.runner.tasks.Load(ctx, layout.TaskRef{Partition: p, ID: layout.EscapeKey(id)})
	switch {
	case err != nil:
		return layout.Task{}, err
	case job.Kind == layout.Erasure:
		return job, nil
	case !job.IsJob():
		return layout.Task{}, job.Ref.NotFound()
	case job.State == layout.Done:
		return s.inv.runner.tasks.CurrentRun(ctx, job)
	}
	return job, nil
}

// LookUpRun is LookUpJob, except that a key which debounces or recurs means its current run.
// If that has not begun, it returns the key's plan, which is pending or was cancelled.
func LookUpRun(ctx context.Context, p store.Partition, key string) (layout.Task, error) {
	s, err := Of(ctx)
	if err != nil {
		return layout.Task{}, err
	}
	holder, err := LookUpJob(ctx, p, key)
	if err != nil {
		return layout.Task{}, err
	}
	return s.inv.runner.tasks.CurrentRun(ctx, holder)
}

// ListWorkflows reads the workflows that a query selects.
func ListWorkflows(ctx context.Context, q census.Query) ([]layout.Task, error) {
	s, err := reading(ctx)
	if err != nil {
		return nil, err
	}
	return s.inv.runner.census.Workflows(ctx, q)
}

// Blobs returns the app's blob store.
func Blobs(ctx context.Context) (blobs.Store, error) {
	s, err := reading(ctx)
	if err != nil {
		return nil, err
	}
	if s.inv.runner.blobs == nil {
		return nil, errors.New("the app has no blob store: set AzureWebJobsStorage")
	}
	return s.inv.runner.blobs, nil
}

// Pool returns the pool of the app's SQL store.
func Pool(ctx context.Context) (*sql.DB, error) {
	s, err := reading(ctx)
	if err != nil {
		return nil, err
	}
	database, err := s.inv.runner.db.UserSQL()
	if err != nil {
		return nil, err
	}
	return database.DB(), nil
}
