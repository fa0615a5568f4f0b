// Package postgres keeps rows in PostgreSQL 13 or later, through pgx and database/sql.
//
// Importing it lets ONCEWARD_STORE be a postgres:// URL:
//
//	import _ "github.com/onceward/onceward/store/postgres"
//
// On first use it creates the tables onceward_schema and onceward_rows, and three
// functions, in the first schema of the search path. Any number of instances may
// start at once. A write of any size is one round trip and one commit, and rows
// can be read with plain SQL:
//
//	SELECT row_key, columns->>'Free' FROM onceward_rows WHERE table_name = 'stock';
package postgres

import (
	"cmp"
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/onceward/onceward/internal/storage/sqlstore"
	"github.com/onceward/onceward/store"
)

const (
	poolSizeParameter = "pool_max_conns" // as pgxpool spells it
	defaultPoolSize   = 20
	connectTimeout    = 10 * time.Second
)

var (
	//go:embed schema1.sql
	schema1 string
	//go:embed schema2.sql
	schema2 string
)

var schema = sqlstore.Schema{
	Exists: `SELECT EXISTS (SELECT FROM pg_class WHERE relname = 'onceward_schema' AND pg_table_is_visible(oid))`,
	Lock:   `SELECT pg_advisory_xact_lock(hashtext('onceward_schema'))`,
	Steps:  []string{schema1, schema2},
}

// writeCount sums the connection's row counters over all but the system's tables.
// Where the counters are turned off, a transaction that has an id counts as having
// written, although locking a row also gives it one. The clock then makes every answer differ.
const writeCount = `(
SELECT CASE WHEN current_setting('track_counts')::boolean
	THEN sum(pg_stat_get_xact_tuples_inserted(oid) + pg_stat_get_xact_tuples_updated(oid) + pg_stat_get_xact_tuples_deleted(oid))
	WHEN pg_current_xact_id_if_assigned() IS NULL THEN 0
	ELSE extract(epoch FROM clock_timestamp()) * 1e6
END::bigint FROM pg_class WHERE oid >= 16384 AND relkind = 'r')`

func init() {
	open := func(url string) (store.Store, error) {
		s, err := Open(url)
		if err != nil {
			return nil, err
		}
		return s, nil
	}
	store.Register("postgres", open)
	store.Register("postgresql", open)
}

// Store is a store.SQL in one PostgreSQL database.
type Store struct {
	store.SQL
	store.Scanner
	connector *connector // nil if the pool is the caller's
}

// Open returns a store with a pool of its own, and connects on first use. The
// URL takes pgx's parameters, and pool_max_conns, which defaults to 20.
func Open(url string) (*Store, error) {
	config, err := pgx.ParseConfig(url)
	file, ok := errors.AsType[*fs.PathError](err)
	if ok {
		return nil, fmt.Errorf("the PostgreSQL URL names a file that cannot be read: %w", file)
	}
	if err != nil { // its text can quote part of a mistyped password
		return nil, errors.New("the PostgreSQL URL is not valid: write postgres://USER:PASSWORD@HOST:PORT/DATABASE?sslmode=MODE, with special characters percent-encoded")
	}
	size := defaultPoolSize
	text, ok := config.RuntimeParams[poolSizeParameter]
	if ok {
		delete(config.RuntimeParams, poolSizeParameter)
		size, err = strconv.Atoi(text)
		if err != nil || size < 2 {
			return nil, fmt.Errorf("%s in the PostgreSQL URL must be a number, at least 2", poolSizeParameter)
		}
	}
	if config.ConnectTimeout == 0 {
		config.ConnectTimeout = connectTimeout
	}
	config.Tracer = raceTracer{}
	c := &connector{config: config}
	p := newPool(c, size)
	return newStore(p.db, newTransactions(p.db, p, true), c), nil
}

// New returns a store on the caller's pool, which must use pgx's driver. Sizing
// that pool, signing in, lock_timeout and PgBouncer are then up to the caller.
func New(db *sql.DB) *Store {
	size := cmp.Or(db.Stats().MaxOpenConnections, allRoom)
	return newStore(db, newTransactions(db, fixedSize(size), false), nil)
}

func newStore(db *sql.DB, t *transactions, c *connector) *Store {
	rows := sqlstore.New(sqlstore.Database{
		Pool:   db,
		Schema: schema,
		Select: `SELECT * FROM onceward_read($1, $2, $3)`,
		Query:  db.QueryContext, // pgx prepares each statement once per connection
		Apply: func(ctx context.Context, writes []sqlstore.Write) error {
			return apply(ctx, db, applyAlone, writes)
		},
		ApplyIn: func(ctx context.Context, tx *sql.Tx, writes []sqlstore.Write) error {
			return apply(ctx, tx, applyInTransaction, writes)
		},
		Spoil:       spoil,
		Begin:       t.begin,
		CountWrites: `SELECT ` + writeCount,
	})
	return &Store{SQL: rows, Scanner: rows, connector: c}
}

// Close closes the pool that Open made. It leaves one given to New open.
func (s *Store) Close() error {
	if s.connector == nil {
		return nil
	}
	return s.DB().Close()
}

// spoil relies on PostgreSQL's refusal to commit after any error of its own.
func spoil(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, `DO $$ BEGIN RAISE 'Onceward could not store this transaction''s events'; END $$`)
	_, fromServer := errors.AsType[*pgconn.PgError](err)
	if fromServer {
		return nil
	}
	return cmp.Or(err, errors.New("the database is not PostgreSQL"))
}
