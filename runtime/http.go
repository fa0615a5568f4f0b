package runtime

import (
	"errors"
	"net/http"
	"slices"

	"github.com/onceward/onceward/internal/config/manifest"
)

// Use wraps every HTTP function of the app in middleware, the first outermost,
// whether the function is registered before or after. See [Middleware].
func (a *App) Use(middleware ...func(http.Handler) http.Handler) { a.app.Use(middleware...) }

// Middleware wraps one HTTP function, the first outermost, inside those of [App.Use].
//
// Middleware runs for every request, retries included, before [Caller] is asked and
// before a kept answer is released. It may log and read rows with the request's
// context. The request's key does not cover it, so leave writes to the handler.
func Middleware(middleware ...func(http.Handler) http.Handler) Option {
	isNil := func(m func(http.Handler) http.Handler) bool { return m == nil }
	return httpOption("Middleware", slices.ContainsFunc(middleware, isNil), func(r *registration) {
		r.Middleware = append(r.Middleware, middleware...)
	})
}

// Caller says who sent a request, so that each caller has idempotency keys of their
// own, and a retry with a refreshed token gets the first answer.
//
// The name releases that answer without the handler being run, so it must be one that
// has been verified, as a rule by middleware. Return "" for a caller who is unknown.
func Caller(name func(r *http.Request) string) Option {
	return httpOption("Caller", name == nil, func(r *registration) { r.Caller = name })
}

// IdempotencyKey says where a request's key is, in place of the Idempotency-Key header.
// The function may read the body, which the handler still gets whole. It returns ""
// for a request that has no key.
//
// This is for webhooks, whose senders retry whatever is not a success. So no 4xx answer is
// kept, and a webhook that was refused because it came too early is applied by its retry.
func IdempotencyKey(key func(r *http.Request) string) Option {
	return httpOption("IdempotencyKey", key == nil, func(r *registration) { r.Key = key })
}

func httpOption(name string, givenNil bool, set func(*registration)) Option {
	return Option{name: name, suits: only(manifest.HTTP), apply: func(r *registration) error {
		if givenNil {
			return errors.New("runtime." + name + " was given nil")
		}
		set(r)
		return nil
	}}
}
