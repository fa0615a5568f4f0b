package rowset

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/engine/db"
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

// Batch is what one request is to apply: a set's writes, and the reads that they do not secure.
// It starts as one commit's, and grows as others join it.
type Batch struct {
	set     *Set // It is the set of the last commit to join, and so holds the writes of them all.
	heads   heads
	wakeups []store.Batch
	riders  []chan<- Outcome

	ops     []store.Op // They are the heads' operations, and then the rest.
	rest    []store.Op
	guarded bool     // The guard's operation must become conditional.
	loose   []string // These are the keys to read again.
}

// heads is the rows that only one commit each writes: receipts and outbox entries.
// It keeps their size, so that each commit that joins does not measure the others' again.
type heads struct {
	ops  []store.Op
	size int
}

// scanned is a range that was read, with the version of each row in it.
type scanned struct {
	bounds store.Range
	rows   []store.Row
}

// Batch returns the commit's own rows, then the set's writes, then those that make the batch fail
// if a read no longer holds. With no rows of its own, the commit must have changed nothing.
// The wake-ups are to be stored no later than the batch.
func (s *Set) Batch(own []store.Op, wakeups []store.Batch) *Batch {
	b := s.batch(heads{ops: own, size: s.sizeOf(own)})
	b.wakeups = wakeups
	return &b
}

func (s *Set) batch(heads heads) Batch {
	b := Batch{set: s, heads: heads}
	var writes, touches []store.Op
	var recalled []string
	deletes := false
	reads := len(s.scans) * 2 // A scan is never just one read.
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
		case !row.named: // Its scan is repeated.
		case row.stored.Version == "":
			b.loose = append(b.loose, key)
		case row.pinned:
			reads++
			writes = append(writes, row.touch(key))
		default:
			touches = append(touches, row.touch(key))
		}
	}
	if len(heads.ops) == 0 && reads <= 1 && !s.inTransaction() {
		return Batch{set: s, loose: recalled} // A single read was true at the moment when it was made.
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
	b.ops = slices.Concat(heads.ops, b.rest)
	return b
}

func (s *Set) sizeOf(ops []store.Op) int {
	size := 0
	for _, op := range ops {
		size += op.Size(s.partition)
	}
	return size
}

// fits reports whether a batch keeps to the store's limits on operations and bytes.
func (s *Set) fits(heads heads, rest []store.Op) bool {
	return len(heads.ops)+len(rest) <= store.MaxBatchOps && heads.size+s.sizeOf(rest) <= store.MaxBatchBytes
}

// Change returns what the batch has to store. It has no operations if there is nothing.
func (b *Batch) Change() db.Change {
	return db.Change{Batch: store.Batch{Partition: b.set.partition, Ops: b.ops}, Wakeups: b.wakeups}
}

// Contested returns the keys on which the batch can conflict with another.
func (b *Batch) Contested() []string {
	keys := make([]string, 0, len(b.ops))
	for _, op := range b.ops {
		if op.Key != layout.GuardKey || b.guarded {
			keys = append(keys, op.Key)
		}
	}
	return keys
}

func guardOp() store.Op {
	return store.Op{Action: store.Upsert, Key: layout.GuardKey, Columns: layout.Encode(&layout.Guard{At: time.Now()})}
}

// Outcome is how a batch ended, for one of its commits.
type Outcome struct {
	Ops      []store.Op
	Versions []store.Version // If Err is nil, there is one for each operation.
	Err      error
	Lost     bool // It failed because another writer changed something that the commit read.
}

// Send checks that the batch's reads still hold, and calls apply to store it. It tells the commits
// that have joined, and returns for how long this process should now leave the rows to others.
func (b *Batch) Send(ctx context.Context, apply func(context.Context, db.Change) ([]store.Version, error)) (outcome Outcome, pause time.Duration) {
	var versions []store.Version
	err := b.secure(ctx)
	if err == nil {
		versions, pause, err = b.remembering(func() ([]store.Version, error) { return apply(ctx, b.Change()) })
	}
	outcome = Outcome{Ops: b.ops, Versions: versions, Err: err, Lost: b.set.lost(err)}
	conflict, isConflict := errors.AsType[*store.ConflictError](err)
	switch {
	case outcome.Lost:
		b.set.forget(conflict.Key)
	case err != nil && !isConflict:
		b.set.Forget()
	}
	for _, rider := range b.riders {
		rider <- outcome
	}
	return outcome, pause
}

// secure makes a guarded batch conditional on the guard, and then repeats the
// reads that rest on it. If one differs, it returns a conflict.
func (b *Batch) secure(ctx context.Context) error {
	if b.guarded {
		now, err := b.set.get(ctx, layout.GuardKey)
		if err != nil {
			return err
		}
		at := slices.IndexFunc(b.ops, func(op store.Op) bool { return op.Key == layout.GuardKey })
		b.ops[at] = db.PutOver(now.Version, layout.GuardKey, b.ops[at].Columns)
	}
	return b.recheck(ctx)
}

// SecureIn checks the batch's reads in a transaction that cannot run again, and leaves the batch to the
// caller to apply. It locks the guard, so it waits for other commits where Send would lose to them.
func (b *Batch) SecureIn(ctx context.Context, tx store.Transaction) error {
	if b.guarded {
		_, err := tx.ApplyAll(ctx, []store.Batch{{Partition: b.set.partition, Ops: []store.Op{guardOp()}}})
		if err != nil {
			return err
		}
	}
	return b.recheck(ctx)
}

func (b *Batch) recheck(ctx context.Context) error {
	s := b.set
	if len(b.loose)+len(s.scans) == 0 {
		return nil
	}
	var reads errgroup.Group
	reads.SetLimit(recheckWidth)
	if s.inTransaction() {
		reads.SetLimit(1) // It has one connection.
	}
	for _, key := range b.loose {
		reads.Go(func() error {
			now, err := s.get(ctx, key)
			if err == nil && now.Version != s.rows[key].stored.Version {
				err = &store.ConflictError{Key: key}
			}
			return err
		})
	}
	for _, before := range s.scans {
		reads.Go(func() error {
			now, err := s.getRange(ctx, before.bounds)
			if err == nil && !slices.EqualFunc(now, before.rows, func(a, b store.Row) bool { return a.Key == b.Key && a.Version == b.Version }) {
				err = &store.ConflictError{Key: layout.GuardKey}
			}
			return err
		})
	}
	return reads.Wait()
}
