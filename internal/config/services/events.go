package services

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/event/eventgrid"
	"github.com/onceward/onceward/event/webpubsub"
	"github.com/onceward/onceward/internal/config/backbones"
	"github.com/onceward/onceward/internal/config/endpoint"
	"github.com/onceward/onceward/internal/config/settings"
)

func (o *opener) backbones(s *Services) error {
	names := strings.Fields(strings.ToLower(strings.ReplaceAll(o.get(settings.Backbone), ",", " ")))
	if len(names) == 0 && o.get(settings.TopicEndpoint) != "" {
		names = []string{EventGrid}
	}
	slices.Sort(names)
	s.Native = slices.Contains(names, Native)
	if s.Native && slices.Contains(names, EventGrid) {
		return fmt.Errorf("%s: with both eventgrid and native, every subscriber would run twice; keep one", settings.Backbone)
	}
	for _, name := range slices.Compact(names) {
		if name == Native {
			continue
		}
		p, err := o.publisher(name)
		if err != nil {
			return err
		}
		s.Publishers[name] = p
	}
	return nil
}

// Registered returns the Opener that [event.Register] was given for a name, or nil.
func Registered(name string) event.Opener {
	found, _ := backbones.Openers.Load(name)
	open, _ := found.(event.Opener)
	return open
}

func (o *opener) publisher(name string) (event.Publisher, error) {
	if name == EventGrid {
		return o.topic()
	}
	open := Registered(name)
	if open != nil {
		return open(o.get)
	}
	const brokers = "github.com/onceward/onceward/brokers/"
	if name == "kafka" || name == "nats" || name == "rabbitmq" {
		return nil, fmt.Errorf("%s: %s is not linked into this program; add import _ %q to its main package", settings.Backbone, name, brokers+name)
	}
	if strings.ContainsAny(name, ":=@") { // a URL or a connection string, in the wrong setting
		name = "..."
	}
	return nil, fmt.Errorf("%s: unknown backbone %q; use eventgrid or native, or kafka, nats or rabbitmq with import _ %q",
		settings.Backbone, name, brokers+"NAME")
}

func (o *opener) topic() (_ event.Publisher, err error) {
	c := eventgrid.Config{Endpoint: o.get(settings.TopicEndpoint), Key: o.get(settings.TopicKey), Transport: o.http}
	if c.Endpoint == "" {
		return nil, fmt.Errorf("%s lists eventgrid, but %s is not set; set it to the topic's endpoint", settings.Backbone, settings.TopicEndpoint)
	}
	schema := o.get(settings.TopicSchema)
	switch strings.ToLower(schema) {
	case "", "cloudevents", "cloudeventschemav1_0": // the long names are Azure's
	case "eventgrid", "eventgridschema":
		c.Schema = eventgrid.EventGrid
	default:
		return nil, fmt.Errorf("%s: %q must be cloudevents or eventgrid", settings.TopicSchema, schema)
	}
	if c.Key == "" {
		c.Credential, err = o.credential()
		if err != nil {
			return nil, fmt.Errorf("%s is not set, so the topic needs an identity: %w", settings.TopicKey, err)
		}
	}
	p, err := eventgrid.New(c)
	return p, about(settings.TopicEndpoint, err)
}

func (o *opener) broadcaster(s *Services) (err error) {
	c := webpubsub.Config{Endpoint: o.get(settings.WebPubSub), Hub: cmp.Or(o.get(settings.WebPubSubHub), settings.DefaultHub), Transport: o.http}
	if c.Endpoint == "" {
		return nil
	}
	if strings.Contains(c.Endpoint, "=") {
		parts, err := settings.ParseConnectionString(c.Endpoint)
		if err != nil {
			return about(settings.WebPubSub, err)
		}
		c.Endpoint = strings.TrimRight(parts["endpoint"], "/")
		c.Key = parts["accesskey"]
		port := parts["port"]
		if port != "" {
			c.Endpoint += ":" + port
		}
	}
	if c.Key == "" {
		c.Credential, err = o.credential()
		if err != nil {
			return fmt.Errorf("%s has no AccessKey, so it needs an identity: %w", settings.WebPubSub, err)
		}
	}
	s.Broadcaster, err = webpubsub.New(c)
	return about(settings.WebPubSub+" and "+settings.WebPubSubHub, err)
}

// OpenTopic builds only the Event Grid publisher, for a command that needs no storage.
func OpenTopic(get settings.Lookup) (event.Publisher, error) {
	return newOpener(get, endpoint.NewTransport()).topic()
}
