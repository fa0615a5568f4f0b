package sqlite

import (
	"context"
	"database/sql"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/storage/sqlstore"
	"github.com/onceward/onceward/store"
)

// lockPoll is how long SQLite itself waits for another process before the
// writer asks again. SQLite's own waits grow ever longer, which lets another
// process keep the lock.
const lockPoll = 20 * time.Millisecond

// writer commits a process's concurrent batches together. Callers queue, and
// whichever gets the turn writes for all, so there is no goroutine to manage.
type writer struct {
	pool *sql.DB

	turn  chan struct{} // full while someone writes; guards conn and stmts
	conn  *sql.Conn
	stmts *statements

	mu    sync.Mutex
	queue []*request
}

type request struct {
	writes []sqlstore.Write
	err    error
	done   chan struct{}
}

func newWriter(pool *sql.DB) *writer {
	return &writer{pool: pool, turn: make(chan struct{}, 1)}
}

func (w *writer) lock(ctx context.Context) error {
	select {
	case w.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (w *writer) unlock() { <-w.turn }

func (w *writer) apply(ctx context.Context, writes []sqlstore.Write) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	r := &request{writes: writes, done: make(chan struct{})}
	w.mu.Lock()
	w.queue = append(w.queue, r)
	w.mu.Unlock()

	var err error
	select {
	case <-r.done:
	case <-ctx.Done():
		err = ctx.Err()
	case w.turn <- struct{}{}:
		err = w.lead(ctx, r)
	}
	if err != nil && w.withdraw(r) {
		return err
	}
	<-r.done
	return r.err
}

// withdraw takes r off the queue, unless it is already being written.
func (w *writer) withdraw(r *request) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := len(w.queue)
	w.queue = slices.DeleteFunc(w.queue, func(other *request) bool { return other == r })
	return len(w.queue) < before
}

// lead writes everything queued, and gives up the turn. It returns an error only if
// it cannot begin a transaction, and then leaves the queue to the next leader.
func (w *writer) lead(ctx context.Context, own *request) error {
	defer w.unlock()
	select {
	case <-own.done: // the last leader wrote it
		return nil
	default:
	}
	runtime.Gosched() // lets callers that the last commit woke join this one
	err := w.begin(ctx)
	if err != nil {
		w.disconnect()
		return err
	}
	w.mu.Lock()
	group := w.queue
	w.queue = nil
	w.mu.Unlock()

	// The leader's deadline must not cancel the other callers' writes.
	err = w.commit(context.WithoutCancel(ctx), group)
	if err != nil {
		w.disconnect()
	}
	for _, r := range group {
		if err != nil {
			r.err = err // even a conflict may have been with a write that is now undone
		}
		close(r.done)
	}
	return nil
}

func (w *writer) begin(ctx context.Context) (err error) {
	if w.conn == nil {
		w.conn, err = w.pool.Conn(ctx)
		if err != nil {
			return err
		}
		w.stmts = &statements{on: w.conn}
	}
	_, err = whileBusy(ctx, func() (int64, error) { return w.stmts.exec(context.WithoutCancel(ctx), `BEGIN IMMEDIATE`) })
	return err
}

func (w *writer) commit(ctx context.Context, group []*request) error {
	for _, r := range group {
		err := w.write(ctx, r)
		if err != nil {
			return err
		}
	}
	_, err := w.stmts.exec(ctx, `COMMIT`)
	return err
}

// write runs one request. A conflict undoes only that request, and is left in
// it; any other error is returned, and fails the group.
func (w *writer) write(ctx context.Context, r *request) error {
	several := len(r.writes) > 1 // a single statement is atomic as it is
	if several {
		_, err := w.stmts.exec(ctx, `SAVEPOINT batch`)
		if err != nil {
			return err
		}
	}
	r.err = w.stmts.write(ctx, r.writes)
	_, conflict := errors.AsType[*store.ConflictError](r.err)
	if r.err != nil && !conflict {
		return r.err
	}
	if !several {
		return nil
	}
	if conflict {
		_, err := w.stmts.exec(ctx, `ROLLBACK TO batch`)
		if err != nil {
			return err
		}
	}
	_, err := w.stmts.exec(ctx, `RELEASE batch`)
	return err
}

// disconnect drops the connection, so that the next leader starts with a new one.
func (w *writer) disconnect() {
	if w.conn == nil {
		return
	}
	_, _ = w.conn.ExecContext(context.Background(), `ROLLBACK`) // fails if nothing is open
	w.stmts.close()
	_ = w.conn.Close()
	w.conn = nil
	w.stmts = nil
}

func (w *writer) close() error {
	w.turn <- struct{}{}
	defer w.unlock()
	w.disconnect()
	return w.pool.Close()
}
