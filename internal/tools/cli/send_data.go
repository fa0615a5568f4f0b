package cli

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/textfile"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/internal/tools/local/dev"
)

// maxSentFile leaves room for indentation.
const maxSentFile = 8 * event.MaxBytes

// bytesArgument returns a data argument's bytes as they are, and what to call them in a message.
func bytesArgument(argument string) (body []byte, name string, err error) {
	path, isFile := strings.CutPrefix(argument, "@")
	if !isFile {
		return []byte(argument), "the data", nil
	}
	body, name, err = readInput(path, maxSentFile)
	if len(body) > maxSentFile {
		err = fmt.Errorf("%s is larger than %d MiB, the most that this command reads", name, maxSentFile>>20)
	}
	return body, name, err
}

// jsonArgument returns a data argument as compact JSON.
func jsonArgument(argument string) (jsontext.Value, error) {
	body, name, err := bytesArgument(argument)
	if err != nil || argument == "" {
		return nil, err
	}
	text, err := io.ReadAll(textfile.NewReader(bytes.NewReader(body)))
	if err != nil {
		return nil, err
	}
	var data jsontext.Value
	err = json.Unmarshal(text, &data)
	if err != nil && !strings.HasPrefix(argument, "@") {
		return nil, usagef("the data is not JSON: %w\nIf the shell takes its quotes, put it in a file and pass @FILE", err)
	}
	bad, located := errors.AsType[*jsontext.SyntacticError](err)
	if located {
		err = fmt.Errorf("line %d: %w", 1+bytes.Count(text[:bad.ByteOffset], []byte("\n")), bad.Err)
	}
	if err != nil {
		return nil, fmt.Errorf("%s is not JSON: %w", name, err)
	}
	_ = data.Compact() // it is valid
	if len(data) > event.MaxBytes {
		return nil, fmt.Errorf("%s is larger than 1 MB, the limit on an event or a signal", name)
	}
	return data, nil
}

// events returns a new event that has the data. If the data is itself an event, or an array of
// them, it returns those, since a handler could make nothing of an event inside an event.
func (c *sendCmd) events() ([]event.Event, error) {
	data, err := jsonArgument(c.Payload)
	if err != nil {
		return nil, err
	}
	events, err := captured(data)
	if err != nil {
		return nil, err
	}
	if len(events) == 0 {
		events = []event.Event{{ID: uuid.NewString(), Type: c.Type, Time: time.Now(), Data: data}}
	}
	if len(events) > 1 && c.ID != "" {
		return nil, usagef("the data holds %d whole events, which cannot share one --id", len(events))
	}
	for i := range events {
		e := &events[i]
		if !strings.EqualFold(e.Type, c.Type) {
			return nil, fmt.Errorf("the data holds a whole event of the type %.200q, and not %q: name that type to send it as it is, or give only its data", e.Type, c.Type)
		}
		e.ID = cmp.Or(c.ID, e.ID)
		e.Source = cmp.Or(e.Source, dev.SendSource)
		e.Subject = cmp.Or(c.Subject, e.Subject)
	}
	return events, nil
}

// captured returns the events that data holds, or none if it is ordinary data.
func captured(data jsontext.Value) ([]event.Event, error) {
	items := []jsontext.Value{data}
	if data.Kind() == '[' {
		_ = json.Unmarshal(data, &items) // it is valid
	}
	if len(items) == 0 || !codec.IsEvent(items[0]) {
		return nil, nil
	}
	events := make([]event.Event, len(items))
	for i, item := range items {
		var err error
		events[i], err = event.Parse(item)
		if err != nil {
			return nil, fmt.Errorf("the data looks like whole events, but number %d is %w", i+1, err)
		}
	}
	return events, nil
}
