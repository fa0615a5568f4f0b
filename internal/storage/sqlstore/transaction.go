package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync"

	"github.com/onceward/onceward/store"
)

// transaction implements store.Transaction. It asks the database what the user
// wrote, since a query, a prepared statement or a trigger can write unseen.
type transaction struct {
	reader
	db    *Database
	begun Begun // its Leave may be called more than once
	tx    *sql.Tx

	mu       sync.Mutex
	applied  bool  // ApplyAll has written rows, which only tx can read
	watching bool  // the user has run a statement, and baseline is from before it
	baseline int64 // what Database.CountWrites last returned
	changed  bool  // the user has written a row
	failed   error // why the transaction can only be rolled back

	committed bool // applyLast has had the database commit

	aborted   error  // the user's first failed statement, until they roll back to a savepoint
	closeLast func() // closes the user's last result
}

func newTransaction(db *Database, begun Begun) *transaction {
	t := &transaction{db: db, begun: begun, tx: begun.Tx, closeLast: func() {}}
	t.reader = t.selectRows
	return t
}

func (t *transaction) selectRows(ctx context.Context, from, to []byte, limit int) (*sql.Rows, error) {
	t.mu.Lock()
	query := t.begun.Query
	if query == nil || t.applied {
		query = t.tx.QueryContext
	}
	t.mu.Unlock()
	return query(ctx, t.db.Select, from, to, limit)
}

// countWrites is the transaction's first query, so it also runs the setup.
func (t *transaction) countWrites(ctx context.Context) (count int64, err error) {
	setup := t.begun.Setup
	if setup != nil {
		t.begun.Setup = nil
		count, err = setup(ctx)
	} else {
		err = t.tx.QueryRowContext(ctx, t.db.CountWrites).Scan(&count)
	}
	if err != nil {
		return 0, fmt.Errorf("counting the transaction's writes: %w", err)
	}
	return count, nil
}

// failure returns why the transaction cannot be committed, if there is a reason.
func (t *transaction) failure() error {
	if t.failed == nil && t.begun.Lost != nil {
		t.failed = t.begun.Lost()
	}
	if t.failed == nil && t.aborted != nil {
		return fmt.Errorf("a statement failed, and its error was ignored: %w", t.aborted)
	}
	return t.failed
}

// Changed implements store.Transaction.
func (t *transaction) Changed(ctx context.Context) (bool, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	err := t.lookForChanges(ctx)
	return t.changed, err
}

func (t *transaction) lookForChanges(ctx context.Context) error {
	t.closeLast() // an open result keeps the connection busy
	err := t.failure()
	if err != nil || t.changed || !t.watching {
		return err
	}
	count, err := t.countWrites(ctx)
	t.changed = err == nil && count != t.baseline
	return err
}

// ApplyAll implements store.Transaction.
func (t *transaction) ApplyAll(ctx context.Context, batches []store.Batch) (versions [][]store.Version, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failed != nil {
		return nil, t.failed
	}
	versions, t.failed = apply(batches, func(writes []Write) error {
		err := t.lookForChanges(ctx)
		if err != nil {
			return err
		}
		if t.begun.Setup != nil { // the user has run no statement
			_, err := t.countWrites(ctx)
			if err != nil {
				return err
			}
		}
		t.applied = true
		err = t.db.ApplyIn(ctx, t.tx, writes)
		if err == nil && t.watching && !t.changed { // Changed must not count these rows
			t.baseline, err = t.countWrites(ctx)
		}
		return err
	})
	return versions, t.failed
}

// pipelined is a transaction whose database can take its last rows and COMMIT together.
type pipelined struct{ *transaction }

// ApplyAndCommit is ApplyAll and then Commit, in one round trip.
func (t pipelined) ApplyAndCommit(ctx context.Context, batches []store.Batch) ([][]store.Version, error) {
	versions, err := t.applyLast(ctx, batches)
	if err != nil {
		return nil, err
	}
	return versions, t.Commit()
}

// applyLast writes the transaction's last rows, and sends COMMIT with them. Nobody
// can ask what the user changed after that, so it does not count their writes.
func (t *transaction) applyLast(ctx context.Context, batches []store.Batch) (versions [][]store.Version, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.failed != nil {
		return nil, t.failed
	}
	versions, t.failed = apply(batches, func(writes []Write) error {
		t.closeLast() // An open result keeps the connection busy.
		err := t.failure()
		if err == nil && t.begun.Setup != nil { // The user has run no statement.
			_, err = t.countWrites(ctx)
		}
		if err != nil {
			return err
		}
		err = t.begun.ApplyAndCommit(ctx, writes)
		t.committed = err == nil
		return err
	})
	return versions, t.failed
}

// Commit implements store.Transaction.
func (t *transaction) Commit() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.committed {
		_ = t.Rollback() // This only gives the connection back, so nothing that it meets matters.
		return nil
	}
	err := t.failure()
	if err != nil {
		return errors.Join(fmt.Errorf("the transaction was rolled back: %w", err), t.Rollback())
	}
	defer t.begun.Leave()
	return t.tx.Commit()
}

// Rollback implements store.Transaction.
func (t *transaction) Rollback() error {
	defer t.begun.Leave()
	err := t.tx.Rollback()
	if !errors.Is(err, sql.ErrTxDone) {
		return err
	}
	return nil
}
