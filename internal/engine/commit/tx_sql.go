package commit

import (
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/store"
)

// SQL returns the transaction that this run will commit in.
func (tx *Tx) SQL() (store.Querier, error) {
	tx.live()
	if tx.sql == nil {
		database, err := db.As[db.UserSQL](tx.commit.committer.db)
		if err == nil {
			err = tx.commit.prepare(tx.ctx) // now, because an open transaction may lock other writes out
		}
		if err == nil {
			tx.sql, err = database.Begin(tx.ctx)
		}
		if err != nil {
			tx.Fail(err)
			return nil, err
		}
		tx.readInSQL()
	}
	tx.rows.Looked = true
	return struct{ store.Querier }{tx.sql}, nil // wrapped, so that no type assertion can commit it
}

// readInSQL sends the run's reads through its transaction, because a second connection could starve the pool.
func (tx *Tx) readInSQL() { tx.rows.Store, tx.rows.InTransaction = tx.sql, true }

// commitSQL adds the batches to the user's statements, and commits them together.
func (tx *Tx) commitSQL(batches []store.Batch) ([]store.Version, error) {
	if len(batches) == 0 {
		return nil, tx.sql.Commit()
	}
	versions, err := db.ApplyAndCommit(tx.ctx, tx.sql, batches)
	if err != nil {
		return nil, err
	}
	return versions[0], nil
}

// endSQL rolls the user's statements back, unless they were committed.
func (tx *Tx) endSQL() {
	if tx.sql != nil && tx.commit.inv.Joined == nil {
		_ = tx.sql.Rollback() // a connection that fails to is discarded, with the same effect
		tx.sql, tx.rows.Store, tx.rows.InTransaction = nil, tx.commit.committer.db, false
	}
}
