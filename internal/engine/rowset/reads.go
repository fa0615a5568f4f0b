package rowset

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// The commits of one partition behave as if they ran one after another. The store
// cannot check a row without writing it, so a commit secures what it read like this:
//
//   - A row that it writes is conditional on the version read, or on being absent.
//   - A row that it only read is written back unchanged, on the same condition.
//   - Anything else cannot be named in the batch: a row that stays absent, a scan, or
//     more rows than fit. Such a commit is "guarded". It reads the partition's guard
//     row, repeats those reads, and makes the batch replace the guard conditionally.
//
// A guarded commit takes effect at the moment when it read the guard. Its reads were
// all true then, because they were the same before and after, and versions never
// repeat. A row could have come and gone unseen, so every delete changes the guard.
// Nobody who commits between that moment and the batch can have read what the batch
// writes: they would have changed that row or the guard, and the batch would fail.
//
// So a commit that reads nothing needs no guard, and stays one round trip.

// recheckWidth is how many rows are read again at once.
const recheckWidth = 32

// Batch is a set's writes, and the reads that they do not secure.
type Batch struct {
	Ops     []store.Op
	guarded bool     // the guard's op must become conditional
	loose   []string // keys to read again

	// Ops is made of these two, which Fits measures apart.
	heads Heads
	rest  []store.Op
}

// scanned is a range that was read, with the version of each row in it.
type scanned struct {
	bounds store.Range
	rows   []store.Row
}

// Batch returns heads, then the set's writes, then those that make the batch fail
// if a read no longer holds. With no heads, the set must have changed nothing.
func (s *Set) Batch(heads Heads) Batch {
	b := Batch{heads: heads}
	var writes, touches []store.Op
	var recalled []string
	deletes := false
	reads := len(s.scans) * 2 // a scan is never just one read
	for _, key := range slices.Sorted(maps.Keys(s.rows)) {
		row := s.rows[key]
		reads++
		if row.recalled {
			recalled = append(recalled, key)
		}
		op := row.write(key)
		switch {
		case op.Action != 0:
			writes = append(writes, op)
			deletes = deletes || op.Action == store.Delete
		case !row.named: // its scan is repeated
		case row.Stored.Version == "":
			b.loose = append(b.loose, key)
		case row.pinned:
			reads++
			writes = append(writes, row.touch(key))
		default:
			touches = append(touches, row.touch(key))
		}
	}
	if len(heads.Ops) == 0 && reads <= 1 && !s.InTransaction {
		return Batch{loose: recalled} // a single read was true at the moment when it was made
	}
	var guard []store.Op
	b.guarded = len(b.loose)+len(s.scans) > 0
	if b.guarded || deletes {
		guard = []store.Op{guardOp()}
	}
	if len(touches) > 0 && !s.fits(heads, slices.Concat(writes, touches, guard)) {
		for _, op := range touches {
			b.loose = append(b.loose, op.Key)
		}
		b.guarded = true
		touches = nil
		guard = []store.Op{guardOp()}
	}
	b.rest = append(append(writes, touches...), guard...)
	b.Ops = slices.Concat(heads.Ops, b.rest)
	return b
}

// Heads is the rows that a batch starts with: the receipts and outbox entries of its commits.
// It keeps their size, so that each commit that joins does not measure the others' again.
type Heads struct {
	Ops  []store.Op
	size int
}

// Heads returns the operations as the heads of one commit.
func (s *Set) Heads(ops []store.Op) Heads {
	h := Heads{Ops: ops}
	for _, op := range ops {
		h.size += op.Size(s.Partition)
	}
	return h
}

// Then returns these heads followed by more.
func (h Heads) Then(more Heads) Heads {
	return Heads{slices.Concat(h.Ops, more.Ops), h.size + more.size}
}

// Fits reports whether a batch keeps to the store's limits on operations and bytes.
func (s *Set) Fits(b Batch) bool { return s.fits(b.heads, b.rest) }

func (s *Set) fits(heads Heads, rest []store.Op) bool {
	return len(heads.Ops)+len(rest) <= store.MaxBatchOps && heads.size+s.Heads(rest).size <= store.MaxBatchBytes
}

// Contested returns the keys on which the batch can conflict with another.
func (b Batch) Contested() []string {
	keys := make([]string, 0, len(b.Ops))
	for _, op := range b.Ops {
		if op.Key != layout.GuardKey || b.guarded {
			keys = append(keys, op.Key)
		}
	}
	return keys
}

func guardOp() store.Op {
	return store.Op{Action: store.Upsert, Key: layout.GuardKey, Columns: layout.Encode(&layout.Guard{At: time.Now()})}
}

// Secure makes a guarded batch conditional on the guard, and then repeats the
// reads that rest on it. If one differs, it returns a conflict.
func (s *Set) Secure(b Batch) error {
	if b.guarded {
		now, err := s.get(layout.GuardKey)
		if err != nil {
			return err
		}
		at := slices.IndexFunc(b.Ops, func(op store.Op) bool { return op.Key == layout.GuardKey })
		guard := &b.Ops[at]
		guard.Action = store.Replace
		guard.Version = now.Version
		if now.Version == "" {
			guard.Action = store.Insert
		}
	}
	return s.recheck(b)
}

// SecureIn is Secure for a transaction that cannot run again. It locks the guard,
// so it waits for other commits where Secure would lose to them.
func (s *Set) SecureIn(tx store.Transaction, b Batch) error {
	if b.guarded {
		_, err := tx.ApplyAll(s.Context, []store.Batch{{Partition: s.Partition, Ops: []store.Op{guardOp()}}})
		if err != nil {
			return err
		}
	}
	return s.recheck(b)
}

func (s *Set) recheck(b Batch) error {
	if len(b.loose)+len(s.scans) == 0 {
		return nil
	}
	var reads errgroup.Group
	reads.SetLimit(recheckWidth)
	if s.InTransaction {
		reads.SetLimit(1) // it has one connection
	}
	for _, key := range b.loose {
		reads.Go(func() error {
			now, err := s.get(key)
			if err == nil && now.Version != s.rows[key].Stored.Version {
				err = &store.ConflictError{Key: key}
			}
			return err
		})
	}
	for _, before := range s.scans {
		reads.Go(func() error {
			now, err := s.getRange(before.bounds)
			if err == nil && !slices.EqualFunc(now, before.rows, func(a, b store.Row) bool { return a.Key == b.Key && a.Version == b.Version }) {
				err = &store.ConflictError{Key: layout.GuardKey}
			}
			return err
		})
	}
	return reads.Wait()
}
