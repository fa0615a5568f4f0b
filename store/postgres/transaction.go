package postgres

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"golang.org/x/sync/semaphore"

	"github.com/onceward/onceward/internal/storage/sqlstore"
)

const (
	// lockWait is how long a transaction may hold a connection while it waits for a lock.
	lockWait = 100 * time.Millisecond
	// readWait is how long it may hold one while it waits for a second, to read rows on.
	readWait = 2 * time.Second
	// abandonedAfter is how long one that has no deadline may stay idle.
	abandonedAfter = time.Minute

	// allRoom is the size of a semaphore whose holders each take a share, so that
	// their number can follow the size of the pool.
	allRoom = 1 << 30
)

// These are the SQLSTATE codes that the store acts on.
const (
	serializationFailure = "40001"
	deadlockDetected     = "40P01"
	lockNotAvailable     = "55P03"
	inFailedTransaction  = "25P02"
	tooManyConnections   = "53300"
)

// setup sets the two timeouts for one transaction, which also works through
// PgBouncer. It keeps a value that the user has chosen.
const setup = `SELECT ` + writeCount + `,
	CASE current_setting('idle_in_transaction_session_timeout') WHEN '0' THEN set_config('idle_in_transaction_session_timeout', $1, true) END,
	CASE current_setting('lock_timeout') WHEN '0' THEN set_config('lock_timeout', $2, true) END`

// transactions begins serialisable transactions, and keeps them from filling the pool.
type transactions struct {
	db       *sql.DB
	pool     sizer
	ownPool  bool                // The store made the pool, so its connections take pipelines.
	open     *semaphore.Weighted // held by open transactions
	retrying *semaphore.Weighted // held by those that are about to try a lock again
}

// sizer is the size of a pool.
type sizer interface {
	currentLimit() int
	// backOff is told that a transaction could not get a second connection.
	backOff()
}

// fixedSize is the size of the caller's pool, which the store does not change.
type fixedSize int

func (n fixedSize) currentLimit() int { return int(n) }
func (fixedSize) backOff()            {}

func newTransactions(db *sql.DB, pool sizer, ownPool bool) *transactions {
	return &transactions{db, pool, ownPool, semaphore.NewWeighted(allRoom), semaphore.NewWeighted(allRoom)}
}

// enter waits until the holders of room would use at most so many quarters of the pool.
func (t *transactions) enter(ctx context.Context, room *semaphore.Weighted, quarters int) (leave func(), err error) {
	share := func() int64 { return allRoom / max(1, int64(t.pool.currentLimit())*int64(quarters)/4) }
	for {
		taken := share()
		err := room.Acquire(ctx, taken)
		if err != nil {
			return nil, fmt.Errorf("waiting for one of the pool's %d connections: %w", t.pool.currentLimit(), err)
		}
		if taken >= share() {
			return func() { room.Release(taken) }, nil
		}
		room.Release(taken) // the pool shrank during the wait
	}
}

func (t *transactions) begin(ctx context.Context) (sqlstore.Begun, error) {
	// If transactions held the whole pool, one that read outside itself would wait for ever.
	leave, err := t.enter(ctx, t.open, 3)
	if err != nil {
		return sqlstore.Begun{}, err
	}
	a := &attempt{db: t.db, pool: t.pool}
	tx, err := t.db.BeginTx(context.WithValue(ctx, attemptKey{}, a), &sql.TxOptions{Isolation: sql.LevelSerializable})
	if err != nil {
		leave()
		return sqlstore.Begun{}, err
	}
	var end context.CancelFunc
	a.open, end = context.WithCancel(ctx)
	begun := sqlstore.Begun{
		Tx: tx, Lost: a.lost, Query: a.queryOutside,
		Setup: func(statement context.Context) (int64, error) { return t.setUp(statement, tx, idleLimit(ctx)) },
		Leave: func() {
			end()
			leave()
			if a.blocked.Load() {
				t.pace(ctx)
			}
		},
	}
	if t.ownPool {
		begun.ApplyAndCommit = func(ctx context.Context, writes []sqlstore.Write) error { return applyAndCommit(ctx, tx, writes) }
	}
	return begun, nil
}

