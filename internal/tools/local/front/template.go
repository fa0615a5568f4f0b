package front

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// template is one function's route, in the syntax of ASP.NET.
type template struct {
	function string
	methods  []string
	parts    []part
}

// part is one segment of a template.
type part struct {
	accepts  func(value string) bool
	catchAll bool
}

var (
	parameter = regexp.MustCompile(`^\{(\*?)[\pL\pN_]+(?::(.+))?\}$`)
	// exclusion is a constraint that is one negative lookahead, which Go's regular expressions lack.
	exclusion = regexp.MustCompile(`^regex\(\^\(\?!(.+)\)\)$`)
)

func parseTemplate(text string) ([]part, error) {
	var parts []part
	for segment := range strings.SplitSeq(text, "/") {
		found := parameter.FindStringSubmatch(segment)
		if found == nil {
			parts = append(parts, part{accepts: func(value string) bool { return strings.EqualFold(value, segment) }})
			continue
		}
		accepts, err := parseConstraint(found[2])
		if err != nil {
			return nil, err
		}
		parts = append(parts, part{accepts: accepts, catchAll: found[1] != ""})
	}
	return parts, nil
}

// parseConstraint knows only the constraints that a build writes.
func parseConstraint(text string) (func(value string) bool, error) {
	switch text {
	case "":
		return func(string) bool { return true }, nil
	case "minlength(1)":
		return func(value string) bool { return value != "" }, nil
	}
	found := exclusion.FindStringSubmatch(text)
	if found == nil {
		return nil, fmt.Errorf("the stand-in host does not know the route constraint %q", text)
	}
	excluded, err := regexp.Compile("(?i)^" + found[1])
	if err != nil {
		return nil, err
	}
	return func(value string) bool { return !excluded.MatchString(value) }, nil
}

func (t template) matches(method, path string) bool {
	if !slices.ContainsFunc(t.methods, func(m string) bool { return strings.EqualFold(m, method) }) {
		return false
	}
	rest := strings.TrimPrefix(path, "/")
	for _, p := range t.parts {
		if p.catchAll {
			return !strings.HasPrefix(rest, "/") && p.accepts(rest)
		}
		var segment string
		segment, rest, _ = strings.Cut(rest, "/")
		if segment == "" || !p.accepts(segment) {
			return false
		}
	}
	return rest == ""
}
