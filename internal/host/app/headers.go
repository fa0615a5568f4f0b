package app

import (
	"cmp"
	"maps"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/engine/layout"
)

// A handler may tell its callers apart by any header, and nothing shows which it reads.
// So a retry must repeat them all, except those that are known to describe one try.
// A header that is wrongly compared has a retry refused, which its sender sees. One that
// is wrongly left out gives a caller another's answer, which nobody sees.
var (
	// tryPrefixes start the names that HTTP itself, browsers, proxies, tracers and Azure use.
	tryPrefixes = []string{
		"accept", "cache-control", "connection", "content-", "dnt", "expect", "if-", "keep-alive", "max-forwards", "pragma",
		"priority", "referer", "sec-", "transfer-encoding", "upgrade", "user-agent",
		"akamai-", "cdn-loop", "cf-", "cloudfront-", "disguised-host", "fastly-", "forwarded", "via", "x-amz-cf-", "x-envoy-",
		"x-forwarded-for", "x-forwarded-host", "x-forwarded-proto", "x-forwarded-scheme", "x-forwarded-server", "x-forwarded-tls",
		"x-original-", "x-varnish",
		"amz-sdk-", "b3", "baggage", "grpc-", "newrelic", "request-context", "traceparent", "tracestate", "x-b3-", "x-datadog-", "x-dynatrace",
		"was-default-hostname", "x-appservice-", "x-arr-", "x-azure-", "x-fd-", "x-ms-", "x-site-deployment-id", "x-waws-",
	}
	// tryParts mark a signature, a clock, a counter, an address or the id of one try, as a whole part of a name.
	tryParts = []string{
		"attempt", "attempts", "correlation", "correlationid", "date", "delivery", "digest", "hmac", "invocation", "ip", "port",
		"request-id", "requestid", "request-start", "retries", "retry", "sig", "span", "te", "telemetry", "time", "trace", "traceid", "transmission",
	}
)

// otherHeaders returns a hash of the host and of the headers that comparedHeaders names.
func otherHeaders(header http.Header, host string) string {
	parts := []string{hostName(cmp.Or(header.Get("X-Forwarded-Host"), host))}
	for _, name := range comparedHeaders(header) {
		parts = append(parts, strings.ToLower(name), strings.Join(header[name], ", "))
	}
	return layout.Hash(parts...)
}

// comparedHeaders names the headers that are not credentials, and that a retry must repeat all the same.
func comparedHeaders(header http.Header) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(header)), func(name string) bool {
		name = strings.ToLower(name)
		holds := func(word string) bool { return strings.Contains(name, word) }
		startsWith := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		hasPart := func(part string) bool { return strings.Contains("-"+name+"-", "-"+part+"-") }
		switch {
		case name == "x-original-host": // A gateway puts its caller's host there.
			return false
		case slices.ContainsFunc(callerWords, holds), slices.ContainsFunc(tryWords, holds):
			return true
		}
		return slices.ContainsFunc(tryPrefixes, startsWith) || slices.ContainsFunc(tryParts, hasPart)
	})
}

// hostName returns a host without its port. An address only says which instance was reached, so it has no name.
func hostName(host string) string {
	name := strings.ToLower((&url.URL{Host: host}).Hostname())
	_, err := netip.ParseAddr(name)
	if err == nil || name == "localhost" {
		return ""
	}
	return name
}
