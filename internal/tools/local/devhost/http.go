package devhost

import (
	"errors"
	"net/http"
	"net/http/httputil"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/tools/local/front"
)

// serveCaller passes a request to the app, if it has an HTTP function for it.
func (h *Host) serveCaller(w http.ResponseWriter, r *http.Request) {
	function, ok := h.current.Load().router.Admit(w, r)
	if ok {
		h.proxy(w, r, Invocation{Function: function, Trigger: manifest.HTTP, Request: r.Method + " " + r.URL.Path})
	}
}

// proxy passes a request on whole, as the host does with enableProxyingHttpRequest.
func (h *Host) proxy(w http.ResponseWriter, r *http.Request, about Invocation) {
	p, err := h.current.Load().await(r.Context())
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	inv := h.history.begin(about)
	status := 0
	defer func() { h.end(inv, status, err) }() // also when the proxy aborts a broken reply by panicking
	(&httputil.ReverseProxy{
		Transport: h.transport,
		Rewrite: func(r *httputil.ProxyRequest) {
			if h.opts.CoreTools == "" {
				front.Rewrite(r, p.addr, inv.ID)
				return
			}
			// The real host is next, and does its own rewriting.
			r.Out.URL.Scheme = "http"
			r.Out.URL.Host = p.addr
			r.Out.URL.RawQuery = r.In.URL.RawQuery
		},
		ModifyResponse: func(resp *http.Response) error {
			status = resp.StatusCode
			if status >= http.StatusInternalServerError {
				err = errors.New(resp.Status)
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, cause error) {
			err = cause
			http.Error(w, "the app did not answer", http.StatusInternalServerError)
		},
	}).ServeHTTP(w, r)
}
