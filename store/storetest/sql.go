package storetest

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/store"
)

// RunSQL checks what store.SQL adds to the contract; call Run as well. For each
// test, open returns a store and a pool on the same database.
func RunSQL(t *testing.T, open func(t *testing.T) (store.SQL, *sql.DB)) {
	for _, test := range []struct {
		name string
		run  func(sqlFixture)
	}{
		{"JoinAsFirstUse", testJoin},
		{"ApplyAll", testApplyAll},
		{"CommitAndRollback", testCommitAndRollback},
		{"ConflictInTransaction", testConflictInTransaction},
		{"ConditionsInTransaction", testConditionsInTransaction},
		{"CancelledTransaction", testCancelledTransaction},
		{"ConcurrentTransactions", testConcurrentTransactions},
		{"Changed", testChanged},
		{"ReadableWithSQL", testReadableWithSQL},
	} {
		t.Run(test.name, func(t *testing.T) {
			s, db := open(t)
			f := sqlFixture{fixture{t, s, newPartition()}, s, db}
			f.exec(db, `CREATE TABLE mine (id integer PRIMARY KEY, n integer)`)
			f.exec(db, `INSERT INTO mine VALUES (1, 0)`)
			test.run(f)
		})
	}
}

// sqlFixture adds a table of the user's, which statements call "mine".
type sqlFixture struct {
	fixture
	sql store.SQL
	db  *sql.DB
}

func (f sqlFixture) must(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f sqlFixture) own(query string) string { return strings.ReplaceAll(query, "mine", f.p.Table) }

func (f sqlFixture) exec(q store.Querier, query string) {
	f.Helper()
	_, err := q.ExecContext(f.Context(), f.own(query))
	f.must(err)
}

func (f sqlFixture) begin() store.Transaction {
	f.Helper()
	tx, err := f.sql.Begin(f.Context())
	f.must(err)
	f.Cleanup(func() { _ = tx.Rollback() })
	return tx
}

func (f sqlFixture) applyIn(tx store.Transaction, ops ...store.Op) error {
	_, err := tx.ApplyAll(f.Context(), []store.Batch{{Partition: f.p, Ops: ops}})
	return err
}

func (f sqlFixture) wantCount(want int) {
	f.Helper()
	var n int
	f.must(f.db.QueryRowContext(f.Context(), f.own(`SELECT n FROM mine WHERE id = 1`)).Scan(&n))
	if n != want {
		f.Fatalf("the user's row holds %d, want %d", n, want)
	}
}

const increment = `UPDATE mine SET n = n + 1 WHERE id = 1`

func testApplyAll(f sqlFixture) {
	other := fixture{f.T, f.store, newPartition()}
	batches := []store.Batch{
		{Partition: f.p, Ops: inserts(store.MaxBatchOps, nil)},
		{Partition: other.p, Ops: []store.Op{insert("k0", number(1)), remove("gone", "")}},
	}
	_, err := f.sql.ApplyAll(f.Context(), batches)
	if conflictKey(err) != "gone" {
		f.Fatalf("ApplyAll = %v, want a conflict on the missing row", err)
	}
	f.wantKeys(store.Range{})
	other.wantKeys(store.Range{})

	other.apply(insert("gone", nil))
	versions, err := f.sql.ApplyAll(f.Context(), batches)
	f.must(err)
	f.wantRow("k99", versions[0][99], nil)
	other.wantRow("k0", versions[1][0], number(1))
	other.wantNoRow("gone")

	_, err = f.sql.ApplyAll(f.Context(), slices.Repeat([]store.Batch{{Partition: f.p, Ops: []store.Op{upsert("a", nil)}}}, 2))
	_, ok := errors.AsType[*store.LimitError](err)
	if !ok {
		f.Errorf("a row in two batches: %v, want a LimitError", err)
	}
}

func testCommitAndRollback(f sqlFixture) {
	write := func() store.Transaction {
		tx := f.begin()
		f.exec(tx, increment)
		f.must(f.applyIn(tx, insert("a", nil)))
		_, err := tx.Get(f.Context(), f.p, "a")
		f.must(err)
		for _, err := range tx.Range(f.Context(), f.p, store.Range{}) {
			f.must(err)
			f.exec(tx, increment) // once, and with the connection free
		}
		f.wantNoRow("a")
		return tx
	}
	f.must(write().Rollback())
	f.wantNoRow("a")
	f.wantCount(0)

	tx := write()
	f.must(tx.Commit())
	f.must(tx.Rollback())
	f.wantKeys(store.Range{}, "a")
	f.wantCount(2)
}

func testConflictInTransaction(f sqlFixture) {
	f.apply(insert("b", nil))
	tx := f.begin()
	f.exec(tx, increment)
	err := f.applyIn(tx, insert("a", nil), insert("b", nil))
	if conflictKey(err) != "b" {
		f.Fatalf("ApplyAll = %v, want a conflict on b", err)
	}
	if tx.Commit() == nil {
		f.Error("a transaction was committed after a conflict")
	}
	f.wantKeys(store.Range{}, "b")
	f.wantCount(0)
	f.apply(insert("c", nil))
}

func testCancelledTransaction(f sqlFixture) {
	ctx, cancel := context.WithCancel(f.Context())
	defer cancel()
	tx, err := f.sql.Begin(ctx)
	f.must(err)
	f.must(f.applyIn(tx, insert("a", nil)))
	cancel()
	f.apply(insert("a", nil))
	if tx.Commit() == nil {
		f.Error("a cancelled transaction was committed")
	}
}

