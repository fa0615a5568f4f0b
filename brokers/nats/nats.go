// Package nats registers the "nats" backbone, for NATS JetStream.
//
//	ONCEWARD_NATS_URL      nats://[user:password@]host:4222, or tls://; several with commas between
//	ONCEWARD_NATS_SUBJECT  the subjects' prefix; by default "onceward"
//	ONCEWARD_NATS_CREDS    the path of a credentials file, if the server wants one
//
// An event goes to PREFIX.TYPE, which a stream must capture, and is sent once the
// stream has acknowledged it. Nats-Msg-Id holds its source and id, so the stream
// drops a repeat that arrives within its duplicate window.
package nats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/onceward/onceward/brokers/internal/link"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/settings"
)

const (
	urlSetting     = settings.NATSURL
	subjectSetting = settings.NATSSubject
	credsSetting   = settings.NATSCreds

	// maxSubject stays under the server's limit on a protocol line, past which it hangs up.
	maxSubject = 2048
)

func init() { event.Register("nats", open) }

func open(get func(string) string) (event.Publisher, error) {
	servers := get(urlSetting)
	prefix := cmp.Or(get(subjectSetting), "onceward")
	creds := get(credsSetting)
	for server := range strings.SplitSeq(servers, ",") {
		u, ok := link.CheckURL(strings.TrimSpace(server))
		if !ok || !slices.Contains([]string{"nats", "tls", "ws", "wss"}, u.Scheme) {
			return nil, errors.New(urlSetting + ": set it to nats://[user:password@]host:port with the password URL-escaped, or the same with tls://")
		}
	}
	if literal(prefix) != prefix {
		return nil, fmt.Errorf("%s: %q must be words with dots between, and no space or wildcard", subjectSetting, prefix)
	}
	return link.New("NATS", func(context.Context) (link.Conn, error) { return dial(servers, prefix, creds) }), nil
}

type conn struct {
	*nats.Conn
	stream jetstream.JetStream
	prefix string
	closed chan struct{}
}

func dial(servers, prefix, creds string) (_ link.Conn, err error) {
	c := &conn{prefix: prefix, closed: make(chan struct{})}
	options := []nats.Option{
		nats.Name("onceward"),
		nats.Timeout(link.Timeout / 2),
		nats.NoReconnect(), // it would buffer messages while away, and the outbox keeps them better
		nats.ClosedHandler(func(*nats.Conn) { close(c.closed) }),
		nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}), // Send reports them; the default prints
	}
	if creds != "" {
		options = append(options, nats.UserCredentials(creds))
	}
	c.Conn, err = nats.Connect(servers, options...)
	if err != nil {
		return nil, err
	}
	c.stream, err = jetstream.New(c.Conn)
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// Lost implements link.Conn.
func (c *conn) Lost() bool { return c.IsClosed() }

// Send implements link.Conn.
func (c *conn) Send(ctx context.Context, messages []link.Message) error {
	acks := make([]jetstream.PubAckFuture, len(messages))
	for i, m := range messages {
		msg := &nats.Msg{Subject: c.prefix + "." + literal(m.Type), Data: m.Body, Header: nats.Header{
			"Content-Type":        {link.ContentType},
			jetstream.MsgIDHeader: {url.PathEscape(m.Source) + "/" + url.PathEscape(m.ID)},
		}}
		if len(msg.Subject) > maxSubject {
			return link.Refused(fmt.Errorf("event %q: its type makes a subject of over %d bytes", m.ID, maxSubject))
		}
		var err error
		acks[i], err = c.stream.PublishMsgAsync(msg, jetstream.WithRetryAttempts(0), jetstream.WithStallWait(link.Timeout))
		if err != nil {
			return explain(err, msg)
		}
	}
	for _, ack := range acks {
		select {
		case <-ack.Ok():
		case err := <-ack.Err():
			return explain(err, ack.Msg())
		case <-c.closed:
			return cmp.Or(c.LastError(), nats.ErrConnectionClosed)
		case <-ctx.Done():
			return cmp.Or(c.LastError(), ctx.Err()) // a denied permission shows only here
		}
	}
	return nil
}

func explain(err error, msg *nats.Msg) error {
	if errors.Is(err, jetstream.ErrNoStreamResponse) {
		return link.Refused(fmt.Errorf("no stream captures the subject %q; create one, or change %s", msg.Subject, subjectSetting))
	}
	_, answered := errors.AsType[*jetstream.APIError](err)
	if answered || errors.Is(err, nats.ErrMaxPayload) {
		return link.Refused(err)
	}
	return err
}

// literal makes text a subject that means nothing but itself. Spaces, wildcards
// and empty words become underscores; the event inside keeps its true type.
func literal(text string) string {
	words := strings.Split(strings.Map(func(r rune) rune {
		if r == '*' || r == '>' || unicode.IsSpace(r) || unicode.IsControl(r) {
			return '_'
		}
		return r
	}, text), ".")
	for i, word := range words {
		words[i] = cmp.Or(word, "_")
	}
	return strings.Join(words, ".")
}
