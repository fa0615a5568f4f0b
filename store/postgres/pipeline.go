package postgres

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"

	"github.com/jackc/pgx/v5"
)

// On the store's own pool, a transaction spends no round trip on BEGIN or on COMMIT.
// BEGIN travels with the store's first query, and COMMIT with its rows. database/sql
// cannot express that, so the connection that it is given does.

const beginSerializable = `BEGIN ISOLATION LEVEL SERIALIZABLE`

// driverConn is what pgx's connection offers database/sql, directly or through PgBouncer.
type driverConn interface {
	driver.Conn
	driver.ConnBeginTx
	driver.ConnPrepareContext
	driver.ExecerContext
	driver.QueryerContext
	driver.NamedValueChecker
	driver.Pinger
	driver.SessionResetter
	Conn() *pgx.Conn
}

// phase is how far the store's transaction on a connection has come.
type phase int

const (
	outside  phase = iota // There is none, though there may be one of the user's own.
	promised              // database/sql has begun it, and the server has not been told.
	begun                 // It is open on the server.
	ended                 // It has ended on the server, and database/sql has not been told.
)

// pipelinedConn is a connection that can send several statements of a transaction at once.
// database/sql never calls it from two goroutines at a time.
type pipelinedConn struct {
	driverConn
	opening []string // the statements that begin a transaction

	phase   phase
	attempt *attempt
}

func newPipelinedConn(conn driverConn) *pipelinedConn {
	c := &pipelinedConn{driverConn: conn, opening: []string{beginSerializable}}
	pooled, ok := conn.(*pooledConn)
	if ok && pooled.setPath != "" {
		c.opening = append(c.opening, pooled.setPath)
	}
	return c
}

// BeginTx implements driver.ConnBeginTx. For a transaction of the store's, it sends nothing yet.
func (c *pipelinedConn) BeginTx(ctx context.Context, options driver.TxOptions) (driver.Tx, error) {
	a, ours := ctx.Value(attemptKey{}).(*attempt)
	if !ours {
		return c.driverConn.BeginTx(ctx, options)
	}
	if c.Conn().IsClosed() {
		return nil, driver.ErrBadConn
	}
	c.phase = promised
	c.attempt = a
	return pipelinedTx{ctx: ctx, conn: c}, nil
}

// pipeline is statements that go in one round trip. The server skips those that follow one that fails.
type pipeline struct {
	statements pgx.Batch
	commits    bool // The last of them is COMMIT.
}

// sendIn sends the pipeline in a transaction of the store's own pool. It goes to the connection
// as the argument of a statement, so that database/sql keeps other statements out meanwhile.
func (p *pipeline) sendIn(ctx context.Context, tx *sql.Tx) error {
	_, err := tx.ExecContext(ctx, "", p)
	return err
}

// send sends a pipeline, after the statements that begin the transaction if those are still owed.
func (c *pipelinedConn) send(ctx context.Context, p *pipeline) error {
	var batch pgx.Batch
	if c.phase == promised {
		for _, statement := range c.opening {
			batch.Queue(statement)
		}
	}
	batch.QueuedQueries = append(batch.QueuedQueries, p.statements.QueuedQueries...)
	err := c.Conn().SendBatch(ctx, &batch).Close()
	c.attempt.note(err) // The tracer sees no batch.
	switch {
	case err == nil && p.commits:
		c.phase = ended
	case c.Conn().PgConn().TxStatus() != idle:
		c.phase = begun
		c.Conn().PgConn().CustomData()[attemptData] = c.attempt
	case c.phase == begun: // COMMIT was refused, and that has ended the transaction.
		c.phase = ended
	}
	return err
}

// admit sees that a statement of the store's transaction never runs outside it, where it would be committed alone.
func (c *pipelinedConn) admit(ctx context.Context) error {
	switch c.phase {
	case promised:
		return c.send(ctx, &pipeline{})
	case ended:
		return sql.ErrTxDone
	default:
		return nil
	}
}

// ExecContext implements driver.ExecerContext.
func (c *pipelinedConn) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	if len(args) == 1 && c.phase != ended {
		p, ok := args[0].Value.(*pipeline)
		if ok {
			return driver.ResultNoRows, c.send(ctx, p)
		}
	}
	err := c.admit(ctx)
	if err != nil {
		return nil, err
	}
	return c.driverConn.ExecContext(ctx, query, args)
}

// QueryContext implements driver.QueryerContext.
func (c *pipelinedConn) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	err := c.admit(ctx)
	if err != nil {
		return nil, err
	}
	return c.driverConn.QueryContext(ctx, query, args)
}

// PrepareContext implements driver.ConnPrepareContext.
func (c *pipelinedConn) PrepareContext(ctx context.Context, query string) (driver.Stmt, error) {
	err := c.admit(ctx)
	if err != nil {
		return nil, err
	}
	stmt, err := c.driverConn.PrepareContext(ctx, query)
	if err != nil {
		return nil, err
	}
	return admittedStmt{Stmt: stmt, conn: c}, nil
}

// admittedStmt is a prepared statement that passes through admit, as any other does.
type admittedStmt struct {
	driver.Stmt
	conn *pipelinedConn
}

// ExecContext implements driver.StmtExecContext.
func (s admittedStmt) ExecContext(ctx context.Context, args []driver.NamedValue) (driver.Result, error) {
	err := s.conn.admit(ctx)
	if err != nil {
		return nil, err
	}
	return s.Stmt.(driver.StmtExecContext).ExecContext(ctx, args)
}

// QueryContext implements driver.StmtQueryContext.
func (s admittedStmt) QueryContext(ctx context.Context, args []driver.NamedValue) (driver.Rows, error) {
	err := s.conn.admit(ctx)
	if err != nil {
		return nil, err
	}
	return s.Stmt.(driver.StmtQueryContext).QueryContext(ctx, args)
}

// pipelinedTx ends the store's transaction, if the server has it open.
type pipelinedTx struct {
	ctx  context.Context
	conn *pipelinedConn
}

// Commit implements driver.Tx.
func (t pipelinedTx) Commit() error { return t.end("COMMIT") }

// Rollback implements driver.Tx.
func (t pipelinedTx) Rollback() error { return t.end("ROLLBACK") }

func (t pipelinedTx) end(statement string) error {
	isOpen := t.conn.phase == begun
	t.conn.phase = outside
	t.conn.attempt = nil
	if !isOpen {
		return nil
	}
	conn := t.conn.Conn()
	tag, err := conn.Exec(t.ctx, statement)
	if err != nil && conn.PgConn().TxStatus() != idle {
		// Only closing the connection is sure to free the transaction's locks.
		return errors.Join(err, conn.Close(t.ctx))
	}
	if err == nil && tag.String() != statement { // PostgreSQL answers so to the COMMIT of a transaction that has failed.
		return pgx.ErrTxCommitRollback
	}
	return err
}
