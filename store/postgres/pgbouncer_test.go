package postgres_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/postgres"
	"github.com/onceward/onceward/store/storetest"
)

func TestConformanceThroughPgBouncer(t *testing.T) {
	for _, parameters := range []string{"", "&search_path=shop"} {
		direct := testenv.Postgres(t)
		exec(t, open(t, direct).DB(), `CREATE SCHEMA shop`)
		pooled := testenv.PgBouncer(t, direct) + parameters
		storetest.RunSQL(t, func(t *testing.T) (store.SQL, *sql.DB) {
			s := open(t, pooled)
			return s, s.DB()
		})
		if parameters == "" {
			storetest.Run(t, func(t *testing.T) store.Store { return open(t, pooled) })
		}
	}
}

func TestDirectConnectionKeepsPreparedStatements(t *testing.T) {
	s := open(t, testenv.Postgres(t))
	_, err := s.Apply(t.Context(), stock, upsert)
	must(t, err)
	if count(t, s.DB(), `SELECT count(*) FROM pg_prepared_statements WHERE statement LIKE 'SELECT onceward_apply(%'`) != 1 {
		t.Error("the write is not a prepared statement")
	}
}

func TestSearchPathNamesTheSameTablesThroughPgBouncer(t *testing.T) {
	for _, test := range []struct{ schema, path, setting string }{
		{`shop`, `Shop`, ""},
		{`"my-shop"`, `$user, my-shop,public`, ""},
		{`"A, ""b"";"`, `"A, ""b"";"`, ""},
		{`shop`, `shop`, "ignore_startup_parameters = search_path"},
	} {
		database, path := testenv.Postgres(t), "&search_path="+url.PathEscape(test.path)
		bouncer := testenv.PgBouncer(t, database, test.setting, "default_pool_size = 1")
		direct, pooled := open(t, database+path), open(t, bouncer+path)
		exec(t, direct.DB(), `CREATE SCHEMA `+test.schema+`; `+createMine+`; CREATE TABLE late (id integer REFERENCES mine DEFERRABLE INITIALLY DEFERRED)`)
		versions, err := direct.Apply(t.Context(), stock, upsert)
		must(t, err)

		_, err = pooled.Apply(t.Context(), stock, []store.Op{{Action: store.Replace, Key: "a", Version: versions[0]}})
		must(t, err)
		must(t, incrementRow(t.Context(), pooled, 1, func() {}))
		exec(t, pooled.DB(), increment, 1)
		count(t, pooled.DB(), `UPDATE mine SET n = n + 1 WHERE id = 1 RETURNING n`)
		conn, err := pooled.DB().Conn(t.Context())
		must(t, err)
		for _, query := range []string{`BEGIN`, `UPDATE mine SET n = 99`, `ROLLBACK`} {
			exec(t, conn, query)
		}
		must(t, conn.Close())

		rows, err := pooled.DB().QueryContext(t.Context(), `INSERT INTO late VALUES (99) RETURNING id`)
		must(t, err)
		for rows.Next() {
			must(t, rows.Scan(new(int)))
		}
		if rows.Err() == nil {
			t.Error("a query whose commit was refused reported no error")
		}

		if n := count(t, direct.DB(), `SELECT n FROM `+test.schema+`.mine WHERE id = 1`); n != 3 {
			t.Errorf("%s: %d increments, want 3", test.path, n)
		}
		if count(t, open(t, bouncer).DB(), `SELECT count(to_regclass('onceward_rows'))`) != 0 {
			t.Errorf("%s: another client of the same server connection finds Onceward's tables", test.path)
		}
	}
}

func TestRoleChoosesTheSchemaThroughPgBouncer(t *testing.T) {
	database := testenv.Postgres(t)
	direct := open(t, database).DB()
	exec(t, direct, `CREATE SCHEMA shop; DO $$ BEGIN EXECUTE format('ALTER ROLE postgres IN DATABASE %I SET search_path = shop', current_database()); END $$`)
	_, err := open(t, testenv.PgBouncer(t, database)).Apply(t.Context(), stock, upsert)
	must(t, err)
	if count(t, direct, `SELECT count(*) FROM shop.onceward_rows`) != 1 {
		t.Error("the row is not in the role's schema")
	}
}

func TestCallersPoolThroughPgBouncer(t *testing.T) {
	db, err := sql.Open("pgx", testenv.PgBouncer(t, testenv.Postgres(t))+"&default_query_exec_mode=exec")
	must(t, err)
	defer db.Close()
	db.SetMaxOpenConns(10)
	storetest.RunSQL(t, func(*testing.T) (store.SQL, *sql.DB) { return postgres.New(db), db })
}

// Each transaction needs a second connection, and together they could hold all of PgBouncer's.
func TestTransactionsDoNotDeadlockOnPgBouncersPool(t *testing.T) {
	t.Parallel()
	s := open(t, testenv.PgBouncer(t, testenv.Postgres(t), "default_pool_size = 8"))
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var first []store.Transaction
	for range 8 {
		tx := begin(t, s)
		exec(t, tx, `SELECT 1`) // It takes one of PgBouncer's connections only now.
		first = append(first, tx)
	}
	var gaveWay atomic.Bool
	together(len(first), func(i int) {
		if _, err := first[i].Get(ctx, stock, "a"); lostRace(err) {
			gaveWay.Store(true)
		} else if !errors.Is(err, store.ErrNotFound) {
			t.Error(err)
		}
		_ = first[i].Rollback()
	})
	if limit := s.DB().Stats().MaxOpenConnections; !gaveWay.Load() || limit >= 20 {
		t.Errorf("gave way = %t and the pool's limit is %d, want a lost race and a smaller pool", gaveWay.Load(), limit)
	}
	together(60, func(i int) {
		p := store.Partition{Table: "stock", Key: fmt.Sprint(i)}
		_, err := s.Apply(ctx, p, upsert)
		if err := errors.Join(err, rewrite(ctx, s, p)); err != nil {
			t.Error(err)
		}
	})
}
