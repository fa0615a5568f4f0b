package codec

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/store"
)

// Canonical returns JSON in the form of RFC 8785, except that integers stay exact.
// It returns any other data as it is, and so too JSON with a repeated name.
// Stored hashes are of this text, so it never changes.
//
// The library's Canonicalize gives the same, but it recurses, and moves a value
// once for every object around it. Here time and memory follow the data's size.
func Canonical(data []byte) []byte { return canonical(data, false) }

// CanonicalTimes is Canonical, with each string that holds a time rewritten in
// UTC, to the 100 ns that .NET keeps.
func CanonicalTimes(data []byte) []byte { return canonical(data, true) }

// canonicalizer writes values in the order that they come, cut into pieces where
// a member starts or an object ends. Sorting an object only relinks its pieces.
type canonicalizer struct {
	times   bool
	text    []byte
	pieces  []piece
	members []sortedMember // of the objects that are open
	names   strings.Builder
	scratch []byte
}

type piece struct{ start, next int32 }

// sortedMember is the pieces from first to last. Its name is a part of names.
type sortedMember struct{ first, last, nameStart, nameEnd int32 }

func canonical(data []byte, times bool) []byte {
	const most = math.MaxInt32 / 8 // the text can grow, and offsets have 32 bits
	members := min(bytes.Count(data, []byte(":")), len(data)/len(`"":0,`))
	c := canonicalizer{
		times: times, text: make([]byte, 0, len(data)+8),
		pieces: make([]piece, 0, 2*members+2), members: make([]sortedMember, 0, members),
	}
	c.cut()
	if len(data) > most || !c.read(data) {
		return data
	}
	end := c.cut()
	out := make([]byte, 0, len(c.text))
	for i := int32(0); i != end; i = c.pieces[i].next {
		out = append(out, c.text[c.pieces[i].start:c.pieces[i+1].start]...)
	}
	return out
}

// cut starts a piece, and returns its number.
func (c *canonicalizer) cut() int32 {
	n := int32(len(c.pieces))
	c.pieces = append(c.pieces, piece{start: int32(len(c.text)), next: n + 1})
	return n
}

func (c *canonicalizer) read(data []byte) (ok bool) {
	s := newScanner(data)
	defer s.close()
	for {
		inside, before := s.StackIndex(s.StackDepth())
		kind := s.PeekKind()
		if inside == '[' && before > 0 && kind != ']' {
			c.text = append(c.text, ',')
		}
		if kind == '"' || kind == '0' {
			value, err := s.ReadValue()
			ok = err == nil && c.scalar(value, inside == '{' && before%2 == 0)
		} else {
			token, err := s.ReadToken()
			ok = err == nil
			if ok && kind == '}' {
				ok = c.endObject(int(before / 2))
			} else if ok && kind != '{' { // the first member will bring the brace
				c.text = append(c.text, token.String()...)
			}
		}
		if !ok || s.StackDepth() == 0 {
			return ok && len(bytes.TrimLeft(data[s.InputOffset():], " \t\r\n")) == 0
		}
	}
}

func (c *canonicalizer) scalar(value jsontext.Value, isName bool) (ok bool) {
	if value.Kind() == '0' {
		c.text = appendNumber(c.text, value)
		return true
	}
	var err error
	c.scratch, err = jsontext.AppendUnquote(c.scratch[:0], value)
	if err != nil {
		return false
	}
	if isName {
		start := c.names.Len()
		c.names.Write(c.scratch)
		c.members = append(c.members, sortedMember{first: c.cut(), nameStart: int32(start), nameEnd: int32(c.names.Len())})
		c.text = append(c.text, ',')
	} else if c.times {
		c.scratch = inUTC(c.scratch)
	}
	c.text, err = jsontext.AppendQuote(c.text, c.scratch)
	if isName {
		c.text = append(c.text, ':')
	}
	return err == nil
}

// endObject sorts the last n members. It fails if two have one name.
func (c *canonicalizer) endObject(n int) (ok bool) {
	if n == 0 {
		c.text = append(c.text, "{}"...)
		return true
	}
	members := c.members[len(c.members)-n:]
	end := c.cut()
	c.members = c.members[:len(c.members)-n]
	c.text = append(c.text, '}')
	following := end
	for i := range slices.Backward(members) {
		members[i].last, following = following-1, members[i].first
	}
	names := c.names.String()
	name := func(m sortedMember) string { return names[m.nameStart:m.nameEnd] }
	slices.SortFunc(members, func(a, b sortedMember) int { return store.CompareKeys(name(a), name(b)) })
	c.text[c.pieces[members[0].first].start] = '{'
	previous := following - 1
	for i, m := range members {
		if i > 0 && name(m) == name(members[i-1]) {
			return false
		}
		c.pieces[previous].next = m.first
		previous = m.last
	}
	c.pieces[previous].next = end
	return true
}

func appendNumber(text, number []byte) []byte {
	if !isFraction(number) && string(number) != "-0" {
		return append(text, number...)
	}
	f, _ := strconv.ParseFloat(string(number), 64) // too large a number comes back infinite
	if f == 0 {
		return append(text, '0')
	}
	return jsontext.AppendFloat(text, max(-math.MaxFloat64, min(f, math.MaxFloat64)), 64)
}

// inUTC overwrites text if it is a time in the form that the host would rewrite.
func inUTC(text []byte) []byte {
	if len(text) < len("2006-01-02T15:04:05") || len(text) > 40 || text[4] != '-' || text[10] != 'T' {
		return text
	}
	at, err := ParseTime(string(text))
	if err != nil {
		return text
	}
	return at.UTC().Truncate(100*time.Nanosecond).AppendFormat(text[:0], time.RFC3339Nano)
}
