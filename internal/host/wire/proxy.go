package wire

import (
	"net/http"
	"slices"
)

// The headers that say how a request came.
const (
	// HostVersionHeader is on every request from the host.
	HostVersionHeader = "X-Azure-Functions-Hostversion"
	// ProxyInvocationHeader repeats InvocationHeader on a request that the host has proxied.
	ProxyInvocationHeader = "X-Ms-Invocation-Id"
	// CallersHostHeader is where the proxy puts the Host that the caller asked for.
	CallersHostHeader = "X-Forwarded-Host"
)

// ProxyingHost is the oldest version of the host that is known to proxy HTTP requests.
const ProxyingHost = "4.1052"

var proxyHeaders = []string{ProxyInvocationHeader, CallersHostHeader, "X-Forwarded-For", "X-Forwarded-Proto"}

// Proxied reports whether a request came from outside, through a proxy. No trigger's request does.
func Proxied(h http.Header) bool {
	return slices.ContainsFunc(proxyHeaders, func(name string) bool { return h[name] != nil })
}

// ProxiedByHost reports whether a request came through the host's own proxy. A host that forwards passes on
// the caller's headers, so only one that repeats the invocation's id shows that: a caller cannot know it.
func ProxiedByHost(h http.Header) bool {
	ids := h.Values(InvocationHeader)
	return len(ids) == 1 && ids[0] == h.Get(ProxyInvocationHeader)
}
