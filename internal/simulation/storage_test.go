package simulation

import (
	"context"
	"errors"
	"io"
	"iter"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
	"github.com/onceward/onceward/store/sqlite"
)

const ownTable = "onceward"

var errUnavailable = errors.New("503 Service Unavailable")

// storage is the store that all the processes share. It keeps a copy of the rows for the checks to read.
type storage struct {
	store store.Store
	watch func(before, after row) // is told of each row that is written
	began time.Time
	turn  chan struct{} // is full while a write lands, or a transaction is open

	mu       sync.Mutex
	rows     map[place]row
	expiring map[store.Partition]bool // the partitions that got an expiry wake-up on the first day
}

type place struct {
	partition store.Partition
	key       string
}

func (at place) String() string { return at.partition.String() + "/" + at.key }

type row struct {
	place
	columns store.Columns
	written time.Time
	writer  *process // nil for the operator
	claimer *process // which last claimed it, if it is a task's
}

func (r row) text(column string) string { return r.columns[column].Text() }

func newStorage(t *testing.T, sql bool, watch func(before, after row)) *storage {
	s := &storage{store: memory.New(), watch: watch, turn: make(chan struct{}, 1), rows: map[place]row{}, expiring: map[store.Partition]bool{}, began: time.Now()}
	if sql {
		database, err := sqlite.Open(filepath.Join(t.TempDir(), "rows.db"))
		if err != nil {
			t.Fatal(err)
		}
		s.store = database
	}
	return s
}

func (s *storage) close(t *testing.T) {
	closer, ok := s.store.(io.Closer)
	if !ok {
		return
	}
	err := closer.Close()
	if err != nil {
		t.Error(err)
	}
}

// apply writes the batches, all of them or none. Only a SQL store is given more than one.
func (s *storage) apply(writer *process, batches []store.Batch) (versions [][]store.Version, err error) {
	s.turn <- struct{}{}
	defer func() { <-s.turn }()
	database, isSQL := s.store.(store.SQL)
	if isSQL {
		versions, err = database.ApplyAll(context.Background(), batches)
	} else {
		versions = make([][]store.Version, 1)
		versions[0], err = s.store.Apply(context.Background(), batches[0].Partition, batches[0].Ops)
	}
	if err != nil {
		return nil, err
	}
	s.copy(writer, batches)
	return versions, nil
}

func (s *storage) copy(writer *process, batches []store.Batch) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range batches {
		for _, op := range b.Ops {
			s.copyRow(writer, place{b.Partition, op.Key}, op)
		}
	}
}

func (s *storage) copyRow(writer *process, at place, op store.Op) {
	if op.Action == store.Delete {
		delete(s.rows, at)
		return
	}
	before := s.rows[at]
	r := row{place: at, columns: op.Columns, written: time.Now(), writer: writer, claimer: before.claimer}
	if r.text("state") == "claimed" && r.text("owner") != before.text("owner") {
		r.claimer = writer
	}
	if at.partition == (store.Partition{Table: ownTable, Key: "expiry-0"}) && time.Since(s.began) < 24*time.Hour {
		s.expiring[store.Partition{Table: r.text("table"), Key: r.text("partition")}] = true
	}
	s.rows[at] = r
	s.watch(before, r)
}

func (s *storage) row(at place) row {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.rows[at]
}

func (s *storage) all() []row {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.rows))
}

func (s *storage) expires(p store.Partition) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.expiring[p]
}

// The verbs of a request.
const (
	get   = "get"
	scan  = "scan"
	write = "write"
)

// request is one round trip to the store.
type request struct {
	verb      string
	partition store.Partition // of its first batch, if it writes
	key       string          // that it reads, or reads from
	batches   []store.Batch
}

// client is a process's connection to the store.
type client struct {
	w    *world
	p    *process // nil for the operator, whom no fault touches
	skew skew
}

