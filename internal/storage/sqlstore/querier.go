package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"regexp"
	"strings"
	"sync"
)

const rollbackTo = "ROLLBACK TO"

var errEndsTransaction = errors.New("a statement cannot end the transaction, which would part the write from its events: return nil to commit, or an error to roll back")

// ExecContext implements store.Querier.
func (t *transaction) ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error) {
	result, err := t.tx.ExecContext(t.admit(ctx, query), query, args...)
	if err != nil {
		t.note(err, nil)
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	switch Verb(query) {
	case rollbackTo:
		t.aborted = nil
	case "TRUNCATE": // which PostgreSQL does not count as writing rows
		t.changed = true
	case "INSERT", "UPDATE", "DELETE": // this saves asking the database afterwards
		rows, _ := result.RowsAffected()
		t.changed = t.changed || rows > 0 && isOneStatement(query)
	}
	return result, nil
}

// PrepareContext implements store.Querier.
func (t *transaction) PrepareContext(ctx context.Context, query string) (*sql.Stmt, error) {
	stmt, err := t.tx.PrepareContext(t.admit(ctx, query), query)
	t.note(err, nil)
	return stmt, err
}

// QueryContext implements store.Querier.
func (t *transaction) QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error) {
	rows, err := t.tx.QueryContext(t.admit(ctx, query), query, args...)
	t.note(err, func() { _ = rows.Close() })
	return rows, err
}

// QueryRowContext implements store.Querier.
func (t *transaction) QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row {
	row := t.tx.QueryRowContext(t.admit(ctx, query), query, args...)
	t.note(row.Err(), func() { _ = row.Scan() }) // the only way to close it
	return row
}

// admit returns the context to run a statement under. If the statement must not run,
// that context has already ended. Before the first statement, admit counts the writes so far.
func (t *transaction) admit(ctx context.Context, query string) context.Context {
	t.mu.Lock()
	defer t.mu.Unlock()
	if endsTransaction(query) {
		return refuse(ctx, errEndsTransaction)
	}
	switch Verb(query) {
	case rollbackTo:
		return ctx
	case "SET": // SET TRANSACTION must come before any query, even the one that counts writes
		if isOneStatement(query) {
			return ctx
		}
	}
	if !t.watching && t.failure() == nil {
		t.watching = true
		t.baseline, t.failed = t.countWrites(ctx)
	}
	// After some failures SQLite rolls back by itself, and would then commit this statement alone.
	err := t.failure()
	if err != nil {
		return refuse(ctx, err)
	}
	return ctx
}

// isOneStatement may report false for one that has a semicolon in a literal.
func isOneStatement(query string) bool {
	return !strings.Contains(strings.TrimRight(query, "; \t\r\n"), ";")
}

// refusal is an ended context that reports an error of our own. There is no other
// way to make a *sql.Row carry that error.
type refusal struct {
	context.Context
	err error
}

func (r refusal) Err() error { return r.err }

func refuse(ctx context.Context, err error) context.Context {
	ctx, cancel := context.WithCancel(ctx)
	cancel()
	return refusal{ctx, err}
}

// note records a statement's error, or how to close its result. PostgreSQL will not commit
// after a failed statement. SQLite must refuse too, or an app would work only in development.
func (t *transaction) note(err error, closeResult func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err != nil && t.aborted == nil:
		t.aborted = err
	case err == nil && closeResult != nil:
		t.closeLast = closeResult
	}
}

var firstWords = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?is)^(?:\s|--[^\n]*\n|/\*.*?\*/)*(\w+)(?:\s+(?:work|transaction))?(\s+to\b)?`)
})

// Verb returns a statement's first word in capitals, or "ROLLBACK TO".
func Verb(query string) string {
	words := firstWords().FindStringSubmatch(query)
	if words == nil {
		return ""
	}
	verb := strings.ToUpper(words[1])
	if verb == "ROLLBACK" && words[2] != "" {
		return rollbackTo
	}
	return verb
}
