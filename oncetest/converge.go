package oncetest

import (
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// This file finds the runs that need not be played to their end, because another has been.

// memo is what runs have found out for each other.
type memo[K comparable, V any] struct{ values sync.Map }

func (m *memo[K, V]) put(key K, value V) { m.values.Store(key, value) }

func (m *memo[K, V]) get(key K) (value V, known bool) {
	stored, _ := m.values.Load(key)
	value, known = stored.(V)
	return value, known
}

// moment is how far a run has come, for all that outlives its process. Reads do
// not move it, so every death between the same two writes has the same sequel.
type moment struct {
	call, changes, tails int
	inTail               bool
	clock                time.Duration
}

// death returns the moment at which a trial kills the process, if it does.
func (tr trial) death() (_ moment, isDeath bool) {
	at := tr.step.after
	if tr.fault == deathAfter && !tr.step.reads {
		at.changes++
	}
	return at, tr.fault == deathBefore || tr.fault == deathAfter
}

func (w *World) tailsEnded() (n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, ended := range w.ledger.tails {
		n += ended
	}
	return n
}

// state is a digest of everything that the rest of a run, and its verdict, can
// depend on. The zero value stands for a state that is not to be compared.
//
// It cannot cover the app's memory, only whether the process has been replaced. An
// app that depends on its memory is found by the runs in which the process dies.
type state [sha256.Size]byte

// hindsight is what a run knows of the runs before it.
type hindsight struct {
	answers  []answer              // of the clean run
	fixedIDs map[string]bool       // those that are the same in every run
	passed   *memo[state, verdict] // the states from which earlier runs went on to pass
}

// stopIfConverged ends a run that has recovered to a state from which an earlier run went on to pass.
func (w *World) stopIfConverged() {
	if w.late != nil {
		return
	}
	text := fmt.Appendln(w.describe(), len(w.spans), time.Since(w.began), w.struck.call.process.dead(), w.struck.inTail)
	w.recovered = sha256.Sum256(numberIDs(text, w.earlier.fixedIDs))
	_, w.converged = w.earlier.passed.get(w.recovered)
	if w.converged {
		panic(stop{})
	}
}

// describe returns everything in the world that outlives a call, as text.
func (w *World) describe() []byte {
	w.mu.Lock()
	defer w.mu.Unlock()
	l := &w.ledger
	all := fmt.Appendln(make([]byte, 0, 32<<10), w.answers, w.reached, w.poison, w.blobEvents, l.tails, l.soft, l.blobs, l.trimmed)
	for _, e := range l.effects {
		all = appendWords(all, e.name, e.id, e.subject, string(e.data), strconv.FormatBool(e.promise.mayLose), strconv.FormatBool(e.promise.mayRepeat))
	}
	for _, d := range w.queue {
		all = fmt.Appendln(all, d.function.Name, d.ID, d.Deliveries, d.due, string(d.Body))
	}
	if w.db != nil {
		for _, r := range w.db.rows {
			all = appendRow(appendWords(all, r.table.Table), r.Row)
		}
	}
	var own []string // without their partitions, since a wake-up's shard is random
	for _, p := range w.rows.Partitions() {
		for _, row := range w.rowsIn(p) {
			if p.Table == settings.DefaultTable {
				own = append(own, string(appendRow(nil, row)))
			} else {
				all = appendRow(appendWords(all, p.Table, p.Key), row)
			}
		}
	}
	slices.Sort(own)
	return appendWords(all, own...)
}

func appendWords(to []byte, words ...string) []byte {
	for _, word := range words {
		to = append(append(to, word...), 0)
	}
	return to
}

func appendRow(to []byte, row store.Row) []byte {
	to = appendWords(to, row.Key)
	for _, name := range slices.Sorted(maps.Keys(row.Columns)) {
		if (name == "invocation" || name == "attempt") && strings.HasPrefix(row.Key, layout.ReceiptPrefix) {
			continue // only a trace reads these
		}
		to = appendWords(to, name, text(row.Columns[name]))
	}
	return append(to, '\n')
}

// idsIn yields the start and end of each long word that is not a number: a token, a hash or a UUID.
func idsIn(text []byte) iter.Seq2[int, int] {
	const shortestID = 26 // that of crypto/rand.Text
	return func(yield func(start, end int) bool) {
		start := 0
		letters := false
		for i, c := range text {
			isLetter := 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
			if isLetter || '0' <= c && c <= '9' || c == '-' {
				letters = letters || isLetter
				continue
			}
			if letters && i-start >= shortestID && !yield(start, i) {
				return
			}
			start = i + 1
			letters = false
		}
	}
}

// sharedIDs returns the ids that two runs have in common.
func sharedIDs(a, b []byte) map[string]bool {
	inA := map[string]bool{}
	shared := map[string]bool{}
	for start, end := range idsIn(a) {
		inA[string(a[start:end])] = true
	}
	for start, end := range idsIn(b) {
		shared[string(b[start:end])] = inA[string(b[start:end])]
	}
	return shared
}

// numberIDs replaces each id that is not fixed by a number. Two runs then read the
// same if they drew different random ids, but only if they use them in the same places.
func numberIDs(text []byte, fixed map[string]bool) []byte {
	numbered := make([]byte, 0, len(text))
	numbers := map[string]int{}
	done := 0
	for start, end := range idsIn(text) {
		id := text[start:end]
		if fixed[string(id)] {
			continue
		}
		if numbers[string(id)] == 0 {
			numbers[string(id)] = len(numbers) + 1
		}
		numbered = strconv.AppendInt(append(append(numbered, text[done:start]...), '#'), int64(numbers[string(id)]), 10)
		done = end
	}
	return append(numbered, text[done:]...)
}
