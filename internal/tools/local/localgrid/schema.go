package localgrid

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/storage/codec"
)

type schema byte

const (
	eventGrid schema = iota
	cloudEvents
)

// message is an accepted event, with what filters look at.
type message struct {
	schema             schema
	eventType, subject string
	raw                []byte
}

// readEvent checks one JSON value against a schema, as Azure does.
func readEvent(raw []byte, s schema) (message, error) {
	if len(raw) > event.MaxBytes {
		return message{}, fmt.Errorf("it is %w: it has %d bytes, and the limit is %d", errTooLarge, len(raw), event.MaxBytes)
	}
	if s == cloudEvents {
		return readCloudEvent(raw)
	}
	return readEventGridEvent(raw)
}

// attributes holds an event's members. Only text is kept; other values are "".
type attributes map[string]string

func (a attributes) require(names ...string) error {
	for _, name := range names {
		if strings.TrimSpace(a[name]) == "" {
			return fmt.Errorf("%q is required", name)
		}
	}
	return nil
}

func readCloudEvent(raw []byte) (message, error) {
	a := attributes{}
	for m, err := range codec.Members(raw) {
		if err != nil {
			return message{}, err
		}
		switch m.Name {
		case "id", "source", "type", "specversion", "subject", "time", "datacontenttype", "dataschema":
			a[m.Name], err = codec.Text(m.Value)
		case "data", "data_base64":
			if m.Value.Kind() != 'n' {
				a[m.Name] = "present"
			}
		default:
			err = checkExtension(m)
		}
		if err != nil {
			return message{}, fmt.Errorf("%q %w", m.Name, err)
		}
	}
	err := a.require("specversion", "id", "source", "type")
	switch {
	case err != nil:
	case a["specversion"] != "1.0":
		err = errors.New(`"specversion" must be "1.0"`)
	case a["data"] != "" && a["data_base64"] != "":
		err = errors.New(`it has both "data" and "data_base64"`)
	case a["time"] != "":
		_, err = event.ParseTime(a["time"])
	}
	return message{cloudEvents, a["type"], a["subject"], raw}, err
}

func checkExtension(m codec.Member) error {
	switch {
	case m.Name == "" || strings.Trim(m.Name, "abcdefghijklmnopqrstuvwxyz0123456789") != "":
		return errors.New("is not a CloudEvents attribute, and an extension's name has only lower-case letters and digits")
	case m.Value.Kind() == '{' || m.Value.Kind() == '[':
		return errors.New("is an extension, so it must be a string, a number or a boolean")
	}
	return nil
}

var eventGridFields = []string{"id", "topic", "subject", "eventType", "eventTime", "data", "dataVersion", "metadataVersion"}

// readEventGridEvent also stamps the fields that the service fills in.
func readEventGridEvent(raw []byte) (message, error) {
	a := attributes{}
	stamped := append(make([]byte, 0, len(raw)+len(Topic)+64), '{')
	for m, err := range codec.Members(raw) {
		if err != nil {
			return message{}, err
		}
		i := slices.IndexFunc(eventGridFields, func(f string) bool { return strings.EqualFold(f, m.Name) })
		if i < 0 {
			return message{}, fmt.Errorf("%q is not a field of the Event Grid schema: put it in \"data\"", m.Name)
		}
		name := eventGridFields[i]
		if name != "data" {
			a[name], err = codec.Text(m.Value)
			if err != nil {
				return message{}, fmt.Errorf("%q %w", m.Name, err)
			}
		}
		if name == "data" || a[name] != "" && name != "topic" && name != "metadataVersion" {
			stamped = fmt.Appendf(stamped, "%q:%s,", name, []byte(m.Value))
		}
	}
	if a["dataVersion"] == "" {
		stamped = append(stamped, `"dataVersion":"",`...)
	}
	stamped = append(stamped, `"metadataVersion":"1","topic":"`+Topic+`"}`...)

	err := a.require("id", "subject", "eventType", "eventTime")
	switch {
	case err != nil:
	case a["topic"] != "" && !strings.EqualFold(a["topic"], Topic):
		err = errors.New(`"topic" must be left out, or be ` + Topic)
	case a["metadataVersion"] != "" && a["metadataVersion"] != "1":
		err = errors.New(`"metadataVersion" must be left out, or be "1"`)
	default:
		_, err = event.ParseTime(a["eventTime"])
	}
	return message{eventGrid, a["eventType"], a["subject"], stamped}, err
}
