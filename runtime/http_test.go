package runtime_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/runtime"
)

func TestIdempotencyKeyRepeatsTheFirstAnswer(t *testing.T) {
	a := runtime.New()
	var next int64
	runtime.OnHTTP(a, "Add", "POST /api/parcels/{sku}", oneCommit, func(w http.ResponseWriter, r *http.Request) {
		n, _, err := onceward.CommitResult(r.Context(), parcels.Partition("all"), "add", func(tx *onceward.Tx) (int64, error) {
			next++
			tx.Put(onceward.StableID(r.Context(), "row"), parcel{SKU: r.PathValue("sku")})
			return next, nil
		})
		if err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		w.WriteHeader(http.StatusCreated)
		fmt.Fprint(w, n)
	})
	h := startHost(t, a)
	post := func(path, key, body string) string {
		reply := h.request(t.Context(), http.MethodPost, path, strings.NewReader(body), "Idempotency-Key", key)
		if reply.Code != http.StatusCreated {
			return fmt.Sprint(reply.Code, " ", reply.Header().Get("Content-Type"))
		}
		return reply.Body.String()
	}
	equal(t, "first", post("/api/parcels/a?code=old", "k", `{"x":1,"y":2}`), "1")
	equal(t, "again", post("/api/parcels/a?code=old", "k", `{"y":2, "x":1}`), "1")
	equal(t, "another function key", post("/api/parcels/a?code=new", "k", `{"x":1,"y":2}`), "422 application/problem+json")
	equal(t, "another body", post("/api/parcels/a?code=old", "k", `{"x":2}`), "422 application/problem+json")
	equal(t, "another path", post("/api/parcels/b", "k", `{}`), "2")
	equal(t, "no key", post("/api/parcels/a", "", `{}`), "3")
	equal(t, "no key again", post("/api/parcels/a", "", `{}`), "4")
	equal(t, "warnings", strings.Count(h.stderr.String(), "no idempotency key"), 1)
	equal(t, "the function key is not logged", strings.Contains(h.stdout.String()+h.stderr.String(), "code="), false)
}

func TestHTTPFailuresAreLoggedAndRevealNothing(t *testing.T) {
	a := runtime.New()
	runtime.OnHTTP(a, "Panics", "GET /api/panics", harmless, func(w http.ResponseWriter, r *http.Request) {
		onceward.Logger(r.Context()).Info("working")
		fmt.Fprint(w, "half an answer")
		panic("secret")
	})
	h := startHost(t, a)
	reply := h.request(t.Context(), http.MethodGet, "/api/panics", nil)
	equal(t, "status", reply.Code, http.StatusInternalServerError)
	equal(t, "leaked", strings.Contains(reply.Body.String(), "secret") || strings.Contains(reply.Body.String(), "half"), false)
	contains(t, h.stdout.String(), "working", "inv-1")
	contains(t, h.stderr.String(), "panic: secret", "inv-1", "Panics")
	equal(t, "as an envelope", h.request(t.Context(), http.MethodPost, "/Panics", nil).Code, http.StatusInternalServerError)
	equal(t, "runs", strings.Count(h.stdout.String(), "working"), 1)
}
