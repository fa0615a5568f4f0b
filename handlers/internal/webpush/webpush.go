// Package webpush sends encrypted Web Push messages (RFC 8030, 8291 and 8292).
//
// A subscription's endpoint comes from a browser, so it is not trusted: only
// HTTPS to a known push host is allowed, and no redirect is followed.
package webpush

import (
	"bytes"
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"
)

// The settings that [New] reads.
const (
	PrivateKeySetting = "VAPID_PRIVATE_KEY" // without it, nothing is sent
	SubjectSetting    = "VAPID_SUBJECT"     // a mailto: or https:// contact
	HostsSetting      = "WEB_PUSH_HOSTS"    // further hosts, comma-separated: host, host:port or *.domain
	CASetting         = "WEB_PUSH_CA"       // PEM certificates to trust besides the system's
)

const (
	// sendTimeout lets several rounds of slow pushes fit one invocation.
	sendTimeout = 4 * time.Second
	// maxConnections bounds the requests to one push host, over all invocations.
	maxConnections = 64
	// timeToLive is how long, in seconds, a service holds a message for a device that is offline.
	timeToLive = "86400"

	maxEndpointBytes = 4096
)

// knownHosts are the push services of Chrome, Firefox, Edge and Safari.
var knownHosts = []string{"fcm.googleapis.com", "jmt17.google.com", "*.push.services.mozilla.com", "*.notify.windows.com", "*.push.apple.com"}

// ErrGone reports that the push service no longer knows a subscription. Delete it.
var ErrGone = errors.New("the push subscription has expired")

// Subscription is the JSON form of a browser's PushSubscription.
type Subscription struct {
	Endpoint string `json:"endpoint"`
	Keys     Keys   `json:"keys"`
}

// CanonicalEndpoint returns the same text for every spelling of one endpoint's URL.
func (s Subscription) CanonicalEndpoint() string {
	u, err := url.Parse(s.Endpoint)
	if err != nil {
		return s.Endpoint
	}
	return canonical(u.Host) + path.Clean("/"+u.Path) + "?" + u.Query().Encode()
}

// Client sends pushes. It is safe for concurrent use.
type Client struct {
	hosts []string
	vapid *vapid // nil without a key
	http  *http.Client
}

// New returns a client for the settings that get looks up. Its errors never hold the key.
func New(get func(name string) string) (*Client, error) {
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true,
		MaxConnsPerHost: maxConnections, MaxIdleConnsPerHost: maxConnections, IdleConnTimeout: 90 * time.Second,
	}
	c := &Client{hosts: slices.Clone(knownHosts), http: &http.Client{
		Transport: transport, Timeout: sendTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
	for host := range strings.FieldsSeq(strings.ReplaceAll(get(HostsSetting), ",", " ")) {
		if strings.ContainsAny(strings.TrimPrefix(host, "*."), "/*@") {
			return nil, fmt.Errorf("%s: %q must be a host, host:port or *.domain", HostsSetting, host)
		}
		c.hosts = append(c.hosts, canonical(host))
	}
	pem := get(CASetting)
	if pem != "" {
		roots, err := x509.SystemCertPool()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", CASetting, err)
		}
		if !roots.AppendCertsFromPEM([]byte(pem)) {
			return nil, fmt.Errorf("%s must hold the text of a PEM certificate", CASetting)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	key := strings.TrimSpace(get(PrivateKeySetting))
	if key != "" {
		var err error
		c.vapid, err = newVAPID(key, strings.TrimSpace(get(SubjectSetting)))
		if err != nil {
			return nil, err
		}
	}
	return c, nil
}

func canonical(host string) string { return strings.TrimSuffix(strings.ToLower(host), ":443") }

// Enabled reports whether the client has a key to send with.
func (c *Client) Enabled() bool { return c.vapid != nil }

// Check returns why the client would not send to a subscription, or nil.
func (c *Client) Check(sub Subscription) error {
	_, err := c.host(sub.Endpoint)
	if err != nil {
		return err
	}
	_, _, err = sub.Keys.decode()
	return err
}

// host returns an endpoint's host, if it is allowed.
func (c *Client) host(endpoint string) (string, error) {
	if len(endpoint) > maxEndpointBytes {
		return "", fmt.Errorf("endpoint is %d bytes, over the limit of %d", len(endpoint), maxEndpointBytes)
	}
	u, err := url.Parse(endpoint)
	if err != nil || u.Scheme != "https" || u.User != nil {
		return "", errors.New("endpoint must be an https:// URL with no user name")
	}
	host := canonical(u.Host)
	for _, allowed := range c.hosts {
		domain, wild := strings.CutPrefix(allowed, "*")
		if host == allowed || wild && strings.HasSuffix(host, domain) && !strings.ContainsAny(host, "[%") {
			return host, nil
		}
	}
	return "", fmt.Errorf("endpoint's host %.100q is not a known push service: add it to %s if it is one", host, HostsSetting)
}

// Send pushes a payload of up to [MaxPayload] bytes, and does not retry. Its errors
// name the endpoint's host but never its path, which is a secret.
func (c *Client) Send(ctx context.Context, sub Subscription, payload []byte) error {
	host, err := c.host(sub.Endpoint)
	if err != nil {
		return err
	}
	req, err := c.request(ctx, host, sub, payload)
	if err != nil {
		return fmt.Errorf("push to %s: %w", host, err)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return fmt.Errorf("push to %s: %w", host, errors.Unwrap(err)) // a *url.Error quotes the path
	}
	defer resp.Body.Close()
	status := resp.StatusCode
	switch {
	case status == http.StatusNotFound, status == http.StatusGone:
		return ErrGone
	case status >= http.StatusMultipleChoices:
		return fmt.Errorf("push to %s: answered %d %s", host, status, http.StatusText(status))
	}
	return nil
}

func (c *Client) request(ctx context.Context, host string, sub Subscription, payload []byte) (*http.Request, error) {
	if !c.Enabled() {
		return nil, fmt.Errorf("%s is not set", PrivateKeySetting)
	}
	if len(payload) > MaxPayload {
		return nil, fmt.Errorf("the payload is %d bytes, over the limit of %d", len(payload), MaxPayload)
	}
	authorization, err := c.vapid.authorization("https://" + host)
	if err != nil {
		return nil, err
	}
	sender, err := ecdh.P256().GenerateKey(rand.Reader)
	if err != nil {
		return nil, err
	}
	salt := make([]byte, saltSize)
	rand.Read(salt) // never fails
	body, err := encrypt(payload, sub.Keys, sender, salt)
	if err != nil {
		return nil, err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, sub.Endpoint, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Authorization", authorization)
	req.Header.Set("Content-Encoding", "aes128gcm")
	req.Header.Set("Content-Type", "application/octet-stream")
	req.Header.Set("TTL", timeToLive)
	return req, nil
}
