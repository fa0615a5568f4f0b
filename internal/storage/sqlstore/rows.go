package sqlstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"fmt"
	"iter"
	"strings"

	"github.com/onceward/onceward/internal/storage/rowjson"
	"github.com/onceward/onceward/store"
)

const (
	pageRows    = 500
	prefixBytes = 16
)

// Write is a validated operation, ready to be a statement's arguments.
type Write struct {
	Action   store.Action
	ID       []byte
	Table    string
	Part     string
	Key      string
	Expected string // the version that the row must have; empty for any
	Version  string // the version that it gets
	Columns  string // JSON
}

// prefix starts the id of each of a partition's rows. It is a hash because two
// keys of the greatest length do not fit in a PostgreSQL index.
func prefix(p store.Partition) [prefixBytes]byte {
	sum := sha256.Sum256([]byte(strings.ToLower(p.Table) + "/" + p.Key))
	return [prefixBytes]byte(sum[:])
}

// rowID is a row's primary key. Within a partition, ids sort as bytes in the
// order of store.CompareKeys.
func rowID(prefix [prefixBytes]byte, key string) []byte {
	id := append(append(make([]byte, 0, prefixBytes+len(key)), prefix[:]...), key...)
	for i := prefixBytes; i < len(id); i++ {
		// Keys sort as UTF-16, where U+E000 to U+FFFF come last. Their lead bytes
		// therefore move above all others, but stay below 0xFF, which ends a range.
		if id[i] == 0xEE || id[i] == 0xEF {
			id[i] += 0xFD - 0xEE
		}
	}
	return id
}

// flatten validates batches, and returns their writes and the versions that they will give.
func flatten(batches []store.Batch) ([]Write, [][]store.Version, error) {
	total := 0
	for _, b := range batches {
		err := store.ValidateBatch(b.Partition, b.Ops)
		if err != nil {
			return nil, nil, err
		}
		total += len(b.Ops)
	}
	writes := make([]Write, 0, total)
	versions := make([][]store.Version, len(batches))
	version := rand.Text()
	for i, b := range batches {
		versions[i] = make([]store.Version, len(b.Ops))
		table := strings.ToLower(b.Partition.Table)
		start := prefix(b.Partition)
		for j, op := range b.Ops {
			w := Write{Action: op.Action, ID: rowID(start, op.Key), Table: table, Part: b.Partition.Key, Key: op.Key, Expected: string(op.Version)}
			if op.Action != store.Delete {
				w.Version = version
				w.Columns = string(rowjson.Columns(op.Columns))
			}
			writes = append(writes, w)
			versions[i][j] = store.Version(w.Version)
		}
	}
	if len(batches) > 1 {
		seen := make(map[string]bool, total)
		for _, w := range writes {
			if seen[string(w.ID)] {
				return nil, nil, &store.LimitError{Reason: fmt.Sprintf("row %q is in the transaction twice", w.Key)}
			}
			seen[string(w.ID)] = true
		}
	}
	return writes, versions, nil
}

// reader is a function that runs Database.Select. Its methods make it a store.Reader.
type reader func(ctx context.Context, from, to []byte, limit int) (*sql.Rows, error)

// Get implements store.Reader.
func (r reader) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	err := cmp.Or(p.Validate(), store.ValidateKey(key))
	if err != nil {
		return store.Row{}, err
	}
	next := rowID(prefix(p), key+"\x00")
	rows, err := r.read(ctx, next[:len(next)-1], next, 1)
	if err != nil {
		return store.Row{}, fmt.Errorf("reading row %q of %s: %w", key, p, err)
	}
	if len(rows) == 0 {
		return store.Row{}, store.ErrNotFound
	}
	return rows[0], nil
}

// Range implements store.Reader.
func (r reader) Range(ctx context.Context, p store.Partition, bounds store.Range) iter.Seq2[store.Row, error] {
	start := prefix(p)
	return store.Paged(p, bounds, pageRows, func(page store.Range) ([]store.Row, error) {
		rows, err := r.read(ctx, rowID(start, page.From), rowID(start, cmp.Or(page.To, "\xff")), page.Limit)
		if err != nil {
			return nil, fmt.Errorf("reading %s: %w", p, err)
		}
		return rows, nil
	})
}

func (r reader) read(ctx context.Context, from, to []byte, limit int) (found []store.Row, err error) {
	rows, err := r(ctx, from, to, limit)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		row, err := scanRow(rows)
		if err != nil {
			return nil, err
		}
		found = append(found, row)
	}
	return found, rows.Err()
}

// scanRow reads a result that ends in row_key, version and columns.
func scanRow(rows *sql.Rows, before ...any) (store.Row, error) {
	var key, version string
	var columns sql.RawBytes
	err := rows.Scan(append(before, &key, &version, &columns)...)
	if err != nil {
		return store.Row{}, err
	}
	row, err := rowjson.Decode(columns)
	if err != nil {
		return store.Row{}, fmt.Errorf("row %q: %w", key, err)
	}
	return store.Row{Key: key, Version: store.Version(version), Columns: row.Columns}, nil
}
