package trace

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/tools/ops/inspect"
	"github.com/onceward/onceward/store"
)

const (
	// maxIndexed bounds the index, and so a trace's memory. A larger store is scanned again for each link of the chain.
	maxIndexed = 2_000_000
	// maxRecords is the most that one search returns.
	maxRecords = 10_000
)

var (
	seed = maphash.MakeSeed()
	// traced is the keys of the rows that can be part of a trace.
	traced = []store.Range{layout.WithPrefix(layout.TaskPrefix, 0), layout.WithPrefix(layout.RequestPrefix, 0), layout.WithPrefix(layout.ReceiptPrefix, 0)}
)

// search finds rows by their labels. Its first use scans the store, and indexes it for the later ones.
type search struct {
	engine    *engine.Engine
	progress  Progress
	indexRoom int

	scanned bool
	index   []indexed // nil if the store is too large for one
	read    int

	nameless   int  // receipts that do not say what they are of
	unreadable int  // rows of another format
	cut        bool // a bound has left something out
}

type indexed struct {
	label uint64
	row   *layout.RowRef
}

// find returns the records that have any of the labels, the earliest first.
func (s *search) find(ctx context.Context, labels []string) (found []record, err error) {
	sought := map[string]bool{}
	for _, label := range labels {
		sought[label] = true
	}
	consider := func(r record) {
		if slices.ContainsFunc(r.labels(), func(label string) bool { return sought[label] }) {
			s.cut = s.cut || len(found) == maxRecords
			if len(found) < maxRecords {
				found = append(found, r)
			}
		}
	}
	if s.index != nil {
		err = s.lookUp(ctx, labels, consider)
	} else {
		err = s.scan(ctx, consider)
	}
	slices.SortStableFunc(found, func(a, b record) int { return a.at.Compare(b.at) })
	return found, err
}

func (s *search) scan(ctx context.Context, visit func(record)) error {
	scanner, ok := s.engine.DB.Store.(store.Scanner)
	if !ok {
		return errors.New("this store cannot scan a table, which a trace needs")
	}
	tables, err := inspect.Tables(ctx, s.engine)
	if err != nil {
		return err
	}
	if !s.scanned {
		s.index = []indexed{}
	}
	s.scanned = true
	s.nameless = 0
	s.unreadable = 0
	for _, table := range append(tables, string(s.engine.DB.Table)) {
		if (store.Partition{Table: table, Key: "any"}).Validate() != nil {
			continue // one of the account's own, such as $MetricsCapacityBlob
		}
		s.progress(table, s.read)
		for row, err := range scanner.ScanTable(ctx, store.TableRange{Table: table, Keys: traced}) {
			if err != nil {
				return fmt.Errorf("scan %s: %w", table, err)
			}
			s.read++
			s.progress(table, s.read)
			r, err := recordOf(s.engine.DB.Table, store.Partition{Table: table, Key: row.Partition}, row.Row)
			switch {
			case err != nil:
				s.unreadable++
			case r.nameless():
				s.nameless++
			case r.owner.id != "":
				s.remember(r)
				visit(r)
			}
		}
	}
	return nil
}

func (s *search) remember(r record) {
	if s.index == nil {
		return
	}
	at := &layout.RowRef{Partition: r.partition, Key: r.key}
	for _, label := range r.labels() {
		s.index = append(s.index, indexed{maphash.String(seed, label), at})
	}
	if len(s.index) > s.indexRoom {
		s.index = nil
	}
}

// lookUp reads again the rows that the index has under the labels.
func (s *search) lookUp(ctx context.Context, labels []string, visit func(record)) error {
	sought := map[uint64]bool{}
	for _, label := range labels {
		sought[maphash.String(seed, label)] = true
	}
	var last *layout.RowRef
	for _, entry := range s.index {
		if !sought[entry.label] || entry.row == last {
			continue
		}
		last = entry.row
		row, err := s.engine.DB.Get(ctx, last.Partition, last.Key)
		if errors.Is(err, store.ErrNotFound) {
			continue // it has expired since
		} else if err != nil {
			return fmt.Errorf("read in %s: %w", last.Partition, err)
		}
		s.read++
		s.progress(last.Partition.Table, s.read)
		r, err := recordOf(s.engine.DB.Table, last.Partition, row)
		if err == nil {
			visit(r)
		}
	}
	return nil
}
