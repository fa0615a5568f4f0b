package postgres

import (
	"cmp"
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v7"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/stdlib"
)

const (
	connLifetime = 30 * time.Minute

	// A pool of up to smallPool connections keeps them through a quiet spell. A larger
	// one gives idle connections back quickly, since another instance may need them.
	smallPool = 4
	longIdle  = 3 * time.Minute // Azure's load balancers drop a connection after 4
	shortIdle = 3 * time.Second

	// firstConnectionWait is long enough for other instances to give one back.
	firstConnectionWait = 8 * time.Second
	growEvery           = time.Second
)

// pool sizes a *sql.DB to what the server can give it. When the server is full, the
// limit drops to what the pool holds, less a quarter for other instances. It then
// grows back by one connection at a time.
type pool struct {
	db        *sql.DB
	connector *connector
	size      int

	mu     sync.Mutex
	held   int // connections that are established
	limit  int
	growth *time.Timer // pending while limit is below size
}

func newPool(c *connector, size int) *pool {
	p := &pool{connector: c, size: size}
	p.db = sql.OpenDB(p)
	p.db.SetConnMaxLifetime(connLifetime)
	p.setLimit(size)
	return p
}

// Driver implements driver.Connector.
func (p *pool) Driver() driver.Driver { return stdlib.GetDefaultDriver() }

// Connect implements driver.Connector.
func (p *pool) Connect(ctx context.Context) (driver.Conn, error) {
	var full error
	conn, err := backoff.Retry(ctx, func() (driverConn, error) {
		conn, err := p.connector.connect(ctx)
		if !isFull(err) {
			return conn, backoff.Permanent(err)
		}
		full = fmt.Errorf("the PostgreSQL server has no connection to spare: raise its max_connections, lower %s, or connect through PgBouncer: %w", poolSizeParameter, err)
		if p.shrink() {
			// This makes database/sql ask again, and so wait for a connection of its own.
			return nil, backoff.Permanent(fmt.Errorf("%w: %w", driver.ErrBadConn, full))
		}
		return nil, full
	}, backoff.WithMaxElapsedTime(firstConnectionWait), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 2, MaxInterval: 500 * time.Millisecond,
	}))
	if err != nil {
		err = backoff.AsRetryError(err).LastErr
		if full != nil && (ctx.Err() != nil || !isFull(err)) { // a dial can time out a moment before ctx does
			err = fmt.Errorf("%w: %w", cmp.Or(ctx.Err(), err), full)
		}
		return nil, err
	}
	closed := conn.Conn().PgConn().CleanupDone()
	p.count(+1)
	go func() {
		<-closed
		p.count(-1)
	}()
	return newPipelinedConn(conn), nil
}

// isFull reports whether PostgreSQL or PgBouncer refused a connection because it has too many.
func isFull(err error) bool {
	cause, ok := errors.AsType[*pgconn.PgError](err)
	return ok && (cause.Code == tooManyConnections || strings.HasPrefix(cause.Message, "no more connections allowed"))
}

func (p *pool) count(change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.held += change
	if p.held > smallPool {
		p.db.SetConnMaxIdleTime(shortIdle)
	} else {
		p.db.SetConnMaxIdleTime(longIdle)
	}
}

// shrink lowers the limit, and reports whether the pool has a connection to wait for.
func (p *pool) shrink() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.held > 0 && p.limit > p.held {
		p.setLimit(p.held - p.held/4)
	}
	return p.held > 0
}

// backOff lowers the limit too, because a PgBouncer whose own pool is full refuses
// nobody. It only makes them wait.
func (p *pool) backOff() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setLimit(p.limit - p.limit/4)
}

func (p *pool) grow() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.setLimit(min(p.limit+1, p.size))
}

func (p *pool) setLimit(limit int) {
	p.limit = limit
	p.db.SetMaxOpenConns(limit)
	p.db.SetMaxIdleConns(limit)
	if p.growth != nil {
		p.growth.Stop()
	}
	if limit < p.size {
		p.growth = time.AfterFunc(growEvery, p.grow)
	}
}

func (p *pool) currentLimit() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.limit
}
