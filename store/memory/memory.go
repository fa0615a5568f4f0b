// Package memory is a store that lives in the process, for tests.
//
// It behaves like Azure Table Storage, limits included. It starts no goroutines
// and reads no clock, so it works inside testing/synctest.
package memory

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/google/btree"

	"github.com/onceward/onceward/store"
)

const (
	treeDegree = 32
	pageRows   = 256
)

// Store is a store.Store in memory.
type Store struct {
	mu         sync.RWMutex
	partitions map[store.Partition]*partition // by folded name; none is empty
	order      *btree.BTreeG[store.Partition] // the folded names
	writes     uint64
}

type partition struct {
	name store.Partition // as first spelled
	rows *btree.BTreeG[store.Row]
}

// New returns an empty store.
func New() *Store {
	return &Store{partitions: map[store.Partition]*partition{}, order: btree.NewG(treeDegree, byName)}
}

// Partitions lists the partitions that hold a row, by table and then key.
func (s *Store) Partitions() []store.Partition {
	s.mu.RLock()
	defer s.mu.RUnlock()
	names := make([]store.Partition, 0, len(s.partitions))
	s.order.Ascend(func(folded store.Partition) bool {
		names = append(names, s.partitions[folded].name)
		return true
	})
	return names
}

// partitionsFrom yields the partitions of one table from a key on. It holds no lock while it yields.
func (s *Store) partitionsFrom(from store.Partition) iter.Seq[store.Partition] {
	return func(yield func(store.Partition) bool) {
		for from := fold(from); ; {
			var next store.Partition
			s.mu.RLock()
			s.order.AscendGreaterOrEqual(from, func(p store.Partition) bool {
				next = p
				return false
			})
			s.mu.RUnlock()
			if next.Table != from.Table || !yield(next) {
				return
			}
			from.Key = next.Key + " " // no allowed character is lower
		}
	}
}

// Get implements store.Reader.
func (s *Store) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	err := cmp.Or(p.Validate(), store.ValidateKey(key), ctx.Err())
	if err != nil {
		return store.Row{}, err
	}
	s.mu.RLock()
	defer s.mu.RUnlock()
	row, ok := s.partitions[fold(p)].get(key)
	if !ok {
		return store.Row{}, store.ErrNotFound
	}
	return row, nil
}

// Range implements store.Reader.
func (s *Store) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	return store.Paged(p, r, pageRows, func(page store.Range) ([]store.Row, error) {
		err := ctx.Err()
		if err != nil {
			return nil, err
		}
		s.mu.RLock()
		defer s.mu.RUnlock()
		return s.partitions[fold(p)].scan(page), nil
	})
}

// ScanTable implements store.Scanner.
func (s *Store) ScanTable(ctx context.Context, r store.TableRange) iter.Seq2[store.TableRow, error] {
	return func(yield func(store.TableRow, error) bool) {
		err := cmp.Or(r.Validate(), ctx.Err())
		if err != nil {
			yield(store.TableRow{}, err)
			return
		}
		read := 0
		for p := range s.partitionsFrom(store.Partition{Table: r.Table, Key: r.FromPartition}) {
			var rows store.Range
			if p.Key == r.FromPartition {
				rows.From = r.FromKey
			}
			for row, err := range s.Range(ctx, p, rows) {
				if err == nil && !holds(r.Keys, row.Key) {
					continue
				}
				read++
				if !yield(store.TableRow{Partition: p.Key, Row: row}, err) || err != nil || read == r.Limit {
					return
				}
			}
		}
	}
}

func holds(ranges []store.Range, key string) bool {
	return slices.ContainsFunc(ranges, func(r store.Range) bool {
		return store.CompareKeys(key, r.From) >= 0 && (r.To == "" || store.CompareKeys(key, r.To) < 0)
	})
}

// Apply implements store.Store.
func (s *Store) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	err := cmp.Or(store.ValidateBatch(p, ops), ctx.Err())
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	part := s.partitions[fold(p)]
	for _, op := range ops {
		row, exists := part.get(op.Key)
		if !allowed(op, row.Version, exists) {
			return nil, &store.ConflictError{Key: op.Key}
		}
	}
	if part == nil {
		part = &partition{name: p, rows: btree.NewG(treeDegree, byKey)}
		s.partitions[fold(p)] = part
		s.order.ReplaceOrInsert(fold(p))
	}
	s.writes++
	version := store.Version(strconv.FormatUint(s.writes, 10))
	versions := make([]store.Version, len(ops))
	for i, op := range ops {
		if op.Action == store.Delete {
			part.rows.Delete(store.Row{Key: op.Key})
			continue
		}
		versions[i] = version
		part.rows.ReplaceOrInsert(store.Row{Key: op.Key, Version: version, Columns: maps.Clone(op.Columns)})
	}
	if part.rows.Len() == 0 {
		delete(s.partitions, fold(p))
		s.order.Delete(fold(p))
	}
	return versions, nil
}

func allowed(op store.Op, current store.Version, exists bool) bool {
	switch op.Action {
	case store.Insert:
		return !exists
	case store.Upsert:
		return true
	default:
		return exists && (op.Version == "" || op.Version == current)
	}
}

// get and scan treat a nil partition as empty.
func (p *partition) get(key string) (store.Row, bool) {
	if p == nil {
		return store.Row{}, false
	}
	return p.rows.Get(store.Row{Key: key})
}

func (p *partition) scan(r store.Range) (rows []store.Row) {
	if p == nil {
		return nil
	}
	p.rows.AscendGreaterOrEqual(store.Row{Key: r.From}, func(row store.Row) bool {
		if r.To != "" && store.CompareKeys(row.Key, r.To) >= 0 {
			return false
		}
		rows = append(rows, row)
		return len(rows) < r.Limit
	})
	return rows
}

func byName(a, b store.Partition) bool {
	return cmp.Or(cmp.Compare(a.Table, b.Table), store.CompareKeys(a.Key, b.Key)) < 0
}

func byKey(a, b store.Row) bool { return store.CompareKeys(a.Key, b.Key) < 0 }

func fold(p store.Partition) store.Partition {
	p.Table = strings.ToLower(p.Table)
	return p
}