// testConcurrentTransactions runs more transactions than a pool has connections.
func testConcurrentTransactions(f sqlFixture) {
	const n = 40
	try := func(i int) error {
		tx, err := f.sql.Begin(f.Context())
		if err != nil {
			return err
		}
		_, execErr := tx.ExecContext(f.Context(), f.own(increment))
		outsideErr := rangeError(f.Context(), f.store, f.p, store.Range{Limit: 1})
		return errors.Join(execErr, outsideErr, f.applyIn(tx, insert(fmt.Sprint("k", i), nil)), tx.Commit())
	}
	together(n, func(i int) {
		err := try(i)
		for lostRace(err) {
			err = try(i)
		}
		if err != nil {
			f.Error(err)
		}
	})
	f.wantCount(n)
	rows := f.rows(store.Range{})
	if len(rows) != n {
		f.Errorf("%d rows, want %d", len(rows), n)
	}
}

func lostRace(err error) bool {
	var cause interface{ SQLState() string }
	return errors.As(err, &cause) && cause.SQLState() == "40001"
}

// testConditionsInTransaction tries every action on a row that exists, and on one that does not.
func testConditionsInTransaction(f sqlFixture) {
	f.apply(insert("a", nil))
	stale := f.rows(store.Range{})[0].Version
	f.apply(upsert("a", nil), insert("b", nil))
	current := f.rows(store.Range{})[0].Version
	replace := func(key string, version store.Version) store.Op {
		return store.Op{Action: store.Replace, Key: key, Version: version, Columns: number(2)}
	}
	for _, op := range []store.Op{insert("a", nil), replace("a", stale), remove("a", stale), replace("none", current), remove("none", current), remove("none", "")} {
		tx := f.begin()
		err := f.applyIn(tx, upsert("c", nil), op)
		if conflictKey(err) != op.Key {
			f.Errorf("%+v: %v, want a conflict", op, err)
		}
		f.must(tx.Rollback())
	}
	tx := f.begin()
	versions, err := tx.ApplyAll(f.Context(), []store.Batch{{Partition: f.p, Ops: []store.Op{replace("a", current), remove("b", ""), upsert("c", nil)}}})
	f.must(err)
	f.must(f.applyIn(tx, remove("c", versions[0][2])))
	f.must(tx.Commit())
	f.wantKeys(store.Range{}, "a")
	f.wantRow("a", versions[0][0], number(2))
}

func testJoin(f sqlFixture) {
	for _, end := range []func(*sql.Tx) error{(*sql.Tx).Rollback, (*sql.Tx).Commit} {
		theirs, err := f.db.BeginTx(f.Context(), nil)
		f.must(err)
		f.exec(theirs, increment)
		tx, err := f.sql.Join(f.Context(), theirs)
		f.must(err)
		f.must(f.applyIn(tx, insert("a", nil)))
		f.must(end(theirs))
		_, err = f.sql.Join(f.Context(), theirs)
		if err == nil {
			f.Error("joined a transaction that had ended")
		}
	}
	f.wantKeys(store.Range{}, "a")
	f.wantCount(1)
	_, err := f.sql.Join(f.Context(), nil)
	if err == nil {
		f.Error("joined no transaction")
	}
}

func testChanged(f sqlFixture) {
	ways := map[string]func(tx store.Transaction, query string){
		"Exec": func(tx store.Transaction, query string) { f.exec(tx, query) },
		"QueryRow": func(tx store.Transaction, query string) {
			err := tx.QueryRowContext(f.Context(), f.own(query)).Scan(new(int))
			if !errors.Is(err, sql.ErrNoRows) {
				f.must(err)
			}
		},
		"Query": func(tx store.Transaction, query string) {
			rows, err := tx.QueryContext(f.Context(), f.own(query))
			f.must(err)
			rows.Next()
			f.must(rows.Close())
		},
		"Prepare": func(tx store.Transaction, query string) {
			stmt, err := tx.PrepareContext(f.Context(), f.own(query))
			f.must(err)
			f.must(f.applyIn(tx, upsert("between", nil)))
			_, err = stmt.ExecContext(f.Context())
			f.must(errors.Join(err, stmt.Close()))
		},
	}
	for query, want := range map[string]bool{
		`SELECT n FROM mine`:                                                                    false,
		`UPDATE mine SET n = 1 WHERE id = 2`:                                                    false,
		`DELETE FROM mine WHERE id = 2 RETURNING id`:                                            false,
		`INSERT INTO mine VALUES (1, 5) ON CONFLICT DO NOTHING RETURNING id`:                    false,
		`INSERT INTO mine VALUES (1, 5) ON CONFLICT (id) DO UPDATE SET n = 5 WHERE mine.n = 99`: false,
		`INSERT INTO mine VALUES (2, 5) RETURNING id`:                                           true,
		`DELETE FROM mine`: true,
		increment:          true,
	} {
		for way, run := range ways {
			tx := f.begin()
			f.must(f.applyIn(tx, upsert("before", nil)))
			run(tx, query)
			f.must(f.applyIn(tx, upsert("after", nil)))
			got, err := tx.Changed(f.Context())
			if err != nil || got != want {
				f.Errorf("%s of %s: Changed = %t, %v, want %t", way, query, got, err, want)
			}
			f.must(tx.Rollback())
		}
	}
}

func testReadableWithSQL(f sqlFixture) {
	f.apply(insert("é", store.Columns{"Name": store.String("Ada")}))
	var partition, key, name string
	f.must(f.db.QueryRowContext(f.Context(), `SELECT partition_key, row_key, columns->>'Name' FROM onceward_rows WHERE table_name = $1`,
		strings.ToLower(f.p.Table)).Scan(&partition, &key, &name))
	if partition != "p" || key != "é" || name != "Ada" {
		f.Errorf("SQL reads %q, %q, %q", partition, key, name)
	}
}
