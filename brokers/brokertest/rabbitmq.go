package brokertest

import (
	"cmp"
	"context"
	"errors"
	"net"
	"os/exec"
	"path/filepath"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	queue = "events"
	// frugal keeps Erlang's threads from spinning and from passing work to each other, which is much of what a start costs.
	frugal = "+S 1 +SDcpu 1 +SDio 1 +sbwt none +sbwtdcpu none +sbwtdio none -code_path_choice strict"
)

type rabbit struct {
	dir                      string
	port, epmdPort, distPort int
}

func (r *rabbit) url() string { return "amqp://guest:guest@" + address(r.port) + "/" }

func (r *rabbit) settings() map[string]string {
	return map[string]string{"ONCEWARD_RABBITMQ_URL": r.url()}
}

func (r *rabbit) start(ctx context.Context) (func(), error) {
	// Debian's program on PATH is a wrapper that switches to the system's user and folders.
	server, err := find("/usr/lib/rabbitmq/bin/rabbitmq-server", "rabbitmq-server")
	epmd, noEpmd := find("epmd")
	err = cmp.Or(err, noEpmd)
	if err != nil {
		return nil, err
	}
	// Left to itself, Erlang starts a port mapper on every interface, and never stops it.
	stopEpmd, err := launch(ctx, r.dir, exec.Command(epmd, "-address", "127.0.0.1", "-port", strconv.Itoa(r.epmdPort)), nil, func() error {
		conn, err := net.Dial("tcp", address(r.epmdPort))
		if err != nil {
			return err
		}
		return conn.Close()
	})
	if err != nil {
		return nil, err
	}
	stopServer, err := launch(ctx, r.dir, exec.Command(server), r.environment(), func() error {
		return r.withQueue(func(ch *amqp.Channel, _ amqp.Queue) error { return ch.QueueBind(queue, "#", "amq.topic", false, nil) })
	})
	if err != nil {
		stopEpmd()
		return nil, err
	}
	return func() { stopServer(); stopEpmd() }, nil
}

func (r *rabbit) environment() []string {
	return []string{
		"RUNNING_UNDER_SYSTEMD=true", // the start script then becomes the server, so one kill ends it
		"ERL_EPMD_ADDRESS=127.0.0.1",
		"ERL_EPMD_PORT=" + strconv.Itoa(r.epmdPort),
		"ERL_AFLAGS=-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} " + frugal,
		"RABBITMQ_NODENAME=brokertest@localhost",
		"RABBITMQ_NODE_IP_ADDRESS=127.0.0.1",
		"RABBITMQ_NODE_PORT=" + strconv.Itoa(r.port),
		"RABBITMQ_DIST_PORT=" + strconv.Itoa(r.distPort),
		"RABBITMQ_LOGS=-",
		"RABBITMQ_LOG_BASE=" + r.dir,
		"RABBITMQ_MNESIA_BASE=" + filepath.Join(r.dir, "data"),
		// These files do not exist, which keeps the machine's own configuration out.
		"RABBITMQ_CONF_ENV_FILE=" + filepath.Join(r.dir, "rabbitmq-env.conf"),
		"RABBITMQ_CONFIG_FILE=" + filepath.Join(r.dir, "rabbitmq"),
		"RABBITMQ_ADVANCED_CONFIG_FILE=" + filepath.Join(r.dir, "advanced.config"),
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + filepath.Join(r.dir, "enabled_plugins"),
	}
}

func (r *rabbit) withQueue(use func(*amqp.Channel, amqp.Queue) error) error {
	conn, err := amqp.Dial(r.url())
	if err != nil {
		return err
	}
	defer conn.Close()
	ch, err := conn.Channel()
	if err != nil {
		return err
	}
	const durable = true
	q, err := ch.QueueDeclare(queue, durable, false, false, false, nil)
	if err != nil {
		return err
	}
	return use(ch, q)
}

// messages acknowledges nothing, so the broker puts back all that it read.
func (r *rabbit) messages(ctx context.Context) (bodies [][]byte, err error) {
	err = r.withQueue(func(ch *amqp.Channel, q amqp.Queue) error {
		deliveries, err := ch.ConsumeWithContext(ctx, queue, "", false, false, false, false, nil)
		if err != nil {
			return err
		}
		for range q.Messages {
			d, ok := <-deliveries
			if !ok {
				return cmp.Or[error](ctx.Err(), amqp.ErrClosed)
			}
			bodies = append(bodies, d.Body)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return bodies, poll(ctx, func() error {
		return r.withQueue(func(_ *amqp.Channel, q amqp.Queue) error {
			if q.Consumers > 0 || q.Messages < len(bodies) {
				return errors.New("the messages are not back in the queue")
			}
			return nil
		})
	})
}
