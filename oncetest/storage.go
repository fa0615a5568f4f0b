package oncetest

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/seq"
	"github.com/onceward/onceward/store"
	"github.com/onceward/onceward/store/memory"
)

// fetch is process.do for I/O that has a result. A step that fails returns none.
func fetch[T any](ctx context.Context, p *process, s step, io func() (T, error)) (result T, err error) {
	var got T
	err = p.do(ctx, s, func() (err error) {
		got, err = io()
		return err
	})
	if err != nil {
		return result, err
	}
	return got, nil
}

// rowStore is the world's rows as one process reaches them.
type rowStore struct{ *process }

func (s rowStore) Get(ctx context.Context, p store.Partition, key string) (store.Row, error) {
	read := s.read(p, store.Range{From: key, To: key + " "})
	return fetch(ctx, s.process, read, func() (store.Row, error) { return s.source(ctx, read).Get(ctx, p, key) })
}

// read returns the step that reads a range of rows.
func (s rowStore) read(p store.Partition, r store.Range) step {
	read := step{what: describeRead(s.world.office, p, r.From), detail: p.Key + "/" + r.From, reads: true, rows: r}
	if read.what != "" && !strings.HasPrefix(r.From, layout.ReservedPrefix) {
		read.on = p.String()
	}
	return read
}

// source returns the rows that a read sees. They are the present ones, unless the plan rewinds the reading commit.
func (s rowStore) source(ctx context.Context, read step) store.Reader {
	w := s.world
	if w.past != nil && read.on == w.struck.on && placeOf(ctx).commit == w.struck.commit {
		return w.past
	}
	return s.world.rows
}

// copyOf returns a store that holds the rows of one partition as they are now.
func (w *World) copyOf(p store.Partition) *memory.Store {
	copied := memory.New()
	for _, row := range w.rowsIn(p) {
		_, err := copied.Apply(context.Background(), p, []store.Op{{Action: store.Insert, Key: row.Key, Columns: row.Columns}})
		w.must(err)
	}
	return copied
}

func (s rowStore) Range(ctx context.Context, p store.Partition, r store.Range) iter.Seq2[store.Row, error] {
	return func(yield func(store.Row, error) bool) {
		read := s.read(p, r)
		rows, err := fetch(ctx, s.process, read, func() ([]store.Row, error) { return seq.Collect(s.source(ctx, read).Range(ctx, p, r)) })
		if err == nil && read.what == "" && sweepsWith(r) {
			s.yieldWakeups(ctx, rows, yield)
			return
		}
		seq.Of(rows, err)(yield)
	}
}

func (s rowStore) ScanTable(ctx context.Context, r store.TableRange) iter.Seq2[store.TableRow, error] {
	return func(yield func(store.TableRow, error) bool) {
		read := step{what: "scan " + r.Table, detail: r.FromPartition + "/" + r.FromKey, reads: true}
		rows, err := fetch(ctx, s.process, read, func() ([]store.TableRow, error) { return seq.Collect(s.world.rows.ScanTable(ctx, r)) })
		seq.Of(rows, err)(yield)
	}
}

// yieldWakeups hands the sweep one wake-up at a time, the oldest first. Their
// shards and keys are random, and must not decide the order.
func (s rowStore) yieldWakeups(ctx context.Context, rows []store.Row, yield func(store.Row, error) bool) {
	age := func(row store.Row) (n int) {
		s.world.locked(func() { n = s.world.wakeups[wakeupID(row.Key)] })
		return n
	}
	slices.SortFunc(rows, func(a, b store.Row) int { return cmp.Compare(age(a), age(b)) })
	for _, row := range rows {
		read := step{what: "read a due wake-up", detail: fmt.Sprintf("%09d", age(row)), rank: rankNextWakeup, reads: true}
		fetched, err := fetch(ctx, s.process, read, func() (store.Row, error) { return row, nil })
		if !yield(fetched, err) || err != nil {
			return
		}
	}
}

