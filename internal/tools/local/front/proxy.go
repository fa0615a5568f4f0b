package front

import (
	"net/http"
	"net/http/httputil"
	"net/url"

	"github.com/google/uuid"

	"github.com/onceward/onceward/internal/host/wire"
)

// HostVersion is the version of the host that the stand-ins say they are.
const HostVersion = wire.ProxyingHost + ".0.0"

// Identify adds the headers that are on every request from the host.
func Identify(h http.Header, invocation string) {
	h.Set(wire.InvocationHeader, invocation)
	h.Set(wire.HostVersionHeader, HostVersion)
}

// Rewrite makes a caller's request into the one that the host's proxy sends to the app at addr.
func Rewrite(r *httputil.ProxyRequest, addr, invocation string) {
	// The proxy escapes the path afresh, so the %2F that the server left in it arrives as %252F.
	r.Out.URL = &url.URL{Scheme: "http", Host: addr, Path: hostPath(r.In.URL), RawQuery: r.In.URL.RawQuery}
	r.Out.Host = addr
	r.Out.Header.Del("X-Forwarded-For")
	r.SetXForwarded()
	r.Out.Header.Set(wire.ProxyInvocationHeader, invocation)
	Identify(r.Out.Header, invocation)
}

// Before returns the host's front for an app that runs in this process.
func (router *Router) Before(app http.Handler) http.Handler {
	const loopback = "127.0.0.1:49152"
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, ok := router.Admit(w, r)
		if !ok {
			return
		}
		out := r.Clone(r.Context())
		Rewrite(&httputil.ProxyRequest{In: r, Out: out}, loopback, uuid.NewString())
		out.URL.Scheme = "" // A server's requests have only a path and a query.
		out.URL.Host = ""
		out.RequestURI = out.URL.RequestURI()
		out.RemoteAddr = loopback
		out.TLS = nil
		app.ServeHTTP(w, out)
	})
}
