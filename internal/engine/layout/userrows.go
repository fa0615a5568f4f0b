package layout

import (
	"context"
	"errors"
	"iter"
	"slices"
	"strings"

	"github.com/onceward/onceward/store"
)

// Another program's keys need not be as EscapeKey writes them: it stores o'neil
// where Onceward stores o%27neil. Such a key is called foreign here. A user's key
// means the escaped row if there is one, else the foreign row, else a new escaped row.

// foreignMark starts the key of a foreign row that cannot go by its own: one
// whose key is empty, or also means an escaped row.
const foreignMark = "\x00foreign:"

// spellings are the keys under which a user's row may be stored.
type spellings struct {
	// usual is the key that a new row gets, and the first to try.
	usual string
	// foreign is the key that another program would have given the row. It counts only if hasForeign is set, since it may be empty.
	foreign    string
	hasForeign bool
}

func spellingsOf(key string) (spellings, error) {
	if key == "" {
		return spellings{}, errors.New("a row's key is empty")
	}
	escaped := EscapeKey(key)
	foreign := strings.TrimPrefix(key, foreignMark)
	switch {
	case !IsForeign(foreign) || !storable(foreign) || strings.HasPrefix(foreign, ReservedPrefix):
		return spellings{usual: escaped}, nil
	case !storable(escaped): // Escaping made it too long.
		return spellings{usual: foreign}, nil
	}
	return spellings{usual: escaped, foreign: foreign, hasForeign: true}, nil
}

func storable(key string) bool { return store.ValidateKey(key) == nil }

// IsForeign reports whether a stored key is one that EscapeKey does not write.
func IsForeign(stored string) bool { return stored == "" || EscapeKey(UnescapeKey(stored)) != stored }

// UserRows finds a partition's rows by the user's keys. It is given the means to
// read them by their stored keys.
type UserRows struct {
	Exists func(stored string) (bool, error)
	Range  func(store.Range) iter.Seq2[store.Row, error]
}

// UserRowsIn returns the rows of a partition as a reader has them.
func UserRowsIn(ctx context.Context, from store.Reader, p store.Partition) UserRows {
	return UserRows{
		Exists: func(stored string) (bool, error) {
			_, err := from.Get(ctx, p, stored)
			if errors.Is(err, store.ErrNotFound) {
				return false, nil
			}
			return err == nil, err
		},
		Range: func(r store.Range) iter.Seq2[store.Row, error] { return from.Range(ctx, p, r) },
	}
}

// GetUserRow reads the row that Locate would find, without reading it twice.
func GetUserRow(ctx context.Context, from store.Reader, p store.Partition, key string) (row store.Row, err error) {
	keys, err := spellingsOf(key)
	if err != nil {
		return store.Row{}, err
	}
	row, err = from.Get(ctx, p, keys.usual)
	if keys.hasForeign && errors.Is(err, store.ErrNotFound) {
		return from.Get(ctx, p, keys.foreign)
	}
	return row, err
}

// Locate returns the stored key of a row. Most keys have only one, and cost no read.
func (u UserRows) Locate(key string) (stored string, err error) {
	stored, _, err = u.choose(key)
	return stored, err
}

// choose is Locate. If the row could have had a foreign key and has neither, it also returns that key.
func (u UserRows) choose(key string) (stored string, foreign *string, err error) {
	keys, err := spellingsOf(key)
	if err != nil {
		return "", nil, err
	}
	if !keys.hasForeign {
		return keys.usual, nil, nil
	}
	for _, stored := range []string{keys.usual, keys.foreign} {
		exists, err := u.Exists(stored)
		if exists || err != nil {
			return stored, nil, err
		}
	}
	return keys.usual, new(keys.foreign), nil
}

// Range selects a user's rows by the user's keys.
type Range struct {
	Prefix string
	After  string
	Before string
	Limit  int
}

// Scan yields the rows that r selects, in the order of their stored keys, and
// under the user's keys. It stops after an error.
func (u UserRows) Scan(r Range) iter.Seq2[store.Row, error] {
	return func(yield func(store.Row, error) bool) {
		s, err := u.selection(r)
		if err != nil {
			yield(store.Row{}, err)
			return
		}
		twins := window{rows: u}
		left := r.Limit
		for _, span := range s.spans() {
			for row, err := range u.paged(span, left) {
				if err == nil && !s.holds(row.Key) {
					continue
				}
				if err == nil {
					row.Key, err = twins.name(row.Key)
				}
				left--
				if !yield(row, err) || err != nil || left == 0 {
					return
				}
			}
		}
	}
}

