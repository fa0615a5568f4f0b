package route

import (
	"fmt"
	"strings"

	"github.com/onceward/onceward/internal/config/manifest"
)

// This file is about two routes that match the same request.

// Check refuses an HTTP function whose route is malformed, or for whose requests
// the host might choose one of the others, or the other way round.
func Check(f manifest.Function, others []manifest.Function) error {
	r, err := parse(f)
	if err != nil {
		return err
	}
	for _, other := range parseAll(others) {
		if !r.overlaps(other) {
			continue
		}
		if r.beats(other) == other.beats(r) {
			return fmt.Errorf("its route %q clashes with %q of function %q: some requests match both, "+
				"since the host ignores letter case and a last slash, and neither is more specific. Change one of them",
				r.pattern, other.pattern, other.function)
		}
		specific := r
		general := other
		if other.beats(r) {
			specific = other
			general = r
		}
		_, canNarrow := general.gapFor(specific)
		if general.precedes(specific) && !canNarrow {
			return fmt.Errorf("the host tries routes in the order of their functions' names, so it would give %q (%s) the requests for %q (%s), and check the wrong key. "+
				"Change one of the routes, or rename %[1]q so that it sorts after %[3]q, and add runtime.Formerly(%[1]q)",
				general.function, general.pattern, specific.function, specific.pattern)
		}
	}
	return nil
}

// Shadow returns one of the others that the host would choose for some of f's requests, if it did not know of f.
func Shadow(f manifest.Function, others []manifest.Function) (function string, found bool) {
	for _, r := range parseAll([]manifest.Function{f}) {
		for _, other := range parseAll(others) {
			if r.overlaps(other) && r.beats(other) {
				return other.function, true
			}
		}
	}
	return "", false
}

// Template returns the route for an HTTP function's function.json, among all of the app's functions.
// Its constraints leave out the requests of more specific routes that the host would try later.
func Template(f manifest.Function, all []manifest.Function) string {
	r, _ := parse(f) // Check has passed it.
	excluded := map[int][]string{}
	for _, other := range parseAll(all) {
		at, canNarrow := r.gapFor(other)
		if !canNarrow || !r.precedes(other) {
			continue
		}
		text := "" // The empty text stands for an empty rest.
		if at < len(other.segments) {
			text = strings.ReplaceAll(other.segments[at].literal, ".", `\.`)
		}
		excluded[at] = append(excluded[at], text)
	}

	var parts []string
	for i, s := range r.segments {
		switch {
		case s.name == "":
			parts = append(parts, s.literal)
		case excluded[i] == nil:
			parts = append(parts, "{"+s.name+"}")
		default: // The host's regular expressions ignore case.
			parts = append(parts, fmt.Sprintf(`{%s:regex(^(?!(%s)\z))}`, s.name, strings.Join(excluded[i], "|")))
		}
	}
	switch {
	case r.rest == "":
	case excluded[len(r.segments)] == nil:
		parts = append(parts, "{*"+r.rest+"}")
	default:
		parts = append(parts, "{*"+r.rest+":minlength(1)}")
	}
	return strings.Join(parts, "/")
}

// precedes reports whether the host tries r before the other. It compares their names in upper case.
func (r route) precedes(other route) bool {
	return strings.ToUpper(r.function) < strings.ToUpper(other.function)
}

// overlaps reports whether some request could match both routes. To the host, a rest may be empty.
func (r route) overlaps(other route) bool {
	short := r
	long := other
	if len(short.segments) > len(long.segments) {
		short = other
		long = r
	}
	if r.method != other.method || len(short.segments) < len(long.segments) && short.rest == "" {
		return false
	}
	for i, s := range short.segments {
		theirs := long.segments[i]
		if s.name == "" && theirs.name == "" && !similarText(s.literal, theirs.literal) {
			return false
		}
	}
	return true
}

// beats reports whether r has at least as good a claim as a route that it overlaps.
func (r route) beats(other route) bool {
	if len(r.segments) == len(other.segments) && (r.rest == "") != (other.rest == "") {
		return r.rest == "" // They share only the paths that leave the rest empty.
	}
	if len(r.segments) < len(other.segments) {
		return false
	}
	for i, theirs := range other.segments {
		if theirs.name == "" && r.segments[i].name != "" {
			return false
		}
	}
	return true
}

// gapFor returns the place in r at which one constraint would leave out exactly the other route's
// requests. There is one if the other is r with a word for one parameter, or r without its rest.
func (r route) gapFor(other route) (at int, found bool) {
	if r.method != other.method || len(r.segments) != len(other.segments) {
		return 0, false
	}
	var differences []int
	for i, s := range r.segments {
		if !sameText(s.literal, other.segments[i].literal) {
			differences = append(differences, i)
		}
	}
	if (r.rest == "") != (other.rest == "") {
		return len(r.segments), r.rest != "" && len(differences) == 0
	}
	if len(differences) != 1 {
		return 0, false
	}
	at = differences[0]
	return at, r.segments[at].name != "" && isWord(other.segments[at].literal)
}

// isWord reports whether text, but for its dots, stands for itself in a constraint.
func isWord(text string) bool {
	return strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_.@") == ""
}
