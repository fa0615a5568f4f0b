package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/onceward/onceward/brokers/internal/link"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/settings"
)

const (
	urlSetting   = settings.KafkaURL
	topicSetting = settings.KafkaTopic
	saslSetting  = settings.KafkaSASL

	eventHubsUser = "$ConnectionString"
	// Event Hubs closes the connection on a request of over 1,046,528 bytes, and does not say why.
	eventHubsRequestBytes = 1_046_000
)

var errURL = errors.New(urlSetting + ": set it to kafka://[user:password@]host:port[,host:port] with the password URL-escaped, " +
	"the same with kafkas:// for TLS, or an Event Hubs connection string")

type config struct {
	topic   string
	options []kgo.Opt
}

// cluster is where the brokers are, and who we are to them.
type cluster struct {
	seeds []string
	tls   bool
	user  *url.Userinfo
	topic string
}

func readSettings(get func(string) string) (config, error) {
	parse := parseURL
	if strings.Contains(strings.ToLower(get(urlSetting)), "endpoint=sb://") {
		parse = parseEventHubs
	}
	at, err := parse(get(urlSetting))
	if err != nil {
		return config{}, err
	}
	c := config{topic: cmp.Or(get(topicSetting), at.topic, "onceward"), options: []kgo.Opt{kgo.SeedBrokers(at.seeds...)}}
	if !regexp.MustCompile(`^[A-Za-z0-9._-]{1,249}$`).MatchString(c.topic) {
		return config{}, fmt.Errorf("%s: %q must be up to 249 letters, digits, dots, hyphens or underscores", topicSetting, c.topic)
	}
	if at.tls {
		c.options = append(c.options, kgo.DialTLS())
	}
	if at.user.Username() == eventHubsUser {
		c.options = append(c.options, kgo.BrokerMaxWriteBytes(eventHubsRequestBytes), kgo.ProducerBatchMaxBytes(eventHubsRequestBytes))
	} else {
		c.options = append(c.options, kgo.ProducerBatchMaxBytes(event.MaxBytes+4096)) // let the broker judge the largest events
	}
	if at.user != nil {
		how, err := mechanism(get(saslSetting), at.user)
		if err != nil {
			return config{}, err
		}
		c.options = append(c.options, kgo.SASL(how))
	}
	return c, nil
}

func parseURL(text string) (cluster, error) {
	scheme, rest, ok := strings.Cut(text, "://")
	if !ok { // bootstrap.servers, as Kafka's own tools take it
		scheme = "kafka"
		rest = text
	}
	at := cluster{tls: strings.EqualFold(scheme, "kafkas")}
	if !at.tls && !strings.EqualFold(scheme, "kafka") {
		return at, errURL
	}
	hosts := strings.LastIndex(rest, "@") + 1
	for host := range strings.SplitSeq(rest[hosts:], ",") {
		u, ok := link.CheckURL("kafka://" + rest[:hosts] + strings.TrimSpace(host))
		if !ok || strings.Trim(u.Path, "/")+u.RawQuery != "" || strings.ContainsAny(u.Host, ";=") {
			return at, errURL
		}
		at.user = u.User
		at.seeds = append(at.seeds, net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "9092")))
	}
	return at, nil
}

// parseEventHubs follows Event Hubs' Kafka endpoint: TLS on port 9093, with the
// whole connection string as the password.
func parseEventHubs(text string) (cluster, error) {
	parts, err := settings.ParseConnectionString(text)
	u, ok := link.CheckURL(parts["endpoint"])
	if err != nil || !ok {
		return cluster{}, errURL
	}
	return cluster{
		seeds: []string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "9093"))},
		tls:   true,
		user:  url.UserPassword(eventHubsUser, text),
		topic: parts["entitypath"],
	}, nil
}

func mechanism(name string, user *url.Userinfo) (sasl.Mechanism, error) {
	password, _ := user.Password()
	switch strings.ToLower(name) {
	case "", "plain":
		return plain.Auth{User: user.Username(), Pass: password}.AsMechanism(), nil
	case "scram-sha-256":
		return scram.Auth{User: user.Username(), Pass: password}.AsSha256Mechanism(), nil
	case "scram-sha-512":
		return scram.Auth{User: user.Username(), Pass: password}.AsSha512Mechanism(), nil
	}
	return nil, errors.New(saslSetting + ": must be plain, scram-sha-256 or scram-sha-512")
}
