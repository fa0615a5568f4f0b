package app

import (
	"net/http"
	"slices"

	"github.com/onceward/onceward/internal/engine/invocation"
)

// lacksItsCookies reports whether an answer was kept unencrypted, and so with one empty cookie in place of its own.
func lacksItsCookies(kept *response) bool { return slices.Equal(kept.header[setCookie], []string{""}) }

// remakeCookies gives such an answer the cookies of a new run of the handler, whose steps are duplicates.
func (x *exchange) remakeCookies(r *http.Request, req invocation.Request, kept *response) *response {
	req.Answered = false
	ran := x.run(r, req)
	if ran.err != nil {
		return ran.answer
	}
	kept.header[setCookie] = ran.answer.header[setCookie]
	return kept
}
