package sqlstore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"math"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/store"
)

// onEveryRoute runs a test with a rig for each way to reach PostgreSQL, and the proxy that it goes through.
func onEveryRoute(t *testing.T, test func(r *rig, proxy *cutter)) {
	for _, route := range []struct {
		name       string
		pooled     bool
		parameters string
	}{
		{name: "direct"},
		{name: "simple protocol", parameters: "&default_query_exec_mode=simple_protocol"},
		{name: "PgBouncer", pooled: true},
		{name: "PgBouncer with a search path", pooled: true, parameters: "&search_path=shop"},
	} {
		t.Run(route.name, func(t *testing.T) {
			address := testenv.Postgres(t)
			_, err := openServices(t, address).Store.(store.SQL).DB().Exec(`CREATE SCHEMA shop`)
			must(t, err)
			r := &rig{database: newDatabase(t, address+route.parameters)}
			if route.pooled {
				address = testenv.PgBouncer(t, address)
			}
			proxy := new(cutter)
			test(r.start(proxy.start(t, address)+route.parameters), proxy)
		})
	}
}

func TestCommitWithOneStatementMakesThreeRoundTrips(t *testing.T) {
	returning := func(id string) work {
		return func(ctx context.Context, _ *onceward.Tx, db store.Querier) error {
			return db.QueryRowContext(ctx, insertOrder+` RETURNING id`, id).Scan(new(string))
		}
	}
	onEveryRoute(t, func(r *rig, proxy *cutter) {
		// The least of several leaves out preparing the statements, and what is done in the background.
		least := func(name string, do func(id string) work) int64 {
			trips := int64(math.MaxInt64)
			for i := range 10 {
				id := fmt.Sprint(name, i)
				before := proxy.trips.Load()
				r.wantCommit(id, true, do(id))
				trips = min(trips, proxy.trips.Load()-before)
			}
			return trips
		}
		if got := least("exec", func(id string) work { return statement(insertOrder, id) }); got != 3 {
			r.Errorf("with an INSERT: %d round trips, want 3", got)
		}
		// Only the database can say whether a query wrote anything.
		if got := least("query", returning); got != 4 {
			r.Errorf("with a query: %d round trips, want 4", got)
		}
	})
}

// COMMIT is already on its way when the receipt turns out to be there.
func TestDuplicateKeepsNoneOfItsStatements(t *testing.T) {
	onEveryRoute(t, func(r *rig, _ *cutter) {
		for delivery := range 3 {
			r.wantCommit("a", delivery == 0, statement(takeOne, "tea"))
		}
		r.wantCommit("b", true, statement(takeOne, "tea"))
		if r.taken() != 2 {
			r.Errorf("%d taken, want 2", r.taken())
		}
	})
}

func TestRefusedCommitKeepsNothing(t *testing.T) {
	onEveryRoute(t, func(r *rig, _ *cutter) {
		_, err := r.db.Exec(`CREATE TABLE lines (id text REFERENCES orders DEFERRABLE INITIALLY DEFERRED)`)
		must(r.T, err)
		_, err = r.commit("a", inTurn(statement(takeOne, "tea"), statement(`INSERT INTO lines VALUES ('no such order')`)))
		if err == nil || r.taken() != 0 || r.own("r") != 0 {
			r.Errorf("got %v, with %d taken and %d receipts", err, r.taken(), r.own("r"))
		}
		r.wantCommit("a", true, statement(takeOne, "tea"))
	})
}

// BEGIN is sent only with whatever comes first.
func TestFirstStatementIsInsideTheTransaction(t *testing.T) {
	onEveryRoute(t, func(r *rig, _ *cutter) {
		for want, first := range map[string]string{
			"serializable":   `SET LOCAL work_mem = '8MB'`,
			"read committed": `SET TRANSACTION ISOLATION LEVEL READ COMMITTED`,
		} {
			var level string
			_, err := r.commit(want, inTurn(statement(first), statement(takeOne, "tea"), func(ctx context.Context, _ *onceward.Tx, db store.Querier) error {
				must(r.T, db.QueryRowContext(ctx, `SHOW transaction_isolation`).Scan(&level))
				return errRefused
			}))
			if !errors.Is(err, errRefused) || level != want || r.taken() != 0 {
				r.Errorf("after %s: got %v, at level %s, with %d taken", first, err, level, r.taken())
			}
		}
	})
}

func TestNoStatementRunsAfterTheCommit(t *testing.T) {
	address := testenv.Postgres(t)
	d := newDatabase(t, address)
	tx, err := openServices(t, address).Store.(store.SQL).Begin(t.Context())
	must(t, err)
	stmt, err := tx.PrepareContext(t.Context(), takeOne)
	must(t, err)
	defer stmt.Close()
	_, err = stmt.ExecContext(t.Context(), "tea")
	must(t, err)
	rows := store.Batch{Partition: store.Partition{Table: "shops", Key: "main"}, Ops: []store.Op{{Action: store.Upsert, Key: "a"}}}
	_, err = (&db.Transaction{Transaction: tx}).CommitWith(t.Context(), db.Change{Batch: rows})
	must(t, err)

	_, errPrepared := stmt.ExecContext(t.Context(), "tea")
	_, err = tx.ExecContext(t.Context(), takeOne, "tea")
	if errPrepared == nil || !errors.Is(err, sql.ErrTxDone) || d.taken() != 1 {
		t.Errorf("got %v and %v, with %d taken", errPrepared, err, d.taken())
	}
}
