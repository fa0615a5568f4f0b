package commit

import (
	"context"

	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/store"
)

// SQL returns the transaction that this run will commit in.
func (tx *Tx) SQL() (store.Querier, error) {
	tx.live()
	if tx.sql == nil {
		err := tx.beginSQL()
		if err != nil {
			tx.Fail(err)
			return nil, err
		}
	}
	return struct{ store.Querier }{tx.sql}, nil // It is wrapped, so that no type assertion can commit it.
}

func (tx *Tx) beginSQL() error {
	database, err := tx.commit.committer.db.UserSQL()
	if err != nil {
		return err
	}
	err = tx.commit.prepare(tx.ctx) // This comes first, because an open transaction may lock other writes out.
	if err != nil {
		return err
	}
	begun, err := database.Begin(tx.ctx)
	if err != nil {
		return err
	}
	tx.useSQL(begun)
	return nil
}

// useSQL puts the run in a transaction. Its reads go there too, because a second connection could starve the pool.
func (tx *Tx) useSQL(transaction store.Transaction) {
	tx.sql = &db.Transaction{Transaction: transaction}
	tx.rows.ReadIn(transaction)
}

// inTransaction reports whether the run has a transaction of its own. Its batch then
// gets only one try and carries no other commit, since a failure undoes the closure's statements.
func (tx *Tx) inTransaction() bool { return tx.sql != nil }

// statementsChanged reports whether the user's own statements may have changed something.
func (tx *Tx) statementsChanged() (bool, error) {
	if tx.sql == nil {
		return false, nil
	}
	if tx.commit.committer.joined != nil { // The caller's statements came before the commit began.
		return tx.refusal == nil, nil
	}
	return tx.sql.Changed(tx.ctx)
}

// lostRace returns the database's error if it has given the run's transaction up in favour of another.
func (tx *Tx) lostRace() error {
	if tx.sql == nil {
		return nil
	}
	_, err := tx.sql.Changed(tx.ctx)
	if db.LostToAnother(err) {
		return err
	}
	return nil
}

// write stores a change, together with the user's statements if there are any.
func (tx *Tx) write(ctx context.Context, change db.Change) ([]store.Version, error) {
	if tx.sql != nil {
		return tx.sql.CommitWith(ctx, change)
	}
	return tx.commit.committer.db.Commit(ctx, change)
}

// endSQL rolls the user's statements back, unless they were committed.
func (tx *Tx) endSQL() {
	if tx.sql != nil && tx.commit.committer.joined == nil {
		_ = tx.sql.Rollback() // A connection that fails to roll back is discarded, which has the same effect.
		tx.sql = nil
		tx.rows.ReadIn(nil)
	}
}
