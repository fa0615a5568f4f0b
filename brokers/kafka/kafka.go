// Package kafka registers the "kafka" backbone, for Apache Kafka and Azure Event Hubs.
//
//	ONCEWARD_KAFKA_URL    kafka://[user:password@]host:9092[,host:9092...], kafkas:// for TLS,
//	                      or an Event Hubs connection string
//	ONCEWARD_KAFKA_TOPIC  the topic, which must exist; by default EntityPath, else "onceward"
//	ONCEWARD_KAFKA_SASL   plain (the default), scram-sha-256 or scram-sha-512
//
// A record's key is the event's subject, or its id if it has none. An event is
// sent once every in-sync replica has it.
package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/brokers/internal/link"
	"github.com/onceward/onceward/event"
)

func init() { event.Register("kafka", open) }

func open(get func(string) string) (event.Publisher, error) {
	c, err := readSettings(get)
	if err != nil {
		return nil, err
	}
	c.options = append(c.options,
		kgo.ClientID("onceward"),
		kgo.DefaultProduceTopic(c.topic),
		kgo.RequiredAcks(kgo.AllISRAcks()),
		kgo.ProducerLinger(0),                             // the outbox has already batched
		kgo.ProducerBatchCompression(kgo.NoCompression()), // not every Event Hubs tier takes any
		// Long trouble is the outbox's job, and a request may be waiting.
		kgo.AllowIdempotentProduceCancellation(),
		kgo.RecordRetries(3),
		kgo.UnknownTopicRetries(1),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		kgo.MetadataMinAge(100*time.Millisecond),
		kgo.DisableClientMetrics(),
	)
	return link.New("Kafka", func(ctx context.Context) (link.Conn, error) {
		client, err := kgo.NewClient(c.options...)
		if err != nil {
			return nil, err
		}
		err = client.Ping(ctx)
		if err != nil { // fails at once where producing would keep trying
			client.Close()
			return nil, err
		}
		return conn{client, c.topic}, nil
	}), nil
}

type conn struct {
	*kgo.Client
	topic string
}

// Lost is never true: the client reconnects by itself.
func (conn) Lost() bool { return false }

// Send implements link.Conn.
func (c conn) Send(ctx context.Context, messages []link.Message) error {
	records := make([]*kgo.Record, len(messages))
	for i, m := range messages {
		records[i] = &kgo.Record{
			Key:     []byte(cmp.Or(m.Subject, m.ID)),
			Value:   m.Body,
			Headers: []kgo.RecordHeader{{Key: "content-type", Value: []byte(link.ContentType)}},
		}
	}
	err := c.ProduceSync(ctx, records...).FirstErr()
	switch {
	case errors.Is(err, kerr.MessageTooLarge), errors.Is(err, kerr.RecordListTooLarge), errors.Is(err, kerr.InvalidRecord):
		return link.Refused(err)
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return fmt.Errorf("create the topic %q, or change %s: %w", c.topic, topicSetting, err)
	default:
		return err
	}
}
