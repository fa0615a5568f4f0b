// Package endpoint holds what the clients of Azure's HTTP services share: which
// addresses may be given a credential, and errors that are fit for a log.
package endpoint

import (
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
)

// Parse reads an http or https URL. The error does not quote it: it may hold a key.
func Parse(raw string) (*url.URL, error) {
	u, err := url.Parse(raw)
	if err != nil || u.Hostname() == "" || u.Scheme != "https" && u.Scheme != "http" {
		return nil, errors.New("must be a URL that starts with https://")
	}
	return u, nil
}

// ParseSecure is Parse for an address that will be sent a key or a token, which
// may travel in the clear only within this machine.
func ParseSecure(raw string) (*url.URL, error) {
	u, err := Parse(raw)
	if err != nil || u.Scheme == "https" {
		return u, err
	}
	if !IsLoopback(u.Hostname()) {
		return nil, errors.New("must start with https://; plain http is only for localhost")
	}
	return u, nil
}

// IsLoopback reports whether a host's name or address is this machine's own.
func IsLoopback(host string) bool {
	ip, _ := netip.ParseAddr(strings.Trim(host, "[]"))
	return ip.IsLoopback() || strings.EqualFold(host, "localhost")
}

// Client sends the SDKs' requests. It follows no redirect, which would carry a key
// to another host, and keeps queries, where a signature travels, out of errors.
type Client struct{ transport http.RoundTripper }

// NewTransport returns a connection pool for a busy app. The SDKs' own keeps 10
// connections per host, so any burst beyond that pays for new TLS handshakes.
func NewTransport() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		MaxIdleConnsPerHost: 256,
		IdleConnTimeout:     90 * time.Second, // Azure's load balancers drop a connection silently after 4 minutes
		TLSHandshakeTimeout: 10 * time.Second,
		DisableCompression:  true, // a blob stored gzipped must read back as stored
	}
}

// NewClient returns a Client that sends through transport.
func NewClient(transport http.RoundTripper) *Client { return &Client{transport} }

// Do implements policy.Transporter.
func (c *Client) Do(req *http.Request) (*http.Response, error) {
	// An http.Client would rewind the body for a redirect while that is still being sent.
	resp, err := c.transport.RoundTrip(req)
	if err != nil {
		address, _, _ := strings.Cut(req.URL.Redacted(), "?")
		return nil, &url.Error{Op: req.Method, URL: address, Err: err}
	}
	return resp, nil
}

// Policy makes a step of an SDK's pipeline from a function that adjusts the request.
type Policy func(*policy.Request) error

// Do implements policy.Policy.
func (p Policy) Do(req *policy.Request) (*http.Response, error) {
	err := p(req)
	if err != nil {
		return nil, err
	}
	return req.Next()
}

// Brief turns an SDK's page-long report of a refusal into one line. Other errors,
// and nil, pass unchanged.
func Brief(err error) error {
	refusal, ok := errors.AsType[*azcore.ResponseError](err)
	if !ok || refusal.RawResponse == nil {
		return err
	}
	body, _ := runtime.Payload(refusal.RawResponse) // without it the status still tells enough
	words := strings.Fields(refusal.ErrorCode + " " + string(body))
	return &briefError{fmt.Sprintf("status %d: %.400s", refusal.StatusCode, strings.Join(words, " ")), err}
}

type briefError struct {
	text  string
	cause error
}

func (e *briefError) Error() string { return e.text }
func (e *briefError) Unwrap() error { return e.cause }
