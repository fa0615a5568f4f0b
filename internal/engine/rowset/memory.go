package rowset

import (
	"cmp"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

const (
	// generationBytes bounds Memory, which holds two generations of rows.
	generationBytes = 2 << 20
	// sharedFor is how long a row that another process wrote is read afresh.
	sharedFor = time.Minute

	// A process that writes a row without a break would shut every other out, since they
	// need a quiet round trip between their read and their write. So it leaves one after
	// longestStreak writes, and after each write while it sees that others want the row.
	longestStreak = 32
	// contestedFor is how long a row counts as wanted by others after the last sign of that.
	contestedFor = time.Second
	// longestPause bounds the quiet time that the process leaves.
	longestPause = 250 * time.Millisecond
)

// Memory is the rows that this process last wrote. A closure that reads one costs
// no request. If it is out of date the batch fails, and the closure runs again.
type Memory struct {
	mu         sync.Mutex
	young, old map[layout.RowRef]*written
	youngBytes int
	// clock counts writes.
	clock uint64
}

type written struct {
	// row has no version if what the store holds is not known.
	row  store.Row
	asOf uint64
	at   time.Time
	// sending counts the batches of this process that may be changing the row now.
	sending int
	streak  int

	sharedAt, contestedAt time.Time // These say when another process last wrote the row, and when it last did so in competition.
}

func (m *Memory) find(ref layout.RowRef) *written { return cmp.Or(m.young[ref], m.old[ref]) }

// keep returns a row's entry, and moves it to the young generation.
func (m *Memory) keep(ref layout.RowRef, size int) *written {
	w := m.find(ref)
	if m.young == nil || m.youngBytes > generationBytes {
		m.old = m.young
		m.young = map[layout.RowRef]*written{}
		m.youngBytes = 0
	}
	if w == nil {
		w = &written{}
	}
	m.young[ref] = w
	m.youngBytes += size
	return w
}

// Learn takes a row that was read lately as if this process had written it, unless memory knows of that row already.
func (m *Memory) Learn(p store.Partition, row store.Row) {
	m.mu.Lock()
	defer m.mu.Unlock()
	ref := layout.RowRef{Partition: p, Key: row.Key}
	if m.find(ref) == nil {
		m.keep(ref, entryBytes+store.Op{Key: row.Key, Columns: row.Columns}.Size(p)).row = row
	}
}

func (m *Memory) now() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.clock
}

func (m *Memory) recall(ref layout.RowRef, into *Row) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.find(ref)
	if w == nil || w.row.Version == "" || into.read && w.asOf <= into.asOf ||
		time.Since(w.sharedAt) < sharedFor {
		return
	}
	into.stored = w.row
	into.read = true
	into.recalled = true
	into.asOf = w.asOf
}

// saw compares a row that has just been read with what this process last wrote.
func (m *Memory) saw(ref layout.RowRef, row *Row) {
	m.mu.Lock()
	defer m.mu.Unlock()
	w := m.find(ref)
	if w != nil && w.row.Version != "" && w.row.Version != row.stored.Version && w.sending == 0 && w.asOf <= row.asOf {
		w.overwritten(time.Since(w.at) < contestedFor/4)
	}
}

// overwritten notes that another process has written the row.
func (w *written) overwritten(contested bool) {
	w.row = store.Row{}
	w.sharedAt = time.Now()
	if contested {
		w.contestedAt = w.sharedAt
	}
}

// Overtaken reports whether this process has written a row since the closure looked at it.
func (s *Set) Overtaken() bool {
	m := s.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	for key, row := range s.rows {
		w := m.find(s.ref(key))
		if row.seen && w != nil && w.asOf > row.asOf && w.row.Version != row.stored.Version {
			return true
		}
	}
	return false
}

// Forget drops what memory holds of the set's rows, because one of them may be out of date.
func (s *Set) Forget() { s.forget("") }

// forget is Forget after a conflict. If lost is not empty, another process has written that row.
func (s *Set) forget(lost string) {
	m := s.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	if lost != "" {
		row := s.rows[lost]
		w := m.keep(s.ref(lost), entryBytes)
		if w.sending > 0 || row != nil && w.asOf > row.asOf {
			return // It was this process after all, and what it remembers is good.
		}
		w.overwritten(row == nil || !row.recalled || time.Since(w.at) < contestedFor/4)
	}
	for key := range s.rows {
		w := m.find(s.ref(key))
		if w != nil {
			w.row = store.Row{}
		}
	}
}

// entryBytes is roughly what an entry takes, apart from its row.
const entryBytes = 400

// remembering calls apply, which applies the batch, and remembers the rows that it wrote.
// It returns for how long this process should now leave those rows to others.
func (b *Batch) remembering(apply func() ([]store.Version, error)) (versions []store.Version, pause time.Duration, err error) {
	s := b.set
	m := s.memory
	entries := make([]*written, len(b.ops))
	m.mu.Lock()
	for i, op := range b.ops {
		if !reserved(op.Key) || op.Key == layout.GuardKey && b.guarded {
			entries[i] = m.keep(s.ref(op.Key), entryBytes+op.Size(s.partition))
			entries[i].sending++
		}
	}
	m.mu.Unlock()

	start := time.Now()
	versions, err = apply()
	end := time.Now()
	trip := end.Sub(start)

	m.mu.Lock()
	defer m.mu.Unlock()
	m.clock++
	for i, w := range entries {
		if w == nil {
			continue
		}
		w.sending--
		if err != nil {
			continue
		}
		op := b.ops[i]
		w.streak++
		if start.Sub(w.at) > 2*trip {
			w.streak = 0
		}
		w.row = store.Row{Key: op.Key, Version: versions[i], Columns: op.Columns}
		w.asOf = m.clock
		w.at = end
		if w.streak >= longestStreak || end.Sub(w.contestedAt) < contestedFor {
			w.streak = 0
			pause = min(2*trip, longestPause)
		}
	}
	return versions, pause, err
}
