package oncetest

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/onceward/onceward/store"
)

// connector is the database/sql driver behind onceward.DB. Each statement outside a transaction is a step.
type connector struct{ *process }

func (c connector) Connect(context.Context) (driver.Conn, error) { return c.Open("") }
func (c connector) Open(string) (driver.Conn, error)             { return &conn{process: c.process}, nil }
func (c connector) Driver() driver.Driver                        { return c }

type conn struct {
	driver.Conn // nil: database/sql calls BeginTx, never Begin
	process     *process
	tx          *transaction // that the handler began itself
	txCtx       context.Context
}

func (c *conn) Prepare(query string) (driver.Stmt, error) {
	return statement{conn: c, query: query}, nil
}

func (c *conn) Close() error { return nil }

func (c *conn) BeginTx(ctx context.Context, _ driver.TxOptions) (_ driver.Tx, err error) {
	c.txCtx = ctx
	c.tx, err = c.process.begin(ctx, "begin the handler's own transaction")
	return c, err
}

func (c *conn) Commit() error {
	err := c.process.do(c.txCtx, step{what: "commit the handler's own transaction"}, func() error { return c.tx.keep(c.txCtx) })
	return errors.Join(err, c.Rollback())
}

func (c *conn) Rollback() error {
	defer func() { c.tx = nil }()
	return c.tx.Rollback()
}

type statement struct {
	driver.Stmt // nil: database/sql calls the methods that take a context
	conn        *conn
	query       string
}

func (statement) Close() error  { return nil }
func (statement) NumInput() int { return -1 }

func (s statement) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return run(ctx, s, args, func(on store.Querier, args []any) (driver.Result, error) {
		return on.ExecContext(ctx, s.query, args...)
	})
}

func (s statement) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return run(ctx, s, args, func(on store.Querier, args []any) (driver.Rows, error) { return readAll(ctx, on, s.query, args...) })
}

func run[T any](ctx context.Context, s statement, named []driver.NamedValue, do func(store.Querier, []any) (T, error)) (T, error) {
	args := make([]any, len(named))
	for i, arg := range named {
		args[i] = sql.Named(arg.Name, arg.Value)
	}
	if s.conn.tx != nil {
		return do(s.conn.tx, args)
	}
	w := s.conn.process.world
	what := fmt.Sprintf("SQL %.60q", strings.Join(strings.Fields(s.query), " "))
	// One in a commit's closure goes ahead, since the open transaction may be waiting for it.
	alone := step{what: what, detail: fmt.Sprint(args), yields: placeOf(ctx).commit == "", on: onSQL}
	return fetch(ctx, s.conn.process, alone, func() (T, error) {
		result, err := do(w.db.pool, args)
		return result, errors.Join(err, w.noteTables(ctx))
	})
}

// result is all of a query's rows, so that it holds nothing open between steps.
type result struct {
	columns []string
	rows    [][]driver.Value
}

func readAll(ctx context.Context, on store.Querier, query string, args ...any) (*result, error) {
	rows, err := on.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	r := &result{}
	r.columns, err = rows.Columns()
	if err != nil {
		return nil, err
	}
	for rows.Next() {
		values := make([]driver.Value, len(r.columns))
		targets := make([]any, len(r.columns))
		for i := range values {
			targets[i] = (*any)(&values[i])
		}
		err := rows.Scan(targets...)
		if err != nil {
			return nil, err
		}
		r.rows = append(r.rows, values)
	}
	return r, rows.Err()
}

func (r *result) Columns() []string { return r.columns }
func (r *result) Close() error      { return nil }

func (r *result) Next(into []driver.Value) error {
	if len(r.rows) == 0 {
		return io.EOF
	}
	copy(into, r.rows[0])
	r.rows = r.rows[1:]
	return nil
}
