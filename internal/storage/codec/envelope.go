package codec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

const takeTheEnvelope = "give the handler a type for the whole envelope, then replay it"

// envelope is a format that wraps a record in members with everyday names, such as id, source or correlationId.
type envelope struct {
	format   string
	marks    []string // the members that together tell it from a record
	contents []string // the members that may hold the record, the usual one first
}

var envelopes = []envelope{
	{"CloudEvents", []string{"specversion", "id"}, []string{"data", "data_base64"}},
	{"CloudEvents", []string{"datacontenttype", "id"}, []string{"data", "data_base64"}},
	{"Event Grid", []string{"eventType", "eventTime", "subject", "id", "dataVersion"}, []string{"data"}},
	{"Event Grid", []string{"eventType", "eventTime", "subject", "id", "data"}, []string{"data"}},
	{"MassTransit", []string{"messageType", "message", "sentTime"}, []string{"message"}},
	{"Debezium", []string{"op", "source", "ts_ms"}, []string{"after", "before"}},
}

// envelopeOf returns the format that an object's members are in, if it is a known one.
func envelopeOf(members []Member) (envelope, bool) {
	lacks := func(name string) bool {
		return !slices.ContainsFunc(members, func(m Member) bool { return strings.EqualFold(m.Name, name) })
	}
	for _, e := range envelopes {
		if !slices.ContainsFunc(e.marks, lacks) {
			return e, true
		}
	}
	return envelope{}, false
}

// IsEvent reports whether a value is a whole event, in either of Event Grid's schemas, and not an event's data.
func IsEvent(value jsontext.Value) bool {
	e, known := envelopeOf(membersOf(value))
	return known && e.contents[0] == "data"
}

// checkEnvelope refuses a known envelope for a type that is meant for the record in it, even if the
// two share a name by chance. Such a type has no field for the record, and has one that the envelope does not fill.
func checkEnvelope(t reflect.Type, object jsontext.Value) error {
	if object.Kind() != '{' || !hasFields(t) {
		return nil
	}
	members := membersOf(object)
	takes := func(name string) bool { return hasField(t, name, options) }
	e, known := envelopeOf(members)
	if !known || slices.ContainsFunc(e.contents, takes) {
		return nil
	}
	filled := slices.DeleteFunc(members, func(m Member) bool { return !takes(m.Name) })
	if len(filled) >= countFields(t) {
		return nil
	}
	return fmt.Errorf("it is an envelope from %s, with its record inside %q, and %s has no field for that: %s", e.format, e.contents[0], t, takeTheEnvelope)
}
