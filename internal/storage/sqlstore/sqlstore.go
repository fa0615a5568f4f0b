// Package sqlstore is what the SQLite and PostgreSQL stores share: the layout of
// rows, reads, schema versions and transactions. Each brings its own way to write.
package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/onceward/onceward/store"
)

// Database is one database, and what is particular to its kind.
type Database struct {
	Pool   *sql.DB
	Schema Schema

	// Select is a query for the row_key, version and columns of the first $3 rows
	// with ids from $1 up to $2. Query runs it outside a transaction.
	Select string
	Query  func(ctx context.Context, query string, args ...any) (*sql.Rows, error)

	// Apply commits all of writes or none, and ApplyIn runs them in tx. Both
	// report the first failed condition as a *store.ConflictError.
	Apply   func(ctx context.Context, writes []Write) error
	ApplyIn func(ctx context.Context, tx *sql.Tx, writes []Write) error

	// Spoil implements the method of store.SQL.
	Spoil func(ctx context.Context, tx *sql.Tx) error

	// Begin waits until there is room for a transaction, and begins it.
	Begin func(ctx context.Context) (Begun, error)

	// CountWrites is a query for a number that changes when its transaction writes a row.
	CountWrites string
}

// Begun is a transaction that Database.Begin began. Tx and Leave are required.
type Begun struct {
	Tx *sql.Tx

	// Leave is called once, when the transaction has ended.
	Leave func()

	// Setup runs before the transaction's first query, and returns what CountWrites would.
	Setup func(ctx context.Context) (int64, error)

	// ApplyAndCommit is Database.ApplyIn and a commit, for a database that can do both in one
	// round trip. It commits only if every write is stored. The caller still has to end Tx.
	ApplyAndCommit func(ctx context.Context, writes []Write) error

	// Lost returns an error once the transaction has lost a race with another, even
	// if the user's code ignored the statement that failed.
	Lost func() error

	// Query reads rows in place of Tx, until the transaction has written some.
	Query func(ctx context.Context, query string, args ...any) (*sql.Rows, error)
}

// Store implements store.SQL.
type Store struct {
	reader
	db        Database
	migrating *semaphore.Weighted
	identity  atomic.Pointer[string] // set once the schema is known to be current
}

// New returns a store on db. It does no I/O.
func New(db Database) *Store {
	s := &Store{db: db, migrating: semaphore.NewWeighted(1)}
	s.reader = func(ctx context.Context, from, to []byte, limit int) (*sql.Rows, error) {
		err := s.ready(ctx)
		if err != nil {
			return nil, err
		}
		return db.Query(ctx, db.Select, from, to, limit)
	}
	return s
}

// Apply implements store.Store.
func (s *Store) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	versions, err := s.ApplyAll(ctx, []store.Batch{{Partition: p, Ops: ops}})
	if err != nil {
		return nil, err
	}
	return versions[0], nil
}

// ApplyAll implements store.SQL.
func (s *Store) ApplyAll(ctx context.Context, batches []store.Batch) ([][]store.Version, error) {
	return apply(batches, func(writes []Write) error {
		err := s.ready(ctx)
		if err != nil {
			return err
		}
		return s.db.Apply(ctx, writes)
	})
}

func apply(batches []store.Batch, run func([]Write) error) ([][]store.Version, error) {
	writes, versions, err := flatten(batches)
	if err != nil || len(writes) == 0 {
		return nil, err
	}
	err = run(writes)
	if err != nil {
		_, conflict := errors.AsType[*store.ConflictError](err)
		if !conflict {
			err = fmt.Errorf("writing to %s: %w", batches[0].Partition, err)
		}
		return nil, err
	}
	return versions, nil
}

// Begin implements store.SQL.
func (s *Store) Begin(ctx context.Context) (store.Transaction, error) {
	err := s.ready(ctx)
	if err != nil {
		return nil, err
	}
	begun, err := s.db.Begin(ctx)
	if err != nil {
		return nil, fmt.Errorf("beginning a transaction: %w", err)
	}
	// The end of ctx ends the transaction too.
	leave := begun.Leave
	cancelLeave := context.AfterFunc(ctx, leave)
	begun.Leave = func() {
		if cancelLeave() {
			leave()
		}
	}
	t := newTransaction(&s.db, begun)
	if begun.ApplyAndCommit != nil {
		return pipelined{t}, nil
	}
	return t, nil
}

// Join implements store.SQL.
func (s *Store) Join(ctx context.Context, tx *sql.Tx) (store.Transaction, error) {
	if tx == nil {
		return nil, errors.New("there is no transaction to join: the *sql.Tx is nil")
	}
	var err error
	identity := s.identity.Load()
	if identity != nil {
		err = checkIdentity(ctx, tx, *identity)
	} else {
		// The schema is checked in tx, because another connection could wait for ever for a lock that tx holds.
		_, err = s.db.Schema.migrate(ctx, tx)
	}
	if err != nil {
		return nil, fmt.Errorf("joining a transaction: %w", err)
	}
	return newTransaction(&s.db, Begun{Tx: tx, Leave: func() {}}), nil
}

// Spoil implements store.SQL.
func (s *Store) Spoil(ctx context.Context, tx *sql.Tx) error { return s.db.Spoil(ctx, tx) }

// DB implements store.SQL.
func (s *Store) DB() *sql.DB { return s.db.Pool }
