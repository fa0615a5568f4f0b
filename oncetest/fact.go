package oncetest

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// kind is a sort of thing that a run leaves behind, as a story names one of them.
type kind string

const (
	row       kind = "row"
	blob      kind = "blob"
	scheduled kind = "job"
	published kind = "event"
	ownEffect kind = "effect"
	request   kind = "request"
	broadcast kind = "broadcast"
	rejection kind = "quarantined item"
	reply     kind = "answer"
)

// group is the facts that can be compared: one table's rows, one type's events.
type group struct {
	kind kind
	name string
}

// count returns words like `2 rows in stock` or `1 "email" effect`.
func (g group) count(n int) string {
	noun := string(g.kind)
	if n != 1 {
		noun += "s"
	}
	switch g.kind {
	case row, blob, rejection:
		return fmt.Sprintf("%d %s in %s", n, noun, g.name)
	case broadcast:
		return fmt.Sprintf("%d %s", n, noun)
	}
	return fmt.Sprintf("%d %q %s", n, g.name, noun)
}

// fact is one thing that a run left behind.
type fact struct {
	group   group
	label   string
	fields  []field
	promise promise

	partition store.Partition // of a row
	key       string
}

type field struct{ name, value string }

// column is a field in all of a group's facts.
type column struct {
	group group
	name  string
}

func rowLabel(p store.Partition, key string) string {
	if p.Key == "" { // a SQL table
		return p.Table + "/" + layout.UnescapeKey(key)
	}
	return p.Table + "/" + layout.UnescapeKey(p.Key) + "/" + layout.UnescapeKey(key)
}

func rowFact(p store.Partition, r store.Row) fact {
	fields := []field{{"(partition)", p.Key}, {"(key)", r.Key}}
	if p.Key == "" {
		fields = nil // a SQL row's key is among its columns
	}
	for _, name := range slices.Sorted(maps.Keys(r.Columns)) {
		fields = flatten(fields, name, text(r.Columns[name]))
	}
	return fact{group: group{row, p.Table}, label: rowLabel(p, r.Key), fields: fields, partition: p, key: r.Key}
}

func text(v store.Value) string {
	switch v.Kind() {
	case store.KindBool:
		return strconv.FormatBool(v.Bool())
	case store.KindInt32, store.KindInt64:
		return strconv.FormatInt(v.Int(), 10)
	case store.KindFloat:
		return strconv.FormatFloat(v.Float(), 'g', -1, 64)
	case store.KindTime:
		return v.Time().Format(time.RFC3339Nano)
	}
	return v.Text()
}

// flatten appends a value, or if it is JSON each of its leaves, so that a time
// inside it hides no counter beside it. An array's elements share one name.
func flatten(fields []field, name, value string) []field {
	v := jsontext.Value(value)
	var elements []jsontext.Value
	switch {
	case v.Kind() == '{' && v.IsValid(codec.Lenient):
		for m, err := range codec.Members(v) {
			if err != nil {
				return append(fields, field{name, value})
			}
			fields = flatten(fields, strings.TrimPrefix(name+"."+m.Name, "."), string(m.Value))
		}
	case v.Kind() == '[' && codec.Unmarshal(v, &elements) == nil:
		for _, element := range elements {
			fields = flatten(fields, name, string(element))
		}
	default:
		fields = append(fields, field{name, value})
	}
	return fields
}

// without returns the elements of a that are left when each of b has cancelled one.
func without[T comparable](a, b []T) (rest []T) {
	counts := make(map[T]int, len(b))
	for _, v := range b {
		counts[v]++
	}
	for _, v := range a {
		counts[v]--
		if counts[v] < 0 {
			rest = append(rest, v)
		}
	}
	return rest
}
