package postgres

import (
	"context"
	"database/sql/driver"
	"errors"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/onceward/onceward/internal/storage/sqlstore"
)

// idle is the status of a connection that is in no transaction.
const idle = 'I'

// isPooled reports whether conn leads to a pooler, which greets each client with a
// made-up process id because no one server process is that client's.
func isPooled(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var pid int64
	err := conn.QueryRow(ctx, `SELECT pg_backend_pid()`, pgx.QueryExecModeSimpleProtocol).Scan(&pid)
	return pid != int64(conn.PgConn().PID()), err
}

// suitPgBouncer removes what PgBouncer refuses at login, and what it would leave
// behind on one server connection: named prepared statements.
func suitPgBouncer(config *pgx.ConnConfig) {
	delete(config.RuntimeParams, searchPath)
	mode := config.DefaultQueryExecMode
	if mode == pgx.QueryExecModeCacheStatement || mode == pgx.QueryExecModeDescribeExec {
		config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
}

// pooledConn is a connection whose every transaction may run in another session,
// so it keeps nothing in one. It sets the URL's search path in each transaction.
type pooledConn struct {
	*stdlibConn
	setPath string // a statement, or empty if the URL has no search path
}

// stdlibConn is an alias so that the embedded field does not hide the method Conn.
type stdlibConn = stdlib.Conn

var schemaNames = regexp.MustCompile(`"((?:[^"]|"")+)"|[^,\s]+`)

func newPooledConn(conn *stdlib.Conn, path string) *pooledConn {
	var names []string
	for _, match := range schemaNames.FindAllStringSubmatch(path, -1) {
		name := match[0]
		quoted := match[1] != ""
		if !quoted {
			name = pgx.Identifier{strings.Map(lowerASCII, name)}.Sanitize()
		}
		names = append(names, name)
	}
	if len(names) == 0 {
		return &pooledConn{stdlibConn: conn}
	}
	return &pooledConn{conn, `SET LOCAL search_path = ` + strings.Join(names, ", ")}
}

// lowerASCII folds a letter of an unquoted name as PostgreSQL does.
func lowerASCII(r rune) rune {
	if 'A' <= r && r <= 'Z' {
		return r + 'a' - 'A'
	}
	return r
}

// BeginTx implements driver.ConnBeginTx.
func (c *pooledConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	tx, err := c.stdlibConn.BeginTx(ctx, options)
	if err != nil || c.setPath == "" {
		return tx, err
	}
	_, err = c.Conn().Exec(ctx, c.setPath)
	if err != nil {
		return nil, errors.Join(err, tx.Rollback())
	}
	return tx, nil
}

// enclose gives a statement outside a transaction one of its own, if it needs the
// search path. The function end takes the statement's error, and adds that of the commit.
func (c *pooledConn) enclose(ctx context.Context, query string) (end func(error) error, err error) {
	leaveOpen := func(err error) error { return err }
	if c.setPath == "" || c.Conn().PgConn().TxStatus() != idle {
		return leaveOpen, nil
	}
	tx, err := c.Conn().BeginTx(ctx, pgx.TxOptions{BeginQuery: `BEGIN; ` + c.setPath})
	verb := sqlstore.Verb(query)
	if err != nil || verb == "BEGIN" || verb == "START" {
		return leaveOpen, err // the caller will end a transaction that it begins
	}
	return func(err error) error {
		if err != nil {
			_ = tx.Rollback(ctx) // pgx closes the connection if this fails
			return err
		}
		return tx.Commit(ctx)
	}, nil
}

// ExecContext implements driver.ExecerContext.
func (c *pooledConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	end, err := c.enclose(ctx, query)
	if err != nil {
		return nil, err
	}
	result, err := c.stdlibConn.ExecContext(ctx, query, args)
	return result, end(err)
}

// QueryContext implements driver.QueryerContext.
func (c *pooledConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	end, err := c.enclose(ctx, query)
	if err != nil {
		return nil, err
	}
	rows, err := c.stdlibConn.QueryContext(ctx, query, args)
	if err != nil {
		return nil, end(err)
	}
	return enclosedRows{rows.(*stdlib.Rows), end}, nil
}

// enclosedRows ends its statement's transaction when it is closed, as it is after its last row.
type enclosedRows struct {
	*stdlib.Rows
	end func(error) error
}

// Close implements driver.Rows.
func (r enclosedRows) Close() error { return r.end(r.Rows.Close()) }

// PrepareContext implements driver.ConnPrepareContext. The statement is sent anew each time it runs.
func (c *pooledConn) PrepareContext(_ context.Context, query string) (driver.Stmt, error) {
	return unprepared{conn: c, query: query}, nil
}

type unprepared struct {
	driver.Stmt // for Exec and Query, which database/sql never calls
	conn        *pooledConn
	query       string
}

// NumInput implements driver.Stmt. It leaves counting the arguments to pgx.
func (unprepared) NumInput() int { return -1 }

// Close implements driver.Stmt.
func (unprepared) Close() error { return nil }

// ExecContext implements driver.StmtExecContext.
func (s unprepared) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	return s.conn.ExecContext(ctx, s.query, args)
}

// QueryContext implements driver.StmtQueryContext.
func (s unprepared) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	return s.conn.QueryContext(ctx, s.query, args)
}
