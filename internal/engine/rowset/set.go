// Package rowset is the rows of one partition as a commit's closure sees them: what
// it has read and what it has staged (set.go), and the batch that applies those
// serialisably (reads.go). Two things are shared by the commits of a process: the
// rows that it last wrote (memory.go), and the queue for a busy row (turns.go).
// Neither affects what is stored, since every batch is conditional on what was read.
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

// Source is where a set reads.
type Source struct {
	Context       context.Context
	Partition     store.Partition
	Store         store.Reader
	InTransaction bool // Store is an open SQL transaction
	Memory        *Memory
	Fresh         bool // take nothing from Memory
}

// Set is the reads and writes of one run of a closure, and of any before it in its group.
type Set struct {
	Source
	Looked bool // the closure has read something

	rows  map[string]*Row
	scans []scanned
	base  map[string]*Row // as the group's earlier closures left them
}

// New returns an empty set.
func New(from Source) *Set { return &Set{Source: from, rows: map[string]*Row{}} }

// Fork returns a set that goes on from where s has got to, and leaves s as it is.
func (s *Set) Fork(from Source) *Set {
	fork := &Set{Source: from, rows: make(map[string]*Row, len(s.rows)+1), scans: slices.Clip(s.scans), base: s.rows}
	for key, row := range s.rows {
		next := row.stagedAs(row)
		columns, exists := row.View()
		if exists && row.seen && len(row.puts) > 1 {
			next.Replace(columns) // or a long group would lay every put over again at each read
		}
		fork.rows[key] = next
		next.own = false
	}
	return fork
}

// get reads from the store. An absent row has no version.
func (s *Set) get(key string) (store.Row, error) {
	row, err := s.Store.Get(s.Context, s.Partition, key)
	if errors.Is(err, store.ErrNotFound) {
		return store.Row{}, nil
	} else if err != nil {
		return row, fmt.Errorf("read %q in %s: %w", key, s.Partition, err)
	}
	return row, nil
}

func (s *Set) getRange(r store.Range) (rows []store.Row, _ error) {
	for row, err := range s.Store.Range(s.Context, s.Partition, r) {
		if err != nil {
			return nil, err
		}
		rows = append(rows, row)
	}
	return rows, nil
}

func (s *Set) ref(key string) layout.RowRef { return layout.RowRef{Partition: s.Partition, Key: key} }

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
	s.Looked = true
	s.Stage(key).seen = true
	return s.Peek(key)
}

// Peek is Fetch for a row that the commit need not depend on.
func (s *Set) Peek(key string) (row *Row, err error) {
	row = s.row(key)
	if row.read || s.recall(key, row) {
		return row, nil
	}
	row.asOf = s.Memory.now()
	row.Stored, err = s.get(key)
	if err == nil {
		row.read = true
		row.recalled = false
		s.Memory.saw(s.ref(key), row)
	}
	return row, err
}

// recall fills a row in from memory, if that has a later state of it that can be trusted.
func (s *Set) recall(key string, row *Row) bool {
	return !s.Fresh && !s.InTransaction && !reserved(key) && s.Memory.recall(s.ref(key), row)
}

func reserved(key string) bool { return strings.HasPrefix(key, layout.ReservedPrefix) }

// Scan returns the rows of a range as the staged writes leave them.
func (s *Set) Scan(r store.Range) (found []store.Row, err error) {
	bounds := r
	for _, row := range s.rows {
		if r.Limit > 0 && row.deleted {
			bounds.Limit++
		}
	}
	asOf := s.Memory.now()
	rows, err := s.getRange(bounds)
	if err != nil {
		return nil, err
	}
	s.scans = append(s.scans, scanned{bounds, rows})
	s.Looked = true
	for _, stored := range rows {
		row := s.row(stored.Key)
		if !row.read || !row.seen {
			row.Stored = stored
			row.read = true
			row.recalled = false
			row.asOf = asOf
		}
		row.seen = true
	}
	for _, key := range slices.SortedFunc(maps.Keys(s.rows), store.CompareKeys) {
		inRange := store.CompareKeys(key, r.From) >= 0 && (r.To == "" || store.CompareKeys(key, r.To) < 0)
		columns, exists := s.rows[key].View()
		if exists && inRange && (r.Limit == 0 || len(found) < r.Limit) {
			found = append(found, store.Row{Key: key, Columns: columns})
		}
	}
	return found, nil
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
			_, err := s.Peek(key)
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
	guess := culprit.Stored.Version
	for key, row := range s.rows {
		row.read = row.read && (row.seen || reserved(key))
	}
	s.Fresh = true
	err = s.ReadGuessed(false)
	return err == nil && culprit.Stored.Version != guess, err
}

// Blame says what a conflict on key shows. It was lost to another writer if the
// set read the row, or depends on the guard. It was guessed if this run assumed it.
func (s *Set) Blame(key string) (lost, guessed bool) {
	row := s.rows[key]
	if row == nil {
		return key == layout.GuardKey, false
	}
	return row.seen && !reserved(key), row.own && (!row.seen || reserved(key))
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
