// Package rowset is the rows of one partition as a commit's closure sees them: what
// it has read and what it has staged (set.go), and the batch that applies those
// serialisably (batch.go), which other commits may join (ride.go). Two things are shared by the
// commits of a process: the rows that it last wrote (memory.go), and the queue for a busy row
// (turns.go). Neither affects what is stored, since every batch is conditional on what was read.
package rowset

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// Set is the reads and writes of one run of a closure, and of any before it in its batch.
type Set struct {
	ctx       context.Context // It is the run's, and the closure's reads are made under it.
	partition store.Partition
	store     store.Reader
	memory    *Memory

	transaction store.Reader // It is set while the run has a SQL transaction open.
	fresh       bool         // Nothing is taken from memory.
	looked      bool         // The closure has read something.

	rows  map[string]*Row
	scans []scanned
	base  map[string]*Row // These are the rows as the batch's earlier closures left them.
}

// New returns an empty set, which reads from memory where it can and otherwise from the store.
func New(ctx context.Context, p store.Partition, from store.Reader, memory *Memory) *Set {
	return &Set{ctx: ctx, partition: p, store: from, memory: memory, rows: map[string]*Row{}}
}

// ReadAfresh has the set take nothing more from memory.
func (s *Set) ReadAfresh() { s.fresh = true }

// ReadIn has the set read in a SQL transaction, until it is called again with nil. The closure
// then counts as having looked, because the set cannot tell what its statements have read.
func (s *Set) ReadIn(transaction store.Reader) {
	s.transaction = transaction
	s.looked = true
}

// Looked reports whether the closure has read anything.
func (s *Set) Looked() bool { return s.looked }

func (s *Set) inTransaction() bool { return s.transaction != nil }

func (s *Set) reader() store.Reader {
	if s.inTransaction() {
		return s.transaction
	}
	return s.store
}

// fork returns a set that goes on from where s has got to, and leaves s as it is.
func (s *Set) fork(ctx context.Context) *Set {
	fork := &Set{
		ctx: ctx, partition: s.partition, store: s.store, memory: s.memory,
		rows: make(map[string]*Row, len(s.rows)+1), scans: slices.Clip(s.scans), base: s.rows,
	}
	for key, row := range s.rows {
		next := row.stagedAs(row)
		columns, exists := row.View()
		if exists && row.seen && len(row.puts) > 1 {
			next.Replace(columns) // Without this, a long batch would lay every put over again at each read.
		}
		fork.rows[key] = next
		next.own = false
	}
	return fork
}

// get reads from the store. An absent row has no version.
func (s *Set) get(ctx context.Context, key string) (store.Row, error) {
	row, err := s.reader().Get(ctx, s.partition, key)
	if errors.Is(err, store.ErrNotFound) {
		return store.Row{}, nil
	} else if err != nil {
		return row, fmt.Errorf("read %q in %s: %w", key, s.partition, err)
	}
	return row, nil
}

