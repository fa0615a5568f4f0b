// Package link is what the brokers share: one connection, made on first use and
// made again after it fails, behind a Publish that always honours its context.
package link

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/onceward/onceward/event"
)

// ContentType marks a message as a structured CloudEvent.
const ContentType = "application/cloudevents+json"

// Timeout bounds connecting, and then sending.
const Timeout = 10 * time.Second

var errClosed = errors.New("the publisher is closed")

// Message is an event and its CloudEvents encoding.
type Message struct {
	event.Event
	Body []byte
}

// Conn is a connection to a broker. It is safe for concurrent use.
type Conn interface {
	// Send returns nil once the broker has confirmed every message. Any error
	// but event.ErrRefused gives the connection up.
	Send(ctx context.Context, messages []Message) error
	// Lost reports that the connection is known to be dead.
	Lost() bool
	// Close ends the connection and any Send that is blocked on it.
	Close()
}

// Publisher is an event.Publisher over a Conn.
type Publisher struct {
	name string
	dial func(context.Context) (Conn, error)
	life context.Context
	stop context.CancelFunc

	mu      sync.Mutex
	current *session
}

// session is one attempt to connect and, if it succeeds, the connection's life.
type session struct {
	connect func() (Conn, error) // dials once, however many ask
	ctx     context.Context      // done when the connection has been given up
	end     context.CancelFunc
}

// New returns a Publisher that calls dial when it needs a connection.
func New(name string, dial func(context.Context) (Conn, error)) *Publisher {
	life, stop := context.WithCancel(context.Background())
	return &Publisher{name: name, dial: dial, life: life, stop: stop}
}

// Publish implements event.Publisher.
func (p *Publisher) Publish(ctx context.Context, events []event.Event) error {
	if ctx.Err() != nil || len(events) == 0 {
		return ctx.Err()
	}
	messages := make([]Message, len(events))
	for i, e := range events {
		body, err := e.MarshalJSON()
		if err != nil {
			return Refused(fmt.Errorf("event %q: %w", e.ID, err))
		}
		messages[i] = Message{e, body}
	}

	// The send has a time limit of its own: some client calls take no context,
	// and one impatient caller must not cost the others their connection.
	done := make(chan error, 1)
	go func() { done <- p.send(messages) }()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
		err = ctx.Err()
	}
	if err != nil {
		return fmt.Errorf("publish to %s: %w", p.name, err)
	}
	return nil
}

func (p *Publisher) send(messages []Message) error {
	s, conn, err := p.connect()
	if err == nil && conn.Lost() { // as after a broker's restart
		s.end()
		s, conn, err = p.connect()
	}
	if err != nil {
		return err
	}
	overdue := time.AfterFunc(Timeout, s.end)
	err = conn.Send(s.ctx, messages)
	inTime := overdue.Stop()
	switch {
	case err == nil, errors.Is(err, event.ErrRefused):
		return err
	case !inTime:
		return fmt.Errorf("not confirmed within %v: %w", Timeout, err)
	}
	s.end()
	return err
}

func (p *Publisher) connect() (*session, Conn, error) {
	if p.life.Err() != nil {
		return nil, nil, errClosed
	}
	p.mu.Lock()
	if p.current == nil || p.current.ctx.Err() != nil {
		p.current = p.newSession()
	}
	s := p.current
	p.mu.Unlock()
	conn, err := s.connect()
	return s, conn, err
}

func (p *Publisher) newSession() *session {
	s := new(session)
	s.ctx, s.end = context.WithCancel(p.life)
	s.connect = sync.OnceValues(func() (Conn, error) {
		ctx, cancel := context.WithTimeout(s.ctx, Timeout)
		defer cancel()
		conn, err := p.dial(ctx)
		if err != nil {
			s.end()
			return nil, fmt.Errorf("connect: %w", err)
		}
		context.AfterFunc(s.ctx, conn.Close)
		return conn, nil
	})
	return s
}

// Close gives up the connection. What was not yet confirmed stays in the outbox.
func (p *Publisher) Close() error {
	p.stop()
	return nil
}

// Refused marks err as the broker's answer to these messages, not a fault of the connection.
func Refused(err error) error { return fmt.Errorf("%w: %w", event.ErrRefused, err) }

// CheckURL reports whether raw is a URL with a host, and its password, if any, is
// escaped. One that is not would be taken for a host name, and show up in errors.
func CheckURL(raw string) (u *url.URL, ok bool) {
	u, err := url.Parse(raw)
	return u, err == nil && u.Hostname() != "" && !strings.Contains(u.EscapedPath()+u.RawQuery+u.Fragment, "@")
}
