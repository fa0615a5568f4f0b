package route

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/config/manifest"
)

// Table finds the function that the host chose for a request.
type Table struct{ routes []route }

// NewTable returns the table of an app's functions, which have passed [Check].
func NewTable(functions []manifest.Function) Table { return Table{parseAll(functions)} }

// IsUnder reports whether a path begins with [Prefix], in any letter case.
func IsUnder(path string) bool {
	return len(path) >= len(Prefix) && sameText(path[:len(Prefix)], Prefix)
}

// Find returns a request's function, and a copy of the request that has its path values. It finds none
// if there is any doubt about what the host chose.
//
// The copy's path is spelled as its route is. Otherwise another letter case would get past middleware
// that looks at the path, and would make a retry a new request.
func (t Table) Find(request *http.Request) (function string, routed *http.Request, found bool) {
	p, clean := pathOf(request.URL)
	if !clean {
		return "", nil, false
	}
	var best *route
	for i, r := range t.routes {
		if r.method != request.Method || !r.matches(p, similarText) {
			continue
		}
		if !r.matches(p, sameText) {
			return "", nil, false
		}
		if best == nil || r.beats(*best) {
			best = &t.routes[i]
		}
	}
	if best == nil {
		return "", nil, false
	}
	return best.function, best.apply(request, p), true
}

// path is what follows Prefix in a request.
type path struct {
	// segments are the parts of the path, decoded.
	segments []string
	// slash means that the path ends in a slash.
	slash bool
}

func pathOf(u *url.URL) (p path, clean bool) {
	text := u.EscapedPath()
	if !IsUnder(text) {
		return p, false
	}
	text = text[len(Prefix):]
	if text == "" {
		return p, true
	}
	text, p.slash = strings.CutSuffix(text, "/")
	for escaped := range strings.SplitSeq(text, "/") {
		decoded, err := url.PathUnescape(escaped)
		if err != nil {
			return p, false
		}
		p.segments = append(p.segments, decoded)
	}
	return p, !slices.ContainsFunc(p.segments, isUnclean)
}

func (r route) matches(p path, equal func(a, b string) bool) bool {
	if len(p.segments) < len(r.segments) || len(p.segments) > len(r.segments) && r.rest == "" {
		return false
	}
	for i, s := range r.segments {
		if s.name == "" && !equal(s.literal, p.segments[i]) {
			return false
		}
	}
	return true
}

// apply returns a copy of the request, as net/http would have routed it to r.
func (r route) apply(request *http.Request, p path) *http.Request {
	routed := request.Clone(request.Context())
	routed.Pattern = r.pattern
	var spelled []string
	for i, s := range r.segments {
		if s.name == "" {
			spelled = append(spelled, s.literal)
			continue
		}
		spelled = append(spelled, p.segments[i])
		routed.SetPathValue(s.name, p.segments[i])
	}
	if r.rest != "" {
		rest := strings.Join(p.segments[len(r.segments):], "/")
		if p.slash && rest != "" {
			rest += "/"
		}
		spelled = append(spelled, rest)
		routed.SetPathValue(r.rest, rest)
	}
	if r.slash {
		spelled = append(spelled, "")
	}
	routed.URL.Path = Prefix + strings.Join(spelled, "/")
	routed.RequestURI = routed.URL.RequestURI()
	return routed
}
