package workflow

import (
	"slices"

	"github.com/onceward/onceward/store"
)

// What one write takes of the backlog. The rest of a batch is left for the job's row and a signal.
const (
	rowsPerWrite  = 80
	bytesPerWrite = 1 << 20
)

// backlog is the journal's changes that are not stored yet. They are stored in order,
// so the store never has a step without those that came before it.
type backlog struct {
	changes []change
	// stored counts the changes that have left the backlog.
	stored int
}

// change is the rows of one entry, which must be stored together.
type change struct {
	rows []store.Op
	size int
}

// batch is the start of a backlog.
type batch struct {
	rows    []store.Op
	changes int
}

func (b *backlog) add(p store.Partition, rows []store.Op) {
	size := 0
	for _, row := range rows {
		size += row.Size(p)
	}
	b.changes = append(b.changes, change{rows, size})
}

// end returns what stored will be once all that is queued now has been stored.
func (b *backlog) end() int { return b.stored + len(b.changes) }

// has reports whether a change to a row is queued.
func (b *backlog) has(key string) bool {
	writesIt := func(row store.Op) bool { return row.Key == key }
	return slices.ContainsFunc(b.changes, func(c change) bool { return slices.ContainsFunc(c.rows, writesIt) })
}

// fitting returns how many of the oldest changes fit one write together.
func (b *backlog) fitting() int {
	rows := 0
	size := 0
	for i, c := range b.changes {
		rows += len(c.rows)
		size += c.size
		if rows > rowsPerWrite || size > bytesPerWrite {
			return i
		}
	}
	return len(b.changes)
}

// isSmall reports whether the whole backlog fits one write, and leaves room for more.
func (b *backlog) isSmall() bool { return b.fitting() == len(b.changes) }

// next returns the oldest changes that fit one write. A large result goes alone.
func (b *backlog) next() batch {
	next := batch{changes: min(max(b.fitting(), 1), len(b.changes))}
	for _, c := range b.changes[:next.changes] {
		next.rows = overlay(next.rows, c.rows)
	}
	return next
}

// overlay appends writes to others, and drops those that they replace, since a batch may name a row only once.
func overlay(rows, later []store.Op) []store.Op {
	for _, row := range later {
		rows = slices.DeleteFunc(rows, func(earlier store.Op) bool { return earlier.Key == row.Key })
		rows = append(rows, row)
	}
	return rows
}

func (b *backlog) remove(stored batch) {
	b.changes = b.changes[stored.changes:]
	b.stored += stored.changes
}
