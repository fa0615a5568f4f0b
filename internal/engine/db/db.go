// Package db is the engine's way to its store. It lets unrelated writes share a
// request, and it is the only place that knows whether the store is a SQL database.
package db

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
	"github.com/onceward/onceward/store"
)

// DB is a store, with the framework's own table in it. Reads go straight to the store.
type DB struct {
	store.Store
	Table layout.Table

	// Writes is for a write that a reply waits for.
	Writes *Writer
	// Chores is for clean-up, which can wait for company.
	Chores *Writer
	// Notes is for expiry wake-ups, which can wait longer.
	Notes *Writer

	dialect dialect
	// pins holds the values that Pinned has learned, by name.
	pins sync.Map
}

// New returns a DB. It does no I/O.
func New(s store.Store, table layout.Table, background *pace.Background) *DB {
	d := &DB{Store: s, Table: table, dialect: dialectOf(s)}
	d.Writes = newWriter(d.dialect, background, 0)
	d.Chores = newWriter(d.dialect, background, 50*time.Millisecond)
	d.Notes = newWriter(d.dialect, background, 2*time.Second)
	return d
}

// Commit applies a change, and returns a version for each operation of its batch.
// If the batch is empty, nothing is stored.
func (d *DB) Commit(ctx context.Context, change Change) ([]store.Version, error) {
	if len(change.Ops) == 0 {
		return nil, nil
	}
	return d.dialect.commit(ctx, d.Writes, change)
}

// CommitsWhole reports whether Commit stores a batch and its wake-ups together or not at all.
// If it does not, a wake-up can exist for a commit that has not landed, and may yet.
func (d *DB) CommitsWhole() bool { return d.dialect.whole() }

// IsConflict reports whether a write's condition failed.
func IsConflict(err error) bool {
	_, ok := errors.AsType[*store.ConflictError](err)
	return ok
}

// IsLimit reports whether a write broke one of the store's limits.
func IsLimit(err error) bool {
	_, ok := errors.AsType[*store.LimitError](err)
	return ok
}

// UnlessConflict is for deletes and moves, where a conflict means that someone
// else has already done it.
func UnlessConflict(err error) error {
	if IsConflict(err) {
		return nil
	}
	return err
}

// UntilNoConflict repeats a read and a conditional write, backing off, until no other write comes between them.
func UntilNoConflict(ctx context.Context, readAndWrite func() error) error {
	wait := pace.Backoff()
	for {
		err := readAndWrite()
		if !IsConflict(err) {
			return err
		}
		interrupted := wait(ctx)
		if interrupted != nil {
			return err
		}
	}
}
