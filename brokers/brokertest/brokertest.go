// Package brokertest runs a broker on loopback, for tests and benchmarks: the
// installed nats-server or rabbitmq-server, or for Kafka, franz-go's kfake.
// Each comes with a stream, queue or topic that keeps every event published to it.
package brokertest

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v7"

	"github.com/onceward/onceward/event"
)

// ErrMissing reports that a broker's program is not installed.
var ErrMissing = errors.New("not installed")

// Names returns the brokers that Start knows, as ONCEWARD_BACKBONE spells them.
func Names() []string { return []string{"kafka", "nats", "rabbitmq"} }

// Server is a broker. Do not call Stop, Restart or Close while another method runs.
type Server struct {
	broker broker
	stop   func() // nil while stopped
	dir    string
}

type broker interface {
	start(ctx context.Context) (stop func(), err error)
	settings() map[string]string
	messages(ctx context.Context) ([][]byte, error)
}

// Start starts the named broker on a free port, and returns once it takes events.
// The context bounds only the start.
func Start(ctx context.Context, name string) (_ *Server, err error) {
	s := new(Server)
	ports, err := freePorts(3)
	if err != nil {
		return nil, err
	}
	s.dir, err = os.MkdirTemp("", "brokertest-")
	if err != nil {
		return nil, err
	}
	s.broker = map[string]broker{
		"kafka":    &kafka{s.dir, ports[0]},
		"nats":     &natsServer{s.dir, ports[0]},
		"rabbitmq": &rabbit{s.dir, ports[0], ports[1], ports[2]},
	}[name]
	if s.broker == nil {
		err = fmt.Errorf("unknown broker %q; use one of %q", name, Names())
	} else {
		err = s.Restart(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// Settings returns the settings that point an app at the broker, all but ONCEWARD_BACKBONE.
func (s *Server) Settings() map[string]string { return s.broker.settings() }

// Stop takes the broker down, and keeps its data. A real server is killed outright.
func (s *Server) Stop() {
	if s.stop != nil {
		s.stop()
		s.stop = nil
	}
}

// Restart stops the broker if it runs, and starts it with the same port and data.
func (s *Server) Restart(ctx context.Context) (err error) {
	s.Stop()
	s.stop, err = s.broker.start(ctx)
	return err
}

// Close stops the broker and deletes its data.
func (s *Server) Close() error {
	s.Stop()
	return os.RemoveAll(s.dir)
}

// Events returns every event that the broker holds, repeats included. It consumes
// none. Calls must not overlap.
func (s *Server) Events(ctx context.Context) ([]event.Event, error) {
	messages, err := s.broker.messages(ctx)
	if err != nil {
		return nil, err
	}
	events := make([]event.Event, len(messages))
	for i, body := range messages {
		events[i], err = event.Parse(body)
		if err != nil {
			return nil, err
		}
	}
	return events, nil
}

// freePorts picks ports below those that the system hands out, so that no outgoing
// connection takes one while its broker is stopped.
func freePorts(n int) (ports []int, err error) {
	const first, count = 20000, 12000
	for _, offset := range rand.Perm(count) {
		var l net.Listener
		l, err = net.Listen("tcp", address(first+offset))
		if err != nil {
			continue
		}
		l.Close()
		ports = append(ports, first+offset)
		if len(ports) == n {
			return ports, nil
		}
	}
	return nil, fmt.Errorf("no free port: %w", err)
}

func address(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }

const patience = 2 * time.Minute

// poll calls try until it succeeds, or patience runs out.
func poll(ctx context.Context, try func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) { return struct{}{}, try() },
		backoff.WithBackOff(backoff.NewConstantBackOff(25*time.Millisecond)), backoff.WithMaxElapsedTime(patience))
	return err
}
