package devhost

import (
	"errors"
	"net/http"
	"net/http/httputil"
	"strings"

	"github.com/onceward/onceward/internal/config/manifest"
)

// routes maps the HTTP functions' patterns, which the app has already checked, to proxies.
func (h *Host) routes(m manifest.Manifest) *http.ServeMux {
	mux := http.NewServeMux()
	for _, f := range m.Functions {
		if f.Trigger == manifest.HTTP {
			mux.HandleFunc(strings.TrimSpace(f.Method+" "+f.Path), func(w http.ResponseWriter, r *http.Request) {
				if f.Method != "" && r.Method != f.Method { // Unlike net/http, the host does not route HEAD to a GET function.
					http.NotFound(w, r)
					return
				}
				h.proxy(w, r, Invocation{Function: f.Name, Trigger: f.Trigger, Request: r.Method + " " + r.URL.Path})
			})
		}
	}
	mux.Handle("/", http.NotFoundHandler()) // the real host has no 405
	return mux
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
			r.Out.URL.Scheme, r.Out.URL.Host, r.Out.URL.RawQuery, r.Out.Host = "http", p.addr, r.In.URL.RawQuery, ""
			r.SetXForwarded()
			setHostHeaders(r.Out.Header, inv.ID)
		},
		ModifyResponse: func(resp *http.Response) error {
			if status = resp.StatusCode; status >= http.StatusInternalServerError {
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
