// Package route makes the Functions host and the app choose the same function for a request.
//
// The host checks the key of the function that it chose, but does not tell the app which
// that was. It takes the first route that matches, in the order of the functions' names,
// whereas a Go programmer expects the most specific. So [Template] narrows the route of a
// function that would take another's requests, [Check] refuses a pair for which that cannot
// be done, and a [Table] finds the most specific route by the host's rules for a match.
package route

import (
	"errors"
	"fmt"
	"go/token"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/config/manifest"
)

// Prefix begins the path of every HTTP function.
const Prefix = "/api/"

var methods = []string{"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}

var errForm = errors.New(`a route is a method and a path under /api/ with no slash at its end, such as "POST /api/orders/{id}"`)

// route is the pattern of one HTTP function.
type route struct {
	function string
	// pattern is the pattern as it was registered.
	pattern string
	method  string
	// segments are the parts of the path after Prefix, and before any rest.
	segments []segment
	// rest is the name in a last {name...}, or is empty.
	rest string
	// slash means that the pattern ends in /{$}.
	slash bool
}

// segment is a parameter if it has a name, and otherwise literal text.
type segment struct{ name, literal string }

func parse(f manifest.Function) (route, error) {
	r := route{function: f.Name, pattern: f.Method + " " + f.Path, method: f.Method}
	path, prefixed := strings.CutPrefix(f.Path, Prefix)
	if !prefixed || !slices.Contains(methods, f.Method) || path == "" || path == "{$}" || strings.HasSuffix(path, "/") {
		return r, errForm
	}
	lower := strings.ToLower(path)
	if strings.HasPrefix(lower, "admin") || strings.HasPrefix(lower, "runtime") {
		return r, errors.New("the host keeps routes that begin with admin or runtime for itself: choose another")
	}
	path, r.slash = strings.CutSuffix(path, "/{$}")
	for text := range strings.SplitSeq(path, "/") {
		err := r.add(text)
		if err != nil {
			return r, fmt.Errorf("its route is malformed at %q: %w", text, err)
		}
	}
	return r, nil
}

// add puts one more segment at the route's end.
func (r *route) add(text string) error {
	if r.rest != "" {
		return errors.New("nothing may follow {name...}")
	}
	if !strings.HasPrefix(text, "{") || !strings.HasSuffix(text, "}") {
		if isUnclean(text) || strings.ContainsAny(text, "{}%?") {
			return errors.New(`a segment is a whole {name}, or text other than "." and ".." that has no {, }, % or ?`)
		}
		r.segments = append(r.segments, segment{literal: text})
		return nil
	}
	name, isRest := strings.CutSuffix(text[1:len(text)-1], "...")
	switch {
	case !token.IsIdentifier(name) && !token.IsKeyword(name):
		return errors.New("a parameter's name is a Go identifier")
	case slices.ContainsFunc(r.segments, func(s segment) bool { return strings.EqualFold(s.name, name) }):
		return errors.New("two parameters have that name, in one letter case or another")
	case isRest && r.slash:
		return errors.New("nothing may follow {name...}")
	case isRest:
		r.rest = name
	default:
		r.segments = append(r.segments, segment{name: name})
	}
	return nil
}

// parseAll returns the routes of the HTTP functions. It leaves out those that Check refuses as malformed.
func parseAll(functions []manifest.Function) []route {
	var routes []route
	for _, f := range functions {
		if f.Trigger != manifest.HTTP {
			continue
		}
		r, err := parse(f)
		if err == nil {
			routes = append(routes, r)
		}
	}
	return routes
}

// isUnclean reports whether a segment is one that servers remove from a path.
func isUnclean(text string) bool { return text == "" || text == "." || text == ".." }

// sameText reports whether two texts differ at most in the case of ASCII letters, which the host is sure to ignore.
func sameText(a, b string) bool {
	if len(a) != len(b) {
		return false
	}
	for i := range len(a) {
		if lowerASCII(a[i]) != lowerASCII(b[i]) {
			return false
		}
	}
	return true
}

func lowerASCII(c byte) byte {
	if 'A' <= c && c <= 'Z' {
		return c + 'a' - 'A'
	}
	return c
}

// similarText reports whether the host might take two texts for the same. Beyond ASCII,
// its idea of letter case depends on its version of .NET.
func similarText(a, b string) bool {
	return strings.EqualFold(foldCase(a), foldCase(b))
}

func foldCase(text string) string { return strings.ToLower(strings.ToUpper(text)) }