// paged yields a whole span, but at first asks only for the rows that are wanted.
func (u UserRows) paged(span store.Range, wanted int) iter.Seq2[store.Row, error] {
	return func(yield func(store.Row, error) bool) {
		for span.Limit = max(wanted, 0); ; span.Limit *= 2 {
			read := 0
			for row, err := range u.Range(span) {
				if !yield(row, err) || err != nil {
					return
				}
				read++
				span.From = KeyAfter(row.Key)
			}
			if span.Limit == 0 || read < span.Limit {
				return
			}
		}
	}
}

// selection is a Range in stored keys. Each bound has an escaped and a foreign spelling.
type selection struct {
	Range
	from string
	// afterGone means that the row on which the last page ended has gone, so its spelling is not known.
	afterGone bool
}

func (u UserRows) selection(r Range) (selection, error) {
	if r.After == "" {
		return selection{Range: r}, nil
	}
	after, foreign, err := u.choose(r.After)
	switch {
	case foreign == nil:
		return selection{Range: r, from: KeyAfter(after)}, err
	case *foreign != r.After: // The user's key has foreignMark.
		return selection{Range: r, from: KeyAfter(*foreign)}, nil
	}
	// To repeat a row is better than to skip one.
	return selection{Range: r, from: KeyAfter(lower(after, *foreign)), afterGone: true}, nil
}

// spans returns the ranges of stored keys that can hold the rows, in order, and without Onceward's own.
func (s selection) spans() (spans []store.Range) {
	prefixes := []string{EscapeKey(s.Prefix)}
	to := EscapeKey(s.Before)
	if storable(s.Prefix) {
		prefixes = append(prefixes, s.Prefix)
		slices.SortFunc(prefixes, store.CompareKeys)
	}
	if storable(s.Before) {
		to = higher(to, s.Before)
	}
	from := s.from
	for _, prefix := range slices.Compact(prefixes) {
		for _, side := range [...]store.Range{{To: ReservedPrefix}, {From: pastReserved}} {
			span := store.Range{From: higher(from, higher(prefix, side.From)), To: earlierEnd(to, side.To)}
			if prefix != "" {
				span.To = earlierEnd(span.To, prefix+KeyCeiling)
			}
			if span.To == "" || store.CompareKeys(span.From, span.To) < 0 {
				spans = append(spans, span)
				from = span.To
			}
		}
	}
	return spans
}

// holds reports whether a row in the spans is selected. It may be there for a bound's other spelling.
func (s selection) holds(stored string) bool {
	key := UnescapeKey(stored)
	before := s.Before
	if !IsForeign(stored) {
		before = EscapeKey(before)
		if s.afterGone && store.CompareKeys(stored, EscapeKey(s.After)) <= 0 && store.CompareKeys(key, s.After) <= 0 {
			return false
		}
	}
	return strings.HasPrefix(key, s.Prefix) && (before == "" || store.CompareKeys(stored, before) < 0)
}

// window is a run of stored keys. It saves a read for each foreign row of a scan,
// since the escaped keys to look for come nearly in order too.
type window struct {
	rows UserRows
	// read is the range that keys covers.
	read store.Range
	keys []string
}

// name returns the user's key for a stored one.
func (w *window) name(stored string) (string, error) {
	if !IsForeign(stored) {
		return UnescapeKey(stored), nil
	}
	if stored == "" {
		return foreignMark, nil
	}
	twin := EscapeKey(stored)
	if w.read.Limit == 0 || store.CompareKeys(twin, w.read.From) < 0 || w.read.To != "" && store.CompareKeys(twin, w.read.To) >= 0 {
		const most = 1000
		w.read = store.Range{From: twin, Limit: min(2*w.read.Limit+1, most)}
		w.keys = nil
		for row, err := range w.rows.Range(w.read) {
			if err != nil {
				return stored, err
			}
			w.keys = append(w.keys, row.Key)
		}
		if len(w.keys) == w.read.Limit {
			w.read.To = KeyAfter(w.keys[len(w.keys)-1])
		}
	}
	_, found := slices.BinarySearchFunc(w.keys, twin, store.CompareKeys)
	if found {
		return foreignMark + stored, nil
	}
	return stored, nil
}

// KeyAfter returns the lowest key that sorts after this one. A space is the lowest character in a key.
func KeyAfter(key string) string { return key + " " }

func lower(a, b string) string  { return slices.MinFunc([]string{a, b}, store.CompareKeys) }
func higher(a, b string) string { return slices.MaxFunc([]string{a, b}, store.CompareKeys) }

// earlierEnd is lower for the ends of ranges, where the empty one is no end.
func earlierEnd(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return lower(a, b)
}
