package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/uuid"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/config/settings/file"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/local/harness"
	"github.com/onceward/onceward/internal/tools/project"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type sendCmd struct {
	Type    string `arg:"" help:"The event's type, or with --message the queue, topic, hub or container."`
	Payload string `arg:"" optional:"" name:"data" help:"Its data: JSON, @FILE, or @- for standard input. A whole event that you captured is sent as it is."`
	ID      string `placeholder:"ID" help:"Its id (default: a new one). Repeat one to make a duplicate."`
	Subject string `placeholder:"S" help:"Its subject."`
	Message bool   `help:"Send a message to the functions under dev that read TYPE. Its data is any bytes."`

	Key           string            `aliases:"session" placeholder:"K" help:"A message's session, partition key or item, within which it keeps its order. --session is the same."`
	Property      map[string]string `mapsep:"none" placeholder:"NAME=VALUE" help:"One of a message's properties. Repeat it for more."`
	CorrelationID string            `name:"correlation-id" placeholder:"ID" help:"A message's correlation id."`
	ContentType   string            `placeholder:"TYPE" help:"A message's content type."`

	Port  uint16 `xor:"target" placeholder:"N" help:"Send to the dev on this port (default: this module's dev, else 7071)."`
	Data  string `xor:"target" placeholder:"DIR" help:"Send to the dev that uses this data folder."`
	Topic bool   `xor:"target" help:"Send to the topic that ONCEWARD_TOPIC_ENDPOINT names, even on Azure."`
}

// Run publishes an event, or sends a message.
func (c *sendCmd) Run(ctx context.Context, con *console) error {
	if strings.TrimSpace(c.Type) == "" {
		return usagef("the event's type is empty")
	}
	if c.Message && c.Topic {
		return usagef("--message reaches only onceward dev, so it cannot go with --topic")
	}
	if !c.Message && (c.Key+c.CorrelationID+c.ContentType != "" || len(c.Property) > 0) {
		return usagef("an event has no key, properties, correlation id or content type: add --message, or leave them out")
	}
	target, err := c.target()
	if err != nil {
		return err
	}
	if !c.Message {
		return c.publish(ctx, con, target)
	}
	body, _, err := bytesArgument(c.Payload)
	if err != nil {
		return err
	}
	return c.sendMessage(ctx, con, strings.TrimSuffix(target(settings.TopicEndpoint), dev.PublishPath), body)
}

func (c *sendCmd) publish(ctx context.Context, con *console, target settings.Lookup) error {
	events, err := c.events()
	if err != nil {
		return err
	}
	if !c.Topic {
		err = checkTaken(ctx, target(settings.TopicEndpoint), events)
		if err != nil {
			return err
		}
	}
	topic, err := services.OpenTopic(target)
	if err != nil {
		return err
	}
	err = topic.Publish(ctx, events)
	if err != nil && !c.Topic && !errors.Is(err, event.ErrRefused) {
		return fmt.Errorf("%w\nIs onceward dev running? Name its port with --port, or send to the topic in the settings with --topic", err)
	}
	if err != nil {
		return err
	}
	where, _, _ := strings.Cut(target(settings.TopicEndpoint), "?") // a query may hold a key
	for _, e := range events {
		fmt.Fprintln(con.Out, terminal.Line(fmt.Sprintf("Sent %s %s to %s", e.Type, e.ID, where)))
	}
	return nil
}

// checkTaken asks dev whether a function would get each event. A topic that is not dev's
// cannot say, and if nothing listens there, the publish reports that.
func checkTaken(ctx context.Context, topic string, events []event.Event) error {
	address, err := url.Parse(topic)
	if err != nil {
		return nil //nolint:nilerr // the publish reports it, without the key that a query may hold
	}
	address.Path = dev.TakenPath
	for _, e := range events {
		address.RawQuery = url.Values{"type": {e.Type}, "subject": {e.Subject}}.Encode()
		reply, err := harness.Fetch(ctx, harness.OneOff, http.MethodGet, address.String(), nil)
		if err == nil && reply.Status == dev.StatusNotTaken {
			return refusalIn(reply)
		}
	}
	return nil
}

func refusalIn(reply harness.Reply) error {
	return errors.New(terminal.Line(fmt.Sprintf("%.1000s", bytes.TrimSpace(reply.Body))))
}

func (c *sendCmd) sendMessage(ctx context.Context, con *console, devURL string, body []byte) error {
	id := cmp.Or(c.ID, uuid.NewString())
	query := url.Values{"id": {id}, "subject": {c.Subject}, "key": {c.Key}, "correlationId": {c.CorrelationID}, "contentType": {c.ContentType}}
	for name, value := range c.Property {
		query.Add("property", name+"="+value)
	}
	reply, err := harness.Fetch(ctx, harness.OneOff, http.MethodPost, devURL+dev.MessagePath+url.PathEscape(c.Type)+"?"+query.Encode(), body)
	if err != nil {
		return fmt.Errorf("%w\nIs onceward dev running? Name its port with --port", err)
	}
	if reply.Status != http.StatusOK {
		return refusalIn(reply)
	}
	fmt.Fprintln(con.Out, terminal.Line(fmt.Sprintf("Sent message %s to %s", id, c.Type)))
	return nil
}

// target returns the settings of the topic to publish to. Without --topic it is on this machine.
func (c *sendCmd) target() (settings.Lookup, error) {
	local := func(url string) (settings.Lookup, error) {
		values := map[string]string{settings.TopicEndpoint: url + dev.PublishPath, settings.TopicKey: dev.TopicKey}
		return settings.From(values), nil
	}
	switch {
	case c.Port != 0:
		return local(fmt.Sprintf("http://127.0.0.1:%d", c.Port))
	case c.Data != "":
		url := dev.Running(c.Data)
		if url != "" {
			return local(url)
		}
		return nil, fmt.Errorf("no onceward dev is using the data folder %s", c.Data)
	}
	here, err := project.Here()
	if err != nil {
		return nil, err
	}
	url := dev.Running(here.DataDir())
	if url != "" && !c.Topic && !dev.IsLocal(os.Getenv(settings.TopicEndpoint)) {
		return local(url)
	}
	configured, err := file.Lookup(filepath.Dir(here.File(file.Name)))
	switch {
	case err != nil:
		return nil, err
	case dev.IsLocal(configured(settings.TopicEndpoint)) && !c.Topic:
		key := cmp.Or(configured(settings.TopicKey), dev.TopicKey) // Without a key, the client would try to sign in to Azure.
		return configured.With(map[string]string{settings.TopicKey: key}), nil
	case !c.Topic:
		return local("http://127.0.0.1:7071")
	case configured(settings.TopicEndpoint) == "":
		return nil, fmt.Errorf("--topic needs %s, in the environment or in %s", settings.TopicEndpoint, file.Name)
	}
	return configured, nil
}
