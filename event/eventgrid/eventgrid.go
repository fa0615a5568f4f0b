// Package eventgrid publishes events to an Azure Event Grid custom topic.
//
// It is built on sdk/messaging/eventgrid/azeventgrid. That module moved there from
// sdk/messaging/azeventgrid, a preview whose root client was for namespaces.
package eventgrid

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/messaging/eventgrid/azeventgrid"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/endpoint"
)

// Schema is a topic's input schema, which is fixed when the topic is created.
type Schema uint8

const (
	// CloudEvents is CloudEvents 1.0.
	CloudEvents Schema = iota
	// EventGrid is Event Grid's own schema. It has no place for a trace context,
	// and the topic's id replaces the event's source. It demands a subject, so an
	// event that has none gets "/".
	EventGrid
)

// Config says how to reach a topic.
type Config struct {
	Endpoint   string // https, or http on loopback; a bare host gets /api/events
	Schema     Schema
	Key        string                 // the topic's access key
	Credential azcore.TokenCredential // used if there is no Key
	Transport  policy.Transporter     // nil for a connection pool of its own
}

// Publisher is an event.Publisher for one topic.
type Publisher struct {
	client *azeventgrid.Client
	schema Schema
}

// New returns a Publisher. It does no I/O.
func New(c Config) (*Publisher, error) {
	u, err := endpoint.ParseSecure(c.Endpoint)
	if err != nil {
		return nil, fmt.Errorf("the topic's endpoint %w", err)
	}
	if u.Path == "" || u.Path == "/" {
		u.Path = "/api/events"
	}
	if c.Transport == nil {
		c.Transport = endpoint.NewClient(endpoint.NewTransport())
	}
	options := &azeventgrid.ClientOptions{ClientOptions: azcore.ClientOptions{
		Transport:       c.Transport,
		PerCallPolicies: []policy.Policy{endpoint.Policy(setBody)},
		// One quick retry covers a stale connection. Longer trouble is the outbox's job.
		Retry: policy.RetryOptions{MaxRetries: 1, TryTimeout: 5 * time.Second, RetryDelay: 50 * time.Millisecond, MaxRetryDelay: 500 * time.Millisecond},
	}}
	if u.Scheme == "http" {
		// The SDK refuses http even on loopback, and ignores the option that should
		// allow it. So it is shown https, which is undone once it has added the key.
		u.Scheme = "https"
		options.PerRetryPolicies = []policy.Policy{endpoint.Policy(func(req *policy.Request) error {
			req.Raw().URL.Scheme = "http"
			return nil
		})}
	}

	p := &Publisher{schema: c.Schema}
	switch {
	case c.Key != "":
		p.client, err = azeventgrid.NewClientWithSharedKeyCredential(u.String(), azcore.NewKeyCredential(c.Key), options)
	case c.Credential != nil:
		p.client, err = azeventgrid.NewClient(u.String(), c.Credential, options)
	default:
		err = errors.New("the topic needs a key or a credential")
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// Publish sends events in one request, which the topic takes or refuses as a whole.
func (p *Publisher) Publish(ctx context.Context, events []event.Event) error {
	if len(events) == 0 {
		return nil
	}
	body, err := p.encode(events)
	if err != nil {
		return fmt.Errorf("%w: %w", event.ErrRefused, err)
	}
	ctx = context.WithValue(ctx, bodyKey{}, body)
	if p.schema == EventGrid {
		_, err = p.client.PublishEvents(ctx, nil, nil)
	} else {
		_, err = p.client.PublishCloudEvents(ctx, nil, nil)
	}
	if err == nil {
		return nil
	}
	answer, ok := errors.AsType[*azcore.ResponseError](err)
	if ok &&
		(answer.StatusCode == http.StatusBadRequest || answer.StatusCode == http.StatusRequestEntityTooLarge) {
		return fmt.Errorf("%w: %w", event.ErrRefused, endpoint.Brief(err))
	}
	return fmt.Errorf("publish to Event Grid: %w", endpoint.Brief(err))
}

type bodyKey struct{}

// setBody gives the request the body that Publish encoded. The SDK's encoder
// writes <, > and & as six bytes each, which can push an event that fitted when
// it was committed past the topic's limit for good.
func setBody(req *policy.Request) error {
	body, _ := req.Raw().Context().Value(bodyKey{}).([]byte)
	return req.SetBody(streaming.NopCloser(bytes.NewReader(body)), req.Raw().Header.Get("Content-Type"))
}

func (p *Publisher) encode(events []event.Event) ([]byte, error) {
	marshal := event.Event.MarshalJSON
	if p.schema == EventGrid {
		marshal = marshalEventGrid
	}
	body := []byte{'['}
	for _, e := range events {
		one, err := marshal(e)
		if err != nil {
			return nil, fmt.Errorf("event %q: %w", e.ID, err)
		}
		body = append(append(body, one...), ',')
	}
	body[len(body)-1] = ']'
	return body, nil
}

// marshalEventGrid writes only the schema's own fields: a topic refuses any other.
func marshalEventGrid(e event.Event) ([]byte, error) {
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	return json.Marshal(struct {
		ID          string         `json:"id"`
		Type        string         `json:"eventType"`
		Subject     string         `json:"subject"`
		Time        time.Time      `json:"eventTime"`
		DataVersion string         `json:"dataVersion"`
		Data        jsontext.Value `json:"data,omitzero"`
	}{e.ID, e.Type, cmp.Or(e.Subject, "/"), e.Time.UTC(), e.DataVersion, nilIfEmpty(e.Data)}, jsontext.PreserveRawStrings(true))
}

func nilIfEmpty(data []byte) []byte {
	if len(data) == 0 {
		return nil
	}
	return data
}
