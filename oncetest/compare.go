package oncetest

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// varies stands for a name or a value that is not the same in every clean run.
const varies = "*"

// standard is the outcome that a run with a fault must have.
//
// It is made from two clean runs at different times of day. A value that differs between
// them comes from a clock or a random source, so it only has to be present. A new
// timestamp therefore passes, but a second row under another random key does not.
type standard struct {
	outcome
	ignored  []string
	volatile map[column]bool // columns whose values vary; the one named varies stands for field names
	constant map[cell]bool
	shuffled map[group]bool
}

type cell struct {
	column
	value string
}

func newStandard(ignored []string, clean outcome, others ...outcome) standard {
	s := standard{outcome: clean, ignored: ignored, volatile: map[column]bool{}, constant: clean.cells()}
	own := maps.Clone(s.constant)
	for _, other := range others {
		theirs := other.cells()
		for c := range own {
			if !theirs[c] {
				s.volatile[c.column] = true
				s.constant[c] = false
			}
		}
		for c := range theirs {
			s.volatile[c.column] = s.volatile[c.column] || !own[c]
		}
	}
	return s
}

// allowForOrder finds the groups in which clean runs give the same values to different
// facts, as happens with sequence numbers. Those groups are compared value by value.
func (s *standard) allowForOrder(others []outcome) {
	keepAll := func(column) bool { return false }
	own := s.shapes(s.facts, keepAll)
	shuffled := map[group]bool{}
	for _, other := range others {
		for g, theirs := range s.shapes(other.facts, keepAll) {
			shuffled[g] = shuffled[g] || len(theirs) == len(own[g]) && len(unmatched(theirs, own[g])) > 0
		}
	}
	s.shuffled = shuffled
}

func (o outcome) cells() map[cell]bool {
	cells := map[cell]bool{}
	for _, f := range slices.Concat(o.facts, o.trimmed) {
		for _, fd := range f.fields {
			cells[cell{column{f.group, fd.name}, fd.value}] = true
			cells[cell{column{f.group, varies}, fd.name}] = true
		}
	}
	return cells
}

func (o outcome) count(g group) (n int) {
	for _, f := range o.facts {
		if f.group == g {
			n++
		}
	}
	return n
}

func (s standard) ignores(g group, field string) bool {
	return slices.ContainsFunc(s.ignored, func(name string) bool {
		return name == g.name || strings.HasPrefix(g.name+"."+field+".", name+".")
	})
}

// shape is a fact with only what must be the same in every run.
type shape struct {
	label   string
	fields  []field
	promise promise
	key     string
}

func (s standard) shapes(facts []fact, dropped func(column) bool) map[group][]shape {
	shapes := map[group][]shape{}
	for _, f := range facts {
		if s.ignores(f.group, "") {
			continue
		}
		kept := make([]field, 0, len(f.fields))
		namesVary := s.volatile[column{f.group, varies}]
		for _, fd := range f.fields {
			c := column{f.group, fd.name}
			switch {
			case dropped(c) || s.ignores(f.group, fd.name):
			case namesVary && !s.constant[cell{column{f.group, varies}, fd.name}]:
				kept = append(kept, field{varies, varies})
			case s.volatile[c] && !s.constant[cell{c, fd.value}]:
				kept = append(kept, field{fd.name, varies})
			default:
				kept = append(kept, fd)
			}
		}
		slices.SortFunc(kept, func(a, b field) int { return cmp.Or(cmp.Compare(a.name, b.name), cmp.Compare(a.value, b.value)) })
		parts := [][]field{kept}
		if s.shuffled[f.group] {
			parts = slices.Collect(slices.Chunk(kept, 1))
		}
		for _, fields := range parts {
			shapes[f.group] = append(shapes[f.group], shape{f.label, fields, f.promise, keyOf(fields)})
		}
	}
	return shapes
}

// keyOf returns a text that is the same only for the same fields.
func keyOf(fields []field) string {
	key := make([]byte, 0, 512)
	for _, f := range fields {
		key = appendText(appendText(key, f.name), f.value)
	}
	return string(key)
}

