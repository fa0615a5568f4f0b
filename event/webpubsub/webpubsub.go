// Package webpubsub broadcasts live messages through Azure Web PubSub's REST API.
package webpubsub

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/runtime"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/golang-jwt/jwt/v5"

	"github.com/onceward/onceward/internal/config/endpoint"
)

const (
	apiVersion = "2024-01-01"
	scope      = "https://webpubsub.azure.com/.default"
	maxGroup   = 1024
)

// Config says how to reach a hub.
type Config struct {
	Endpoint   string // https, or http on loopback
	Hub        string
	Key        string                 // the connection string's AccessKey
	Credential azcore.TokenCredential // used if there is no Key
	Transport  policy.Transporter     // nil for a connection pool of its own
}

// Broadcaster is an event.Broadcaster for one hub.
type Broadcaster struct {
	groups   string // the URL up to a group's name
	pipeline runtime.Pipeline
}

// New returns a Broadcaster. It does no I/O.
func New(c Config) (*Broadcaster, error) {
	u, err := endpoint.ParseSecure(c.Endpoint)
	if err != nil {
		return nil, fmt.Errorf("the endpoint %w", err)
	}
	if !validHub(c.Hub) {
		return nil, fmt.Errorf("the hub %q must be a letter, then up to 127 letters, digits or underscores", c.Hub)
	}
	var authorize policy.Policy
	switch {
	case c.Key != "":
		authorize = signWith([]byte(c.Key))
	case c.Credential != nil:
		authorize = runtime.NewBearerTokenPolicy(c.Credential, []string{scope},
			&policy.BearerTokenOptions{InsecureAllowCredentialWithHTTP: u.Scheme == "http"})
	default:
		return nil, errors.New("the hub needs a key or a credential")
	}
	if c.Transport == nil {
		c.Transport = endpoint.NewClient(endpoint.NewTransport())
	}
	return &Broadcaster{
		groups: u.Scheme + "://" + u.Host + strings.TrimRight(u.EscapedPath(), "/") + "/api/hubs/" + url.PathEscape(c.Hub) + "/groups/",
		pipeline: runtime.NewPipeline("onceward", "v0", runtime.PipelineOptions{PerRetry: []policy.Policy{authorize}},
			// A retry could show a message twice, and the rest of the invocation is waiting.
			&policy.ClientOptions{Transport: c.Transport, Retry: policy.RetryOptions{MaxRetries: -1, TryTimeout: 3 * time.Second}}),
	}, nil
}

// Broadcast sends message, which is JSON, to the clients in group. It tries once.
func (b *Broadcaster) Broadcast(ctx context.Context, group string, message []byte) error {
	err := b.send(ctx, group, message)
	if err != nil {
		return fmt.Errorf("broadcast to group %.80q: %w", group, endpoint.Brief(err))
	}
	return nil
}

func (b *Broadcaster) send(ctx context.Context, group string, message []byte) error {
	// Servers resolve a dot segment even when it is escaped, and ".." would address the whole hub.
	if strings.TrimSpace(group) == "" || group == "." || group == ".." || utf8.RuneCountInString(group) > maxGroup {
		return fmt.Errorf(`a group's name has 1 to %d characters, and is not blank, "." or ".."`, maxGroup)
	}
	req, err := runtime.NewRequest(ctx, http.MethodPost, b.groups+url.PathEscape(group)+"/:send?api-version="+apiVersion)
	if err != nil {
		return err
	}
	err = req.SetBody(streaming.NopCloser(bytes.NewReader(message)), "application/json")
	if err != nil {
		return err
	}
	resp, err := b.pipeline.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusAccepted {
		return runtime.NewResponseError(resp)
	}
	return nil
}

// signWith authorises each request with a token that is good for its URL alone.
func signWith(key []byte) endpoint.Policy {
	return func(req *policy.Request) error {
		token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{
			"aud": req.Raw().URL.String(),
			"exp": time.Now().Add(10 * time.Minute).Unix(),
		}).SignedString(key)
		req.Raw().Header.Set("Authorization", "Bearer "+token)
		return err
	}
}

func validHub(hub string) bool {
	for i, r := range hub {
		letter := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
		if !letter && (i == 0 || !strings.ContainsRune("0123456789_`,.[]", r)) {
			return false
		}
	}
	return hub != "" && len(hub) <= 128
}
