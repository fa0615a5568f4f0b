package db

import (
	"context"
	"database/sql"
	"errors"

	"github.com/onceward/onceward/store"
)

// ErrNotSQL reports that something needs a SQL store, and the app has another.
var ErrNotSQL = errors.New("the app's store is not a SQL database: set ONCEWARD_STORE to one")

// UserSQL is the part of store.SQL that a handler's own statements need. The test kit's store has no more.
type UserSQL interface {
	Begin(ctx context.Context) (store.Transaction, error)
	DB() *sql.DB
}

var _ UserSQL = store.SQL(nil)

// UserSQL returns the database for a handler's own statements, or else ErrNotSQL.
func (d *DB) UserSQL() (UserSQL, error) {
	database, ok := d.Store.(UserSQL)
	if !ok {
		return nil, ErrNotSQL
	}
	return database, nil
}

// SQL returns the store with all that a SQL database can do, or else ErrNotSQL.
func (d *DB) SQL() (store.SQL, error) {
	database, ok := d.Store.(store.SQL)
	if !ok {
		return nil, ErrNotSQL
	}
	return database, nil
}

// SharesTables reports whether other programs may write the user's partitions.
// In a SQL database they have tables of their own.
func (d *DB) SharesTables() bool { return !HasUserSQL(d.Store) }

// HasUserSQL reports whether a handler can run statements of its own on a store.
func HasUserSQL(s store.Store) bool {
	_, has := s.(UserSQL)
	return has
}

// Transaction is an open transaction that holds a user's statements, and takes a commit's change.
type Transaction struct{ store.Transaction }

// Add applies a change and leaves the transaction open. It returns a version for each operation of the change's batch.
func (t *Transaction) Add(ctx context.Context, change Change) ([]store.Version, error) {
	batches, own := change.appendTo(nil)
	versions, err := t.ApplyAll(ctx, batches)
	if err != nil {
		return nil, err
	}
	return versions[own], nil
}

// CommitWith is Add and then Commit. If the change's batch is empty, it only commits.
func (t *Transaction) CommitWith(ctx context.Context, change Change) ([]store.Version, error) {
	if len(change.Ops) == 0 {
		return nil, t.Commit()
	}
	batches, own := change.appendTo(nil)
	versions, err := applyAndCommit(ctx, t.Transaction, batches)
	if err != nil {
		return nil, err
	}
	return versions[own], nil
}

// applyAndCommit adds batches to a transaction and commits it, at once if the store can.
func applyAndCommit(ctx context.Context, tx store.Transaction, batches []store.Batch) ([][]store.Version, error) {
	quick, ok := tx.(interface {
		ApplyAndCommit(context.Context, []store.Batch) ([][]store.Version, error)
	})
	if ok {
		return quick.ApplyAndCommit(ctx, batches)
	}
	versions, err := tx.ApplyAll(ctx, batches)
	if err != nil {
		return nil, err
	}
	return versions, tx.Commit()
}

// LostToAnother reports whether the database gave up a transaction in favour of
// a concurrent one, so that running it again may succeed.
func LostToAnother(err error) bool {
	const (
		serializationFailure = "40001"
		deadlock             = "40P01"
	)
	cause, ok := errors.AsType[interface {
		error
		SQLState() string
	}](err)
	return ok && (cause.SQLState() == serializationFailure || cause.SQLState() == deadlock)
}