func (s *Set) getRange(ctx context.Context, r store.Range) (rows []store.Row, _ error) {
	for row, err := range s.reader().Range(ctx, s.partition, r) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (s *Set) ref(key string) layout.RowRef { return layout.RowRef{Partition: s.partition, Key: key} }

func (s *Set) row(key string) *Row {
	row := s.rows[key]
	if row == nil {
		row = &Row{}
		s.rows[key] = row
	}
	return row
}

// Stage returns a row that the closure has named, without reading it.
func (s *Set) Stage(key string) *Row {
	row := s.row(key)
	row.named = true
	row.own = true
	return row
}

// Fetch returns a row that the closure looks at. It is read only once.
func (s *Set) Fetch(key string) (*Row, error) {
	s.looked = true
	s.Stage(key).seen = true
	return s.peek(key)
}

// Has reports whether a user's row is kept under a stored key. One that another program has spelt
// keeps that key even if it is deleted and put again, so the closure's course depends on it.
func (s *Set) Has(key string) (bool, error) {
	row, err := s.peek(key)
	if layout.IsForeign(key) && row.stored.Version != "" {
		row.seen = true
		return true, nil
	}
	_, exists := row.View()
	return exists, err
}

// peek is Fetch for a row that the commit need not depend on.
func (s *Set) peek(key string) (row *Row, err error) {
	row = s.row(key)
	if !row.read {
		s.recall(key, row)
	}
	if row.read {
		return row, nil
	}
	row.asOf = s.memory.now()
	row.stored, err = s.get(s.ctx, key)
	if err == nil {
		row.read = true
		row.recalled = false
		s.memory.saw(s.ref(key), row)
	}
	return row, err
}

// recall fills a row in from memory, if that has a later state of it that can be trusted.
func (s *Set) recall(key string, row *Row) {
	if !s.fresh && !s.inTransaction() && !reserved(key) {
		s.memory.recall(s.ref(key), row)
	}
}

func reserved(key string) bool { return strings.HasPrefix(key, layout.ReservedPrefix) }

// Scan returns the rows of a range as the staged writes leave them.
func (s *Set) Scan(r store.Range) ([]store.Row, error) {
	bounds := r
	for _, row := range s.rows {
		if r.Limit > 0 && row.deleted {
			bounds.Limit++
		}
	}
	asOf := s.memory.now()
	rows, err := s.getRange(s.ctx, bounds)
	if err != nil {
		return nil, err
	}
	s.scans = append(s.scans, scanned{bounds, rows})
	s.looked = true
	for _, stored := range rows {
		row := s.row(stored.Key)
		if !row.read || !row.seen {
			row.stored = stored
			row.read = true
			row.recalled = false
			row.asOf = asOf
		}
		row.seen = true
	}
	return s.view(r), nil
}

func (s *Set) sortedKeys() []string { return slices.SortedFunc(maps.Keys(s.rows), store.CompareKeys) }

// view returns the rows of a range that has been read, as the staged writes leave them.
func (s *Set) view(r store.Range) (found []store.Row) {
	for _, key := range s.sortedKeys() {
		inRange := store.CompareKeys(key, r.From) >= 0 && (r.To == "" || store.CompareKeys(key, r.To) < 0)
		columns, exists := s.rows[key].View()
		if exists && inRange && (r.Limit == 0 || len(found) < r.Limit) {
			found = append(found, store.Row{Key: key, Columns: columns})
		}
	}
	return found
}

// Changed reports whether this run's closure has changed a row.
func (s *Set) Changed() bool {
	for key, row := range s.rows {
		if !row.own {
			continue
		}
		before, existed := row.stagedAs(s.base[key]).View()
		after, exists := row.View()
		if exists != existed || !maps.Equal(before, after) || !row.read && len(row.puts) > 0 {
			return true
		}
	}
	return false
}

// DropWrites undoes what this run's closure has staged, and keeps what it has read.
func (s *Set) DropWrites() {
	for key, row := range s.rows {
		s.rows[key] = row.stagedAs(s.base[key])
		if !row.seen && s.base[key] == nil {
			delete(s.rows, key)
		}
	}
}

// ImproveGuesses looks in memory for the rows that were written without being looked at.
func (s *Set) ImproveGuesses() {
	for key, row := range s.rows {
		if !row.seen && row.own && s.base[key] == nil {
			s.recall(key, row)
		}
	}
}

// ReadGuessed reads the rows that were guessed to be new. One of Onceward's own
// must stay an insert, unless the closure knew that guesses would be checked.
func (s *Set) ReadGuessed(reservedToo bool) error {
	for key := range s.rows {
		if reservedToo || !reserved(key) {
			_, err := s.peek(key)
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// CorrectGuess follows a conflict on key. If the closure wrote that row without looking
// at it, it reads such rows again, and reports whether the guess was indeed wrong.
func (s *Set) CorrectGuess(key string) (corrected bool, err error) {
	culprit := s.rows[key]
	if culprit == nil || culprit.seen || reserved(key) {
		return false, nil
	}
	guess := culprit.stored.Version
	for key, row := range s.rows {
		row.read = row.read && (row.seen || reserved(key))
	}
	s.fresh = true
	err = s.ReadGuessed(false)
	return err == nil && culprit.stored.Version != guess, err
}

// lost reports whether a batch failed because another writer changed a row that the set read, or the guard.
func (s *Set) lost(failure error) bool {
	conflict, ok := errors.AsType[*store.ConflictError](failure)
	if !ok {
		return false
	}
	row := s.rows[conflict.Key]
	if row == nil {
		return conflict.Key == layout.GuardKey
	}
	return row.seen && !reserved(conflict.Key)
}

// Guessed reports whether this run assumed what a row held, so that a conflict on it may show a wrong guess.
func (s *Set) Guessed(key string) bool {
	row := s.rows[key]
	return row != nil && row.own && (!row.seen || reserved(key))
}

// Recalled reports whether the closure looked at a row that did not come from the store.
func (s *Set) Recalled() bool {
	for _, row := range s.rows {
		if row.recalled && row.seen {
			return true
		}
	}
	return false
}

// PutKeys returns the keys of the user's rows that this run's closure has put, in order.
func (s *Set) PutKeys() []string {
	var keys []string
	for key, row := range s.rows {
		if row.ownPut && !reserved(key) {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys
}
