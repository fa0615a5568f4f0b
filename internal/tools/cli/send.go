package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/config/settings/file"
	"github.com/onceward/onceward/internal/config/textfile"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/local/harness"
	"github.com/onceward/onceward/internal/tools/project"
	"github.com/onceward/onceward/internal/tools/terminal"
)

type sendCmd struct {
	Type    string `arg:"" help:"The event's type, or with --message the queue, topic, hub or container."`
	Payload string `arg:"" optional:"" name:"data" help:"Its data: JSON, @FILE, or @- for standard input."`
	ID      string `placeholder:"ID" help:"Its id (default: a new one). Repeat one to make a duplicate."`
	Subject string `placeholder:"S" help:"Its subject."`
	Message bool   `help:"Send a message to the functions under dev that read TYPE. Its data need not be JSON."`

	Port  uint16 `xor:"target" placeholder:"N" help:"Send to the dev on this port (default: this module's dev, else 7071)."`
	Data  string `xor:"target" placeholder:"DIR" help:"Send to the dev that uses this data folder."`
	Topic bool   `xor:"target" help:"Send to the topic that ONCEWARD_TOPIC_ENDPOINT names, even on Azure."`
}

// Run publishes one event.
func (c *sendCmd) Run(ctx context.Context, con *console) error {
	if strings.TrimSpace(c.Type) == "" {
		return usagef("the event's type is empty")
	}
	if c.Message && c.Topic {
		return usagef("--message reaches only onceward dev, so it cannot go with --topic")
	}
	data, err := c.data()
	if err != nil {
		return err
	}
	target, err := c.target()
	if err != nil {
		return err
	}
	if c.Message {
		return c.sendMessage(ctx, con, strings.TrimSuffix(target(settings.TopicEndpoint), dev.PublishPath), data)
	}
	topic, err := services.OpenTopic(target)
	if err != nil {
		return err
	}
	e := event.Event{ID: cmp.Or(c.ID, uuid.NewString()), Source: dev.SendSource, Type: c.Type, Subject: c.Subject, Time: time.Now(), Data: data}
	if err := topic.Publish(ctx, []event.Event{e}); err != nil {
		if !c.Topic && !errors.Is(err, event.ErrRefused) {
			err = fmt.Errorf("%w\nIs onceward dev running? Name its port with --port, or send to the topic in the settings with --topic", err)
		}
		return err
	}
	where, _, _ := strings.Cut(target(settings.TopicEndpoint), "?") // a query may hold a key
	fmt.Fprintln(con.Out, terminal.Line(fmt.Sprintf("Sent %s %s to %s", e.Type, e.ID, where)))
	return nil
}

func (c *sendCmd) sendMessage(ctx context.Context, con *console, devURL string, body []byte) error {
	id := cmp.Or(c.ID, uuid.NewString())
	query := url.Values{"id": {id}, "subject": {c.Subject}}
	reply, err := harness.Fetch(ctx, harness.OneOff, http.MethodPost, devURL+dev.MessagePath+url.PathEscape(c.Type)+"?"+query.Encode(), body)
	if err != nil {
		return fmt.Errorf("%w\nIs onceward dev running? Name its port with --port", err)
	}
	if reply.Status != http.StatusOK {
		return errors.New(terminal.Line(fmt.Sprintf("%.1000s", bytes.TrimSpace(reply.Body))))
	}
	fmt.Fprintln(con.Out, terminal.Line(fmt.Sprintf("Sent message %s to %s", id, c.Type)))
	return nil
}

func (c *sendCmd) data() ([]byte, error) {
	if c.Payload == "" {
		return nil, nil
	}
	var source io.Reader = strings.NewReader(c.Payload)
	name, isFile := strings.CutPrefix(c.Payload, "@")
	switch {
	case !isFile:
		name = "the data"
	case name == "-":
		source, name = os.Stdin, "standard input"
	default:
		f, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		defer f.Close()
		source = f
	}
	const maxFile = 8 * event.MaxBytes // room for indentation
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(source), maxFile+1))
	if err != nil {
		return nil, err
	}
	if c.Message && len(text) <= maxFile {
		return text, nil
	}
	var data jsontext.Value
	if len(text) <= maxFile {
		if err := json.Unmarshal(text, &data); err != nil {
			if !isFile {
				return nil, usagef("the data is not JSON: %w\nIf the shell takes its quotes, put it in a file and pass @FILE", err)
			}
			if bad, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
				err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:bad.ByteOffset], []byte("\n")), bad.Err)
			}
			return nil, fmt.Errorf("%s is not JSON: %w", name, err)
		}
		_ = data.Compact() // it is valid
	}
	if len(text) > maxFile || len(data) > event.MaxBytes {
		return nil, fmt.Errorf("%s is larger than 1 MB, Event Grid's limit on an event", name)
	}
	return data, nil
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
		if url := dev.Running(c.Data); url != "" {
			return local(url)
		}
		return nil, fmt.Errorf("no onceward dev is using the data folder %s", c.Data)
	}
	here, err := project.Here()
	if err != nil {
		return nil, err
	}
	if url := dev.Running(here.DataDir()); url != "" && !c.Topic && !dev.IsLocal(os.Getenv(settings.TopicEndpoint)) {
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
