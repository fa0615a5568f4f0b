package bundle

import (
	"errors"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/route"
)

// checkHTTP returns every setting under which an HTTP function would not work, or would run without its key.
func (h Host) checkHTTP(m manifest.Manifest) error {
	var problems []error
	forwarding := h.text(forwardingKey)
	if forwarding != "" && !strings.EqualFold(forwarding, "false") {
		problems = append(problems, h.problem(forwardingKey, "remove it, because a host that forwards lets a crafted path run any function without a key"))
	}
	if !slices.ContainsFunc(m.Functions, func(f manifest.Function) bool { return f.Trigger == manifest.HTTP }) {
		return errors.Join(problems...)
	}
	if h.get(prefixKey) != nil && h.text(prefixKey) != "api" {
		problems = append(problems, h.problem(prefixKey, "the app's routes are under /api/, so leave it out"))
	}
	if h.get(proxyingKey) != nil && !strings.EqualFold(h.text(proxyingKey), "true") {
		problems = append(problems, h.problem(proxyingKey, "it must be true, because HTTP functions take plain requests"))
	}
	loaded := slices.DeleteFunc(slices.Clone(m.Functions), func(f manifest.Function) bool { return !h.loads(f) })
	for _, f := range m.Functions {
		if h.loads(f) {
			continue
		}
		other, shadowed := route.Shadow(f, loaded)
		if shadowed {
			problems = append(problems, h.problem("functions", "it leaves out %s, which would then run for anyone whom %s lets in: list both, or neither", f.Name, other))
		}
	}
	return errors.Join(problems...)
}