func (s rowStore) Apply(ctx context.Context, p store.Partition, ops []store.Op) ([]store.Version, error) {
	w := s.world
	write := describeWrite(w.office, p, ops)
	write.detail = p.Key
	if write.what == "commit" && isDecision(ops[0]) {
		write.what = "record what a commit decided"
	} else if write.what == "commit" {
		write = commitStep(ctx, p)
	}
	// Chance decides which writes share a request. One step for each write gives every run the same steps.
	for range write.parts - 1 {
		err := s.do(ctx, write, func() error { return nil })
		if err != nil {
			return nil, err
		}
	}
	return fetch(ctx, s.process, write, func() ([]store.Version, error) {
		if write.commits {
			return w.commit(ctx, p, ops)
		}
		w.noteWakeups(ops)
		return w.rows.Apply(ctx, p, ops)
	})
}

// isDecision reports whether a receipt is that of a commit that changed nothing. It is written after the closure's last run.
func isDecision(receipt store.Op) bool {
	r, err := layout.Decode[layout.Receipt](store.Row{Key: receipt.Key, Columns: receipt.Columns})
	return err == nil && r.Unchanged
}

func commitStep(ctx context.Context, p store.Partition) step {
	return step{what: fmt.Sprintf("commit %q", placeOf(ctx).commit), detail: p.Key, on: p.String(), partition: p, commits: true}
}

func (w *World) noteWakeups(ops []store.Op) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, op := range ops {
		id := wakeupID(op.Key)
		if id != "" && w.wakeups[id] == 0 {
			w.wakeups[id] = len(w.wakeups) + 1
		}
	}
}

// blobStore is the world's blobs as one process reaches them.
type blobStore struct{ *process }

func (s blobStore) Put(ctx context.Context, container, name string, content io.Reader) error {
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	return s.do(ctx, step{what: "write a blob in " + container, detail: name, on: container}, func() error {
		return s.world.putBlob(ctx, container, name, data)
	})
}

func (s blobStore) Open(ctx context.Context, container, name string) (io.ReadCloser, blobs.Info, error) {
	var info blobs.Info
	content, err := fetch(ctx, s.process, step{what: "read a blob in " + container, detail: name, on: container, reads: true}, func() (content io.ReadCloser, err error) {
		content, info, err = s.world.blobs.Open(ctx, container, name)
		return content, err
	})
	return content, info, err
}

func (s blobStore) List(ctx context.Context, container string, q blobs.Query) (blobs.Page, error) {
	list := step{what: "list blobs in " + container, detail: q.Prefix, on: container, reads: true}
	if container == manifest.DeadLetterContainer {
		list.what = "" // the sweep's poll
	}
	return fetch(ctx, s.process, list, func() (blobs.Page, error) { return s.world.blobs.List(ctx, container, q) })
}

func (s blobStore) Delete(ctx context.Context, container string, targets []blobs.Target) ([]error, error) {
	if len(targets) == 0 {
		return nil, nil
	}
	return fetch(ctx, s.process, step{what: "delete blobs in " + container, detail: targets[0].Name, on: container}, func() ([]error, error) {
		return s.world.deleteBlobs(ctx, container, targets)
	})
}

func (w *World) putBlob(ctx context.Context, container, name string, content []byte) error {
	err := w.blobs.Put(ctx, container, name, bytes.NewReader(content))
	if err != nil {
		return err
	}
	w.blobChanged(ctx, container, name, content, true)
	return nil
}

func (w *World) deleteBlobs(ctx context.Context, container string, targets []blobs.Target) (outcomes []error, _ error) {
	for _, target := range targets {
		content, existed := w.Blob(container, target.Name)
		outcome, err := w.blobs.Delete(ctx, container, []blobs.Target{target})
		if err != nil {
			return nil, err
		}
		_, exists := w.Blob(container, target.Name)
		if existed && !exists {
			w.blobChanged(ctx, container, target.Name, content, false)
		}
		outcomes = append(outcomes, outcome...)
	}
	return outcomes, nil
}
