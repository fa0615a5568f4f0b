package sqlstore

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"

	"github.com/onceward/onceward/store"
)

// Schema says how to create and upgrade Onceward's tables. Its version is the
// number of steps that have run, kept in the table onceward_schema.
type Schema struct {
	Exists string   // a query for whether onceward_schema exists
	Lock   string   // a statement that keeps other instances out until its transaction ends
	Steps  []string // never edit a released step; append another
}

const selectSchema = `SELECT version, identity FROM onceward_schema`

// ready brings the schema up to date on first use. After a failure, the next use tries again.
func (s *Store) ready(ctx context.Context) error {
	if s.identity.Load() != nil {
		return nil
	}
	err := s.migrating.Acquire(ctx, 1)
	if err != nil {
		return err
	}
	defer s.migrating.Release(1)
	if s.identity.Load() != nil {
		return nil
	}
	identity, err := s.db.Schema.ensure(ctx, s.db.Pool)
	if err != nil {
		return fmt.Errorf("opening the database: %w", err)
	}
	s.identity.Store(&identity)
	return nil
}

// ensure migrates the schema if it is behind. If it is current, ensure only reads it,
// and needs neither a lock nor the right to create tables.
func (s Schema) ensure(ctx context.Context, db *sql.DB) (identity string, err error) {
	version, identity, err := s.installed(ctx, db)
	if err != nil || version == len(s.Steps) {
		return identity, err
	}
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return "", err
	}
	defer func() { _ = tx.Rollback() }()
	identity, err = s.migrate(ctx, tx)
	if err != nil {
		return "", err
	}
	return identity, tx.Commit()
}

func (s Schema) migrate(ctx context.Context, tx *sql.Tx) (identity string, err error) {
	version, identity, err := s.installed(ctx, tx)
	if err != nil || version == len(s.Steps) {
		return identity, err
	}
	_, err = tx.ExecContext(ctx, s.Lock)
	if err != nil {
		return "", err
	}
	// Another instance may have done the work while this one waited.
	version, identity, err = s.installed(ctx, tx)
	if err != nil {
		return "", err
	}
	var statements []string
	if version == 0 {
		identity = rand.Text()
		statements = []string{
			`CREATE TABLE onceward_schema (version integer NOT NULL, identity text NOT NULL)`,
			`INSERT INTO onceward_schema VALUES (0, '` + identity + `')`,
		}
	}
	statements = append(statements, s.Steps[version:]...)
	statements = append(statements, fmt.Sprintf(`UPDATE onceward_schema SET version = %d`, len(s.Steps)))
	for _, statement := range statements {
		_, err := tx.ExecContext(ctx, statement)
		if err != nil {
			return "", fmt.Errorf("creating Onceward's tables and functions (schema version %d to %d): %w", version, len(s.Steps), err)
		}
	}
	return identity, nil
}

func (s Schema) installed(ctx context.Context, q store.Querier) (version int, identity string, err error) {
	var exists bool
	err = q.QueryRowContext(ctx, s.Exists).Scan(&exists)
	if err != nil || !exists {
		return 0, "", err
	}
	err = q.QueryRowContext(ctx, selectSchema).Scan(&version, &identity)
	if err != nil {
		return 0, "", err
	}
	if version > len(s.Steps) {
		return 0, "", fmt.Errorf("its schema is version %d, and this release of Onceward knows only up to %d: upgrade the app", version, len(s.Steps))
	}
	return version, identity, nil
}

// checkIdentity refuses a transaction on some other database, where no sweep
// would ever find its events.
func checkIdentity(ctx context.Context, tx *sql.Tx, want string) error {
	var version int
	var identity string
	err := tx.QueryRowContext(ctx, selectSchema).Scan(&version, &identity)
	if err != nil {
		return fmt.Errorf("it must be open, and on the store's own database: %w", err)
	}
	if identity != want {
		return errors.New("it is on another database than the store")
	}
	return nil
}
