// Package front stands in for the side of the Functions host that callers see: its router and its proxy.
// Like the host, it knows an app only from its function.json files. It shares no code with the app's own
// routing, so that tests can find where the two disagree. It asks for no keys, as "func start" does not.
package front

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
)

// Router chooses an HTTP function for each request.
type Router struct {
	routes []template // in the order that they are tried
}

// For returns the router for the function.json files that a build of these functions has.
func For(functions []manifest.Function) (*Router, error) {
	functions = slices.DeleteFunc(slices.Clone(functions), func(f manifest.Function) bool { return f.Trigger != manifest.HTTP })
	files := map[string][]byte{}
	for name, config := range trigger.Configs(functions, false) {
		text, err := json.Marshal(config)
		if err != nil {
			return nil, err
		}
		files[name] = text
	}
	return New(files)
}

// New returns the router for some function.json files, by their functions' names.
func New(files map[string][]byte) (*Router, error) {
	router := &Router{}
	for name, text := range files {
		var config struct {
			Bindings []struct {
				Type    string   `json:"type"`
				Route   string   `json:"route"`
				Methods []string `json:"methods"`
			} `json:"bindings"`
		}
		err := json.Unmarshal(text, &config)
		if err != nil {
			return nil, fmt.Errorf("%s/function.json: %w", name, err)
		}
		for _, binding := range config.Bindings {
			if binding.Type != "httpTrigger" {
				continue
			}
			parts, err := parseTemplate("api/" + binding.Route)
			if err != nil {
				return nil, fmt.Errorf("%s/function.json: %w", name, err)
			}
			router.routes = append(router.routes, template{name, binding.Methods, parts})
		}
	}
	slices.SortFunc(router.routes, func(a, b template) int {
		return strings.Compare(strings.ToUpper(a.function), strings.ToUpper(b.function))
	})
	return router, nil
}

// Admit returns the function that the host chooses for a request: the first by name whose route
// matches. If the host would answer by itself, Admit writes that answer and ok is false.
func (router *Router) Admit(w http.ResponseWriter, r *http.Request) (function string, ok bool) {
	path := hostPath(r.URL)
	first := slices.IndexFunc(router.routes, func(t template) bool { return t.matches(r.Method, path) })
	if first < 0 {
		http.NotFound(w, r) // The host has no 405, and does not route HEAD to a GET function.
		return "", false
	}
	for name, values := range r.Header {
		if strings.ContainsFunc(strings.Join(values, ""), func(c rune) bool { return c > '\x7f' }) {
			http.Error(w, "the Functions host cannot pass on the header "+name+", which is not ASCII", http.StatusInternalServerError)
			return "", false
		}
	}
	return router.routes[first].function, true
}

var keepSlashesEscaped = strings.NewReplacer("%2F", "%252F", "%2f", "%252f")

// hostPath returns a path as the host's server reads it: decoded but for %2F, and with its dot segments resolved.
func hostPath(u *url.URL) string {
	decoded, _ := url.PathUnescape(keepSlashesEscaped.Replace(u.EscapedPath())) // EscapedPath is always well formed
	segments := strings.Split(strings.TrimPrefix(decoded, "/"), "/")
	var kept []string
	for i, segment := range segments {
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
			continue
		}
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}
