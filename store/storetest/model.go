package storetest

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"time"
	"unicode"

	"github.com/onceward/onceward/store"
)

// step is one batch, and a read to check after it.
type step struct {
	ops  []store.Op // a Version here is "current", "stale" or empty
	read store.Range
}

// modelKeys are few, so that steps collide, and sort differently as bytes and as UTF-16.
var modelKeys = []string{"a", "a b", "a%2F", "B", "é", "😀", "\uff21"}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func randomStep(r *rand.Rand) step {
	bound := func() string { return pick(r, "", pick(r, modelKeys...), randomText(r, 3)) }
	s := step{read: store.Range{From: bound(), To: bound(), Limit: r.IntN(5)}}
	for _, i := range r.Perm(len(modelKeys))[:1+r.IntN(3)] {
		columns := store.Columns{}
		for range r.IntN(4) {
			columns[pick(r, "A", "a", "B")] = randomValue(r)
		}
		s.ops = append(s.ops, store.Op{
			Action:  pick(r, store.Upsert, store.Insert, store.Replace, store.Delete),
			Key:     modelKeys[i],
			Version: pick[store.Version](r, "current", "", "stale"),
			Columns: columns,
		})
	}
	return s
}

// randomText mixes control characters, ASCII, and the rest of Unicode.
func randomText(r *rand.Rand, longest int) string {
	text := make([]rune, r.IntN(longest+1))
	for i := range text {
		text[i] = r.Int32N(pick[rune](r, ' ', unicode.MaxASCII, 0xffff, unicode.MaxRune))
	}
	return string(text)
}

func randomValue(r *rand.Rand) store.Value {
	n := int64(r.Uint64()) >> r.IntN(64) // of either sign and any size
	return pick(r,
		store.String(randomText(r, 20)),
		store.Binary(binary.AppendVarint(nil, n)),
		store.Bool(n > 0),
		store.Int32(int32(n)),
		store.Int64(n),
		store.Float(math.Ldexp(r.NormFloat64(), r.IntN(2000)-1000)),
		store.Time(time.Unix(0, n)),
	)
}

// testModel runs seeded histories against the store and a map, and compares them.
func testModel(f fixture) {
	const histories, steps = 8, 25
	for seed := range histories {
		m := model{fixture: f.in(fmt.Sprint("seed", seed)), live: map[string]store.Row{}, stale: map[string]store.Version{}}
		m.foreign = f.in("elsewhere").apply(upsert("a", nil))[0]
		r := rand.New(rand.NewPCG(uint64(seed), 0))
		for range steps {
			s := randomStep(r)
			m.write(s.ops)
			m.check(s.read)
			m.check(store.Range{})
		}
	}
}

type model struct {
	fixture
	live    map[string]store.Row
	stale   map[string]store.Version // each row's version before its last write
	foreign store.Version            // well formed, and never that of a row here
}

func (m model) write(ops []store.Op) {
	var conflict string
	for i, op := range ops {
		row, exists := m.live[op.Key]
		switch {
		case op.Version == "" && op.Action != store.Replace:
		case op.Version != "stale" && exists:
			op.Version = row.Version
		case m.stale[op.Key] != "":
			op.Version = m.stale[op.Key]
		default:
			op.Version = m.foreign
		}
		ops[i] = op
		matches := exists && (op.Version == "" || op.Version == row.Version)
		allowed := map[store.Action]bool{store.Insert: !exists, store.Upsert: true, store.Replace: matches, store.Delete: matches}
		if conflict == "" && !allowed[op.Action] {
			conflict = op.Key
		}
	}
	if conflict != "" {
		m.wantConflict(conflict, ops...)
		return
	}
	for i, version := range m.apply(ops...) {
		key := ops[i].Key
		m.stale[key] = m.live[key].Version
		m.live[key] = store.Row{Key: key, Version: version, Columns: ops[i].Columns}
		if ops[i].Action == store.Delete {
			delete(m.live, key)
		}
	}
}

func (m model) check(r store.Range) {
	var want []store.Row
	for _, key := range slices.SortedFunc(maps.Keys(m.live), compareUTF16) {
		if inRange(key, r) && (r.Limit == 0 || len(want) < r.Limit) {
			want = append(want, m.live[key])
		}
	}
	got := m.rows(r)
	if !slices.EqualFunc(got, want, sameRow) {
		m.Fatalf("%s: Range(%#v)\n got %#v\nwant %#v", m.p.Key, r, got, want)
	}
}
