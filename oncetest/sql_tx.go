package oncetest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"iter"

	"github.com/onceward/onceward/store"
)

// onSQL is what a step touches that uses the app's own tables.
const onSQL = "the SQL tables"

var errLocked = errors.New("oncetest: another SQL transaction is open, and SQLite has one writer at a time: write through that one")

// overtaken is how a transaction fails that was rolled back so that a duplicate could run.
type overtaken struct{}

func (overtaken) Error() string {
	return "oncetest: the transaction was rolled back in favour of another"
}

// SQLState is that of a serialisation failure.
func (overtaken) SQLState() string { return "40001" }

// sqlStore is rowStore with the app's own tables. It does not implement all of store.SQL,
// because the engine would then send unrelated commits together, and each must be a step of its own.
type sqlStore struct{ rowStore }

func (s sqlStore) DB() *sql.DB { return s.pool }

func (s sqlStore) Begin(ctx context.Context) (store.Transaction, error) {
	tx, err := s.begin(ctx, fmt.Sprintf("begin the SQL of %q", placeOf(ctx).commit))
	if err != nil {
		return nil, err
	}
	return tx, nil
}

// transaction is an open SQL transaction. Its beginning and its commit are steps.
// Its statements are not: nothing that they do can be seen before the commit.
type transaction struct {
	store.Transaction
	rows rowStore
}

func (p *process) begin(ctx context.Context, what string) (*transaction, error) {
	db := p.world.db
	var tx *transaction
	err := p.do(ctx, step{what: what, yields: true, on: onSQL}, func() error {
		if db.open.Load() != nil {
			return errLocked
		}
		begun, err := db.store.Begin(ctx)
		if err == nil {
			tx = &transaction{begun, rowStore{p}}
			db.open.Store(tx)
		}
		return err
	})
	if err != nil && tx != nil {
		return nil, errors.Join(err, tx.Rollback())
	}
	return tx, err
}

func (t *transaction) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	return t.rows.Get(ctx, p, key)
}

func (t *transaction) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	return t.rows.Range(ctx, p, r)
}

// ApplyAll commits the statements with a commit's batch and its wake-up, all in one step.
func (t *transaction) ApplyAll(ctx context.Context, batches []store.Batch) ([][]store.Version, error) {
	w := t.rows.world
	own := batches[0]
	commit := commitStep(ctx, own.Partition)
	commit.on = onSQL
	return fetch(ctx, t.rows.process, commit, func() (versions [][]store.Version, err error) {
		err = w.conflictIn(ctx, own)
		if err != nil {
			return nil, err
		}
		err = t.keep(ctx)
		if err != nil {
			return nil, err
		}
		ctx := context.WithoutCancel(ctx) // the SQL is committed, so the rest must follow
		versions = make([][]store.Version, len(batches))
		versions[0], err = w.commit(ctx, own.Partition, own.Ops)
		for i := 1; i < len(batches) && err == nil; i++ {
			w.noteWakeups(batches[i].Ops)
			versions[i], err = w.rows.Apply(ctx, batches[i].Partition, batches[i].Ops)
		}
		return versions, err
	})
}

// Commit has nothing left to do after ApplyAll.
func (t *transaction) Commit() error { return nil }

func (t *transaction) Rollback() error {
	defer t.rows.world.db.open.CompareAndSwap(t, nil)
	return t.Transaction.Rollback()
}

// keep commits the statements.
func (t *transaction) keep(ctx context.Context) error {
	w := t.rows.world
	if !w.db.open.CompareAndSwap(t, nil) {
		return overtaken{}
	}
	_, err := t.Changed(ctx) // which closes a result that was left open
	if err != nil {
		return err
	}
	err = t.Transaction.Commit()
	if err != nil {
		return err
	}
	return w.noteTables(ctx)
}

// conflictIn returns the conflict that a batch would meet, if any.
func (w *World) conflictIn(ctx context.Context, b store.Batch) error {
	for _, op := range b.Ops {
		row, err := w.rows.Get(ctx, b.Partition, op.Key)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		exists := err == nil
		stale := op.Version != "" && op.Version != row.Version
		if op.Action != store.Upsert && (exists == (op.Action == store.Insert) || stale) {
			return &store.ConflictError{Key: op.Key}
		}
	}
	return nil
}
