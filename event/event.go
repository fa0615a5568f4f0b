// Package event defines the event that travels between Onceward and a backbone,
// reads it from either of Event Grid's schemas, and holds the contracts for
// publishing and broadcasting. Backends live in sub-packages.
package event

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Event is an event with its data still encoded. Source and ID together identify it.
type Event struct {
	ID          string
	Source      string // "topic" in the Event Grid schema
	Type        string
	Subject     string
	Time        time.Time // the publisher's claim; zero if it made none
	DataVersion string
	Trace       Trace
	Data        []byte  // JSON; empty if the event has none
	Binary      []byte  // the bytes, if they came as data_base64; Data is then those bytes if they are JSON, and else their base64
	Headers     Headers // of the message that the event carries, if it carries one
}

// Trace is a W3C trace context.
type Trace struct {
	Parent string `json:"traceparent,omitempty"`
	State  string `json:"tracestate,omitempty"`
}

// cloudEvent is the CloudEvents 1.0 JSON format.
type cloudEvent struct {
	SpecVersion string         `json:"specversion"`
	ID          string         `json:"id"`
	Source      string         `json:"source"`
	Type        string         `json:"type"`
	Subject     string         `json:"subject,omitempty"`
	Time        string         `json:"time,omitempty"`
	ContentType string         `json:"datacontenttype,omitempty"`
	DataVersion string         `json:"dataversion,omitempty"`
	TraceParent string         `json:"traceparent,omitempty"`
	TraceState  string         `json:"tracestate,omitempty"`
	Headers     Headers        `json:"headers,omitzero"`
	Data        jsontext.Value `json:"data,omitzero"`
	Binary      []byte         `json:"data_base64,omitempty"`
}

var verbatim = json.JoinOptions(
	jsontext.PreserveRawStrings(true), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// MarshalJSON writes the event as a CloudEvent. Data passes through with its
// numbers and strings as they were written, even those a handler could not decode.
func (e Event) MarshalJSON() ([]byte, error) {
	c := cloudEvent{
		SpecVersion: "1.0", ID: e.ID, Source: e.Source, Type: e.Type, Subject: e.Subject,
		DataVersion: e.DataVersion, TraceParent: e.Trace.Parent, TraceState: e.Trace.State, Headers: e.Headers,
	}
	if !e.Time.IsZero() {
		c.Time = e.Time.UTC().Format(time.RFC3339Nano)
	}
	if len(e.Binary) > 0 {
		c.Binary = e.Binary
	} else if len(e.Data) > 0 {
		c.ContentType = "application/json"
		c.Data = e.Data
	}
	return json.Marshal(&c, verbatim)
}

// UnmarshalJSON reads an event in either schema, as Parse does.
func (e *Event) UnmarshalJSON(raw []byte) (err error) {
	*e, err = Parse(append([]byte(nil), raw...))
	return err
}

// Parse reads one event in the Event Grid or the CloudEvents schema. Unknown
// fields are ignored. The event's Data may share memory with raw. With an
// error it still returns the fields it could read.
func Parse(raw []byte) (Event, error) {
	e, err := parse(raw)
	switch {
	case err != nil:
		return e, fmt.Errorf("not an event: %w", err)
	case e.ID == "":
		return e, errors.New(`not an event: it has no "id"`)
	case e.Type == "":
		return e, errors.New(`not an event: it has no "type" or "eventType"`)
	}
	return e, nil
}
