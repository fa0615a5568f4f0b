// Package rabbitmq registers the "rabbitmq" backbone.
//
//	ONCEWARD_RABBITMQ_URL       amqp://user:password@host:5672/vhost, or amqps://
//	ONCEWARD_RABBITMQ_EXCHANGE  the exchange, which must exist; by default "amq.topic"
//
// Messages are persistent, and routed by the event's type. An event is sent once
// the broker has confirmed it and routed it to a queue: one that no queue is
// bound for stays in the outbox.
package rabbitmq

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/onceward/onceward/brokers/internal/link"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/settings"
)

const (
	urlSetting      = settings.RabbitMQURL
	exchangeSetting = settings.RabbitMQExchange

	maxName      = 255 // bytes in an AMQP short string
	maxInFlight  = 256 // per channel, so that its returns always fit their buffer
	idleChannels = 16
)

func init() { event.Register("rabbitmq", open) }

func open(get func(string) string) (event.Publisher, error) {
	url := get(urlSetting)
	exchange := cmp.Or(get(exchangeSetting), "amq.topic")
	_, ok := link.CheckURL(url)
	_, err := amqp.ParseURI(url)
	if err != nil || !ok { // err would quote the password
		return nil, errors.New(urlSetting + ": set it to amqp://user:password@host:port/vhost with the password URL-escaped, or the same with amqps://")
	}
	if len(exchange) > maxName {
		return nil, fmt.Errorf("%s: must be at most %d bytes", exchangeSetting, maxName)
	}
	return link.New("RabbitMQ", func(ctx context.Context) (link.Conn, error) {
		c, err := amqp.DialConfig(url, amqp.Config{Dial: func(network, address string) (net.Conn, error) {
			socket, err := new(net.Dialer).DialContext(ctx, network, address)
			if err != nil {
				return nil, err
			}
			deadline, _ := ctx.Deadline()
			return socket, socket.SetDeadline(deadline) // the client lifts it after the handshake
		}})
		if err != nil {
			return nil, err
		}
		return &conn{c, exchange, make(chan *channel, idleChannels)}, nil
	}), nil
}

type conn struct {
	amqp     *amqp.Connection
	exchange string
	idle     chan *channel
}

// channel serves one Send at a time, so whatever comes back on it is that Send's.
type channel struct {
	*amqp.Channel
	returned chan amqp.Return
	closed   chan *amqp.Error
}

// Lost implements link.Conn.
func (c *conn) Lost() bool { return c.amqp.IsClosed() }

// Close implements link.Conn.
func (c *conn) Close() {
	_ = c.amqp.CloseDeadline(time.Now().Add(time.Second)) // the socket is closed either way
}

// Send implements link.Conn.
func (c *conn) Send(ctx context.Context, messages []link.Message) error {
	for _, m := range messages {
		if len(m.Type) > maxName || len(m.ID) > maxName {
			return link.Refused(fmt.Errorf("event %.80q: AMQP limits its type and id to %d bytes", m.ID, maxName))
		}
	}
	ch, err := c.channel()
	if err != nil {
		return err
	}
	for some := range slices.Chunk(messages, maxInFlight) {
		err = ch.send(ctx, c.exchange, some)
		if err != nil {
			err = ch.explain(err)
			go ch.Close() // it may hold more returns, and a stalled broker may never answer
			return err
		}
	}
	select {
	case c.idle <- ch:
	default:
		go ch.Close()
	}
	return nil
}

func (c *conn) channel() (*channel, error) {
	select {
	case ch := <-c.idle:
		return ch, nil
	default:
	}
	ch, err := c.amqp.Channel()
	if err != nil {
		return nil, err
	}
	return &channel{ch, ch.NotifyReturn(make(chan amqp.Return, maxInFlight)), ch.NotifyClose(make(chan *amqp.Error, 1))}, ch.Confirm(false)
}

func (ch *channel) send(ctx context.Context, exchange string, messages []link.Message) (err error) {
	const mandatory, immediate = true, false
	confirms := make([]*amqp.DeferredConfirmation, len(messages))
	for i, m := range messages {
		confirms[i], err = ch.PublishWithDeferredConfirmWithContext(ctx, exchange, m.Type, mandatory, immediate, amqp.Publishing{
			DeliveryMode: amqp.Persistent, ContentType: link.ContentType, MessageId: m.ID, Type: m.Type, Body: m.Body,
		})
		if err != nil {
			return err
		}
	}
	for _, confirm := range confirms {
		acked, err := confirm.WaitContext(ctx)
		switch {
		case err != nil:
			return err
		case !acked && ch.IsClosed():
			return amqp.ErrClosed
		case !acked:
			return link.Refused(errors.New("a queue is full or unavailable"))
		}
	}
	// The broker confirms an unroutable message too, but returns it first.
	if len(ch.returned) > 0 {
		return link.Refused(fmt.Errorf("no queue is bound to the exchange %q for %q; bind one", exchange, (<-ch.returned).RoutingKey))
	}
	return nil
}

// explain prefers the reason the broker gave for closing the channel, if it did.
func (ch *channel) explain(err error) error {
	if !ch.IsClosed() {
		return err
	}
	reason := <-ch.closed
	switch {
	case reason == nil:
		return err
	case reason.Code == amqp.PreconditionFailed: // too large
		return link.Refused(reason)
	case reason.Code == amqp.NotFound:
		return fmt.Errorf("declare the exchange, or change %s: %w", exchangeSetting, reason)
	default:
		return reason
	}
}
