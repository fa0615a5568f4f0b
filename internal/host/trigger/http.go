package trigger

import (
	"strings"

	"github.com/onceward/onceward/internal/config/declaration"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/route"
)

// HTTP passes requests on as they are, with no envelope. A failure is the caller's
// to retry, and a caller cannot be made to wait for a claim.
var HTTP = define(manifest.HTTP, Trigger{
	declarations: []declaration.Kind{declaration.Receipt, declaration.Converges, declaration.Unsafe},
	detail:       func(f manifest.Function) string { return f.Method + " " + f.Path },
	check:        route.Check,
})

// httpConfig returns an HTTP function's function.json, whose route depends on those of the app's other functions.
func httpConfig(f manifest.Function, all []manifest.Function) Config {
	request := members{"authLevel": "function", "methods": []string{strings.ToLower(f.Method)}, "route": route.Template(f, all)}
	if f.Anonymous {
		request["authLevel"] = "anonymous"
	}
	// The host proxies a request only to a function with exactly these two bindings.
	return Config{Bindings: []Binding{{"httpTrigger", "in", "req", request}, {"http", "out", "res", nil}}}
}