// setUp runs setup, and returns its count of writes. On the caller's pool it leaves the wait for a lock alone.
func (t *transactions) setUp(ctx context.Context, tx *sql.Tx, idleFor time.Duration) (count int64, err error) {
	var ignored sql.NullString
	if !t.ownPool {
		err = tx.QueryRowContext(ctx, setup, milliseconds(idleFor), "0").Scan(&count, &ignored, &ignored)
		return count, err
	}
	p := &pipeline{}
	query := p.statements.Queue(setup, milliseconds(idleFor), milliseconds(lockWait))
	query.QueryRow(func(row pgx.Row) error { return row.Scan(&count, &ignored, &ignored) })
	err = p.sendIn(ctx, tx)
	return count, err
}

// pace delays a transaction that gave up on a lock. Each holds a place here for as
// long as its next try can block, so any number of them use a quarter of the pool.
func (t *transactions) pace(ctx context.Context) {
	leave, err := t.enter(ctx, t.retrying, 1)
	if err == nil {
		time.AfterFunc(lockWait, leave)
	}
}

// idleLimit is when the database may end a silent transaction: a process that is
// still running would have rolled it back at its deadline.
func idleLimit(ctx context.Context) time.Duration {
	deadline, ok := ctx.Deadline()
	if ok {
		return min(max(time.Until(deadline), 0)+time.Second, 24*time.Hour)
	}
	return abandonedAfter
}

func milliseconds(d time.Duration) string { return strconv.FormatInt(d.Milliseconds(), 10) }

// attempt is what has happened to one transaction.
type attempt struct {
	db      *sql.DB
	pool    sizer
	open    context.Context                // ends with the transaction
	cause   atomic.Pointer[pgconn.PgError] // how it lost a race
	blocked atomic.Bool                    // it gave up waiting for a lock
}

type attemptKey struct{}

func (a *attempt) lost() error {
	cause := a.cause.Load()
	if cause != nil {
		return cause
	}
	return nil
}

// queryOutside reads on another connection, which sees the latest rows and takes no
// predicate locks. If the server has none to spare, the transaction gives up its own.
func (a *attempt) queryOutside(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(a.open, cancel)
	defer time.AfterFunc(readWait, func() {
		a.cause.CompareAndSwap(nil, &pgconn.PgError{Severity: "ERROR", Code: serializationFailure,
			Message: "no second connection was free for reading rows beside the transaction"})
		a.pool.backOff()
		cancel()
	}).Stop()
	rows, err := a.db.QueryContext(ctx, query, args...)
	if err != nil {
		return nil, errors.Join(a.lost(), err)
	}
	return rows, nil
}

// raceTracer tells an attempt that it has lost a race. Only a tracer sees every
// error: database/sql hands those of a *sql.Stmt or *sql.Rows straight to the user.
type raceTracer struct{}

const attemptData = "onceward.attempt"

// TraceQueryStart implements pgx.QueryTracer.
// A query outside a transaction shows that the connection's last attempt is over.
func (raceTracer) TraceQueryStart(ctx context.Context, conn *pgx.Conn, _ pgx.TraceQueryStartData) context.Context {
	if conn.PgConn().TxStatus() == idle {
		delete(conn.PgConn().CustomData(), attemptData)
	}
	return ctx
}

// TraceQueryEnd implements pgx.QueryTracer.
func (raceTracer) TraceQueryEnd(_ context.Context, conn *pgx.Conn, data pgx.TraceQueryEndData) {
	a, ours := conn.PgConn().CustomData()[attemptData].(*attempt)
	if ours {
		a.note(data.Err)
	}
}

// note takes in how a statement ended. It edits the error that the caller
// will get, so that whatever is cured by running again says so.
func (a *attempt) note(result error) {
	err, failed := errors.AsType[*pgconn.PgError](result)
	if !failed {
		return
	}
	cause := a.cause.Load()
	switch {
	case err.Code == lockNotAvailable && err.Routine == "ProcessInterrupts": // a timeout, not NOWAIT
		err.Code = serializationFailure
		a.blocked.Store(true)
	case err.Code == inFailedTransaction && cause != nil:
		*err = *cause
	}
	if err.Code == serializationFailure || err.Code == deadlockDetected {
		a.cause.CompareAndSwap(nil, err)
	}
}
