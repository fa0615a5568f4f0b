package onceward

import (
	"context"
	"database/sql"
	"errors"
	"iter"

	"github.com/onceward/onceward/internal/engine/commit"
	"github.com/onceward/onceward/internal/engine/invocation"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// Tx stages the changes of one [Commit]. It is valid only inside that commit's
// closure, and for one goroutine.
//
// Methods that return no error report it through the commit, which then writes
// nothing. Reads see the Tx's own writes. The commits of one partition behave as
// if they ran one after another: if anything that the closure read has changed,
// it runs again.
type Tx struct {
	run *commit.Tx
}

// Get reads a row into the struct that row points to. If there is none, it zeroes
// the struct and returns [ErrNotFound].
func (tx *Tx) Get(key string, row any) error { return tx.run.Get(key, row) }

// Scan is [Partition.Scan] inside the commit. It reads the whole range before it
// yields, so give a large one a limit.
func (tx *Tx) Scan(r Range, row any) iter.Seq2[string, error] {
	return tx.run.Scan(layout.Range(r), row)
}

// Update reads the row at key, calls change, and puts the result. A row that is
// absent starts from the zero value. If change returns an error, nothing is put.
func Update[Row any](tx *Tx, key string, change func(row *Row) error) error {
	var row Row
	err := tx.Get(key, &row)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return err
	}
	err = change(&row)
	if err != nil {
		return err
	}
	tx.Put(key, &row)
	return nil
}

// Put writes a struct as the row at key, whether or not there is one. It needs no read first.
func (tx *Tx) Put(key string, row any) { tx.run.Put(key, row) }

// Delete removes a row. One that is absent is no error, and no change.
func (tx *Tx) Delete(key string) { tx.run.Delete(key) }

// Pin makes the commit depend on an existing row without decoding it. If the row
// changes first, the closure runs again.
func (tx *Tx) Pin(key string) { tx.run.Pin(key) }

// Broadcast sends message, as JSON, to a Web PubSub group right after the
// commit, if that changed anything. It is best-effort, like a tail step, and
// does nothing unless ONCEWARD_WEBPUBSUB is set.
func (tx *Tx) Broadcast(group string, message any) { tx.run.Broadcast(group, message) }

// SQL returns the database transaction that the commit will be part of, for the
// app's own statements on its own tables. They commit or roll back with the
// receipt, events and jobs. It fails unless the app's store is a SQL database.
//
// The statements run at once, and are rolled back for a duplicate. A deadlock or
// a serialisation failure runs the closure again. Any other failed statement
// fails the commit, even if its error is ignored, unless the closure rolls back
// to a savepoint. Writing a row is a change, for the [Tail].
func (tx *Tx) SQL() (store.Querier, error) { return tx.run.SQL() }

// DB returns the pool of the app's SQL store, for reading the app's own tables
// outside a commit. A write made through it has no receipt, so a redelivery
// repeats it: write through [Tx.SQL].
func DB(ctx context.Context) (*sql.DB, error) { return invocation.Pool(ctx) }
