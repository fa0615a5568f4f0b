package event

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/storage/codec"
)

// parse walks the members by hand, so that the data is scanned once and never copied.
// It reads on past a bad field, so that a quarantined event keeps its identity.
func parse(raw []byte) (e Event, err error) {
	var id, source, topic, kind, eventType, subject, when, eventTime, version, parent, state codec.Member
	for m, syntax := range codec.Members(raw) {
		if syntax != nil {
			err = syntax
			break
		}
		if m.Value.Kind() == 'n' {
			continue
		}
		var buffer [len("dataversion")]byte
		switch string(appendLower(buffer[:0], m.Name)) {
		case "data":
			e.Data = m.Value
			e.Binary = nil
		case "data_base64":
			err = cmp.Or(err, e.setBinaryData(m.Value))
		case "headers":
			_ = json.Unmarshal(m.Value, &e.Headers) // another publisher may mean something else by the name
		case "id":
			id = m
		case "source":
			source = m
		case "topic":
			topic = m
		case "type":
			kind = m
		case "eventtype":
			eventType = m
		case "subject":
			subject = m
		case "time":
			when = m
		case "eventtime":
			eventTime = m
		case "dataversion":
			version = m
		case "traceparent":
			parent = m
		case "tracestate":
			state = m
		}
	}

	// text takes the CloudEvents name first: beside it, Event Grid's is only an extension.
	text := func(names ...codec.Member) string {
		for _, m := range names {
			if m.Value != nil {
				s, bad := codec.Text(m.Value)
				if bad != nil && err == nil {
					err = fmt.Errorf("%q: %w", m.Name, bad)
				}
				return s
			}
		}
		return ""
	}
	e.ID = text(id)
	e.Source = text(source, topic)
	e.Type = text(kind, eventType)
	e.Subject = text(subject)
	e.DataVersion = extension(version.Value)
	e.Trace = Trace{extension(parent.Value), extension(state.Value)}
	stamp := text(when, eventTime)
	if stamp != "" {
		var bad error
		e.Time, bad = ParseTime(stamp)
		err = cmp.Or(err, bad)
	}
	return e, err
}

// appendLower is strings.ToLower for ASCII, without an allocation. It appends
// nothing if name does not fit.
func appendLower(buffer []byte, name string) []byte {
	if len(name) > cap(buffer) {
		return buffer
	}
	for _, c := range []byte(name) {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		buffer = append(buffer, c)
	}
	return buffer
}

// extension reads an attribute that may be any scalar, and that is never worth
// refusing an event for.
func extension(v jsontext.Value) string {
	switch v.Kind() {
	case '0', 't', 'f':
		return string(v)
	case '"':
		text, _ := codec.Text(v) // broken Unicode comes back replaced
		return text
	}
	return ""
}

// setBinaryData reads CloudEvents' data_base64. SDKs use it for JSON that they
// were given as bytes. Receipts hold a fingerprint of Data, so what goes there never changes.
func (e *Event) setBinaryData(encoded jsontext.Value) error {
	var data []byte
	err := json.Unmarshal(encoded, &data)
	if err != nil {
		return errors.New(`"data_base64": must be base64 text`)
	}
	e.Binary = data
	switch {
	case jsontext.Value(data).IsValid():
		e.Data = data
	case len(data) > 0:
		e.Data = encoded
	}
	return nil
}

// ParseTime reads a time as Azure's services and their publishers write it:
// RFC 3339 in either letter case, with a T or a space, with or without seconds,
// and in UTC if it has no zone.
func ParseTime(text string) (time.Time, error) { return codec.ParseTime(text) }