// store returns the client as the kind of store that the world has.
func (c client) store() store.Store {
	sql, isSQL := c.w.storage.store.(store.SQL)
	if isSQL {
		return sqlClient{c, database{sql}}
	}
	return c
}

func (c client) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	key = c.skew.text(key)
	return roundTrip(ctx, c, request{verb: get, partition: p, key: key}, func() (store.Row, error) {
		row, err := c.w.storage.store.Get(context.Background(), p, key)
		return (-c.skew).row(row), err
	})
}

func (c client) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	const pageRows = 1000 // as in Azure
	return store.Paged(p, r, pageRows, func(page store.Range) ([]store.Row, error) {
		page.From = c.skew.text(page.From)
		page.To = c.skew.text(page.To)
		return roundTrip(ctx, c, request{verb: scan, partition: p, key: page.From}, func() (rows []store.Row, _ error) {
			for row, err := range c.w.storage.store.Range(context.Background(), p, page) {
				if err != nil {
					return nil, err
				}
				rows = append(rows, (-c.skew).row(row))
			}
			return rows, nil
		})
	})
}

// ScanTable takes one round trip, since no table here has more than a page of rows.
func (c client) ScanTable(ctx context.Context, r store.TableRange) iter.Seq2[store.TableRow, error] {
	scanner := c.w.storage.store.(store.Scanner)
	return seq.Of(roundTrip(ctx, c, request{verb: scan, partition: store.Partition{Table: r.Table}}, func() ([]store.TableRow, error) {
		rows, err := seq.Collect(scanner.ScanTable(context.Background(), r))
		for i := range rows {
			rows[i].Row = (-c.skew).row(rows[i].Row)
		}
		return rows, err
	}))
}

func (c client) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	versions, err := c.applyAll(ctx, []store.Batch{{Partition: p, Ops: ops}})
	if err != nil {
		return nil, err
	}
	return versions[0], nil
}

func (c client) applyAll(ctx context.Context, batches []store.Batch) ([][]store.Version, error) {
	sent := c.skew.batches(batches) // This is a copy, which may land after the caller has reused its own.
	return roundTrip(ctx, c, request{verb: write, partition: sent[0].Partition, batches: sent}, func() ([][]store.Version, error) {
		versions, err := c.w.storage.apply(c.p, sent)
		conflict, ok := errors.AsType[*store.ConflictError](err)
		if ok {
			conflict.Key = (-c.skew).text(conflict.Key)
		}
		return versions, err
	})
}

// roundTrip takes a request to the store and its answer back, as far as its fate allows.
// Once it has left, neither the context nor the sender's death calls it back.
func roundTrip[T any](ctx context.Context, c client, r request, serve func() (T, error)) (none T, _ error) {
	w, p := c.w, c.p
	if p == nil {
		value, err := serve()
		w.story.request("operator", r, fate{}, w.now(), err)
		return value, err
	}
	if !p.awake() {
		return none, errDead
	}
	if ctx.Err() != nil {
		return none, ctx.Err()
	}
	d := w.luck.roll(r.topic())
	f := p.fateOf(r, d)
	oneWay := d.between(w.latency/4, w.latency*3/4)
	sent := w.now()
	if f.name != "" {
		w.disturb(max(f.arrives, f.returns) + w.latency*2)
		p.suffer(f.returns)
	}

	type answer struct {
		value T
		err   error
	}
	answered := make(chan answer, 1)
	if f.lost {
		w.story.request(p.name, r, f, sent, nil)
	} else {
		time.AfterFunc(oneWay+f.arrives, func() {
			var a answer
			a.value, a.err = serve()
			w.story.request(p.name, r, f, sent, a.err)
			if f.repeated && a.err == nil {
				a.value, a.err = serve()
			}
			answered <- a
		})
	}
	p.risk(d)

	err := sleep(ctx, 2*oneWay+f.returns)
	switch {
	case !p.awake():
		return none, errDead
	case err != nil:
		return none, err
	case f.fails:
		return none, errUnavailable
	}
	a := <-answered
	return a.value, a.err
}