// appendText appends a text after its length, so that no two lists of texts run together alike.
func appendText(to []byte, text string) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}

// differs returns how two lists of facts differ in what must be the same in every run, or "".
func (s standard) differs(got, want []fact) string {
	s.outcome = outcome{facts: want}
	return s.judge(transcript{outcome: outcome{facts: got}})
}

// judge returns how a run's outcome breaks the standard, or "".
func (s standard) judge(run transcript) string {
	got := run.outcome
	lostTail := run.struck != nil && run.struck.inTail
	for name, n := range s.tails {
		lostTail = lostTail || got.tails[name] < n
	}
	dropped := func(c column) bool { return lostTail && (s.soft[c] || got.soft[c]) }
	wants := s.shapes(s.facts, dropped)
	gots := s.shapes(got.facts, dropped)
	trimmed := s.shapes(s.trimmed, dropped)

	judged := map[group]bool{}
	for _, f := range slices.Concat(s.facts, got.facts) {
		g := f.group
		if judged[g] {
			continue
		}
		judged[g] = true
		missing := unmatched(wants[g], gots[g])
		extra := unmatched(gots[g], wants[g])
		missing = slices.DeleteFunc(missing, func(m shape) bool {
			return lostTail && m.promise.mayLose || m.promise.mayRepeat && has(gots[g], m)
		})
		extra = slices.DeleteFunc(extra, func(x shape) bool {
			return x.promise.mayRepeat || lostTail && (x.promise.mayLose || has(trimmed[g], x))
		})
		if got.held > s.held {
			// Work is waiting for a person, so anything may be missing. Nothing may be doubled.
			missing = nil
			extra = slices.DeleteFunc(extra, func(x shape) bool { return !has(wants[g], x) })
		}
		if len(missing) > 0 && len(extra) == 0 {
			extra = unmatched(gots[g], wants[g]) // what may repeat still shows what came in its place
		}
		if len(missing)+len(extra) > 0 {
			return difference(g, got.count(g), s.count(g), missing, extra)
		}
	}
	return ""
}

func has(shapes []shape, s shape) bool {
	return slices.ContainsFunc(shapes, func(other shape) bool { return other.key == s.key })
}

// unmatched returns the shapes of a that b lacks. Among equal shapes it matches the
// exactly-once ones first, so that those left over are the ones that may be lost or repeated.
func unmatched(a, b []shape) (rest []shape) {
	counts := map[string]int{}
	for _, s := range b {
		counts[s.key]++
	}
	for _, exact := range []bool{true, false} {
		for _, s := range a {
			if exact != (s.promise == promise{}) {
				continue
			}
			counts[s.key]--
			if counts[s.key] < 0 {
				rest = append(rest, s)
			}
		}
	}
	return rest
}

func difference(g group, got, want int, missing, extra []shape) string {
	if got != want || len(missing) == 0 || len(extra) == 0 {
		words := fmt.Sprintf("%s, want %d", g.count(got), want)
		switch {
		case g.kind == rejection && len(extra) > 0:
			words += fmt.Sprintf(" (%.200q)", extra[0].label)
		case got == want:
			words += " that are not all the same ones"
		}
		return words
	}
	x := extra[0]
	m := slices.MinFunc(missing, func(a, b shape) int { return len(without(a.fields, x.fields)) - len(without(b.fields, x.fields)) })
	subject := fmt.Sprintf("the %q %s", g.name, g.kind)
	if x.label != "" {
		subject = fmt.Sprintf("%s %s", g.kind, x.label)
	}
	return fmt.Sprintf("%s has %s, want %s", subject, list(without(x.fields, m.fields)), list(without(m.fields, x.fields)))
}

func list(fields []field) string {
	var words []string
	for _, f := range fields[:min(len(fields), 4)] {
		quoted := fmt.Sprintf("%.80q", f.value) // keeps control characters off the terminal
		words = append(words, strings.TrimPrefix(f.name+"=", "=")+strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`))
	}
	return cmp.Or(strings.Join(words, " "), "nothing there")
}
