// Package wire is the Functions host's custom-handler format: what is in its
// requests, and what it accepts as a reply.
package wire

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/google/uuid"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/storage/codec"
)

// InvocationHeader carries the host's id for the invocation.
const InvocationHeader = "X-Azure-Functions-Invocationid"

// Events returns the events in the request of an Event Grid trigger, undecoded.
// They may share memory with body.
func Events(body []byte, binding string) ([]jsontext.Value, error) {
	value, err := codec.Lookup(body, "Data", binding)
	if err != nil {
		return nil, err
	}
	// With cardinality many, the array comes as text in a string, and so may each event in it.
	value = inside(value)
	if value.Kind() != '[' {
		return []jsontext.Value{value}, nil
	}
	var events []jsontext.Value
	err = json.Unmarshal(value, &events, codec.Lenient)
	for i, e := range events {
		events[i] = inside(e)
	}
	return events, err
}

// inside returns the JSON that a string holds, and any other value as it is.
func inside(value jsontext.Value) jsontext.Value {
	if value.Kind() == '"' {
		text, err := jsontext.AppendUnquote(nil, value)
		if err == nil && jsontext.Value(text).IsValid(codec.Lenient) {
			return text
		}
	}
	return value
}

// Event reads the usual request, of one sound event that has data, in a single
// pass, and decodes that data. For any other, ok is false and Events will say why.
func Event(body []byte, binding string, data any) (ev event.Event, raw []byte, ok bool) {
	text, err := codec.Extract(body, "data", data, "Data", binding)
	if err != nil || text.Value[0] == 'n' {
		return ev, nil, false
	}
	ev, err = event.Parse(slices.Concat(text.Before, []byte("null"), text.After))
	if err != nil || ev.Data != nil { // The event has a second data member.
		return ev, nil, false
	}
	ev.Data = text.Value
	return ev, text.Object, true
}

// Lookup returns the text at a path in a request. It undoes the host's encoding:
// one layer of JSON string for most values, and two for text.
func Lookup(body []byte, path ...string) (string, error) {
	value, err := codec.Lookup(body, path...)
	return unwrap(value), err
}

// About returns the text at a path in a request's metadata, or "" if there is none.
func About(body []byte, path ...string) string {
	value, err := codec.Lookup(body, append([]string{"Metadata"}, path...)...)
	if err != nil || value.Kind() == 'n' {
		return ""
	}
	return unwrap(value)
}

// Body returns the message of a binding whose dataType is binary. It also takes
// text, which is what a function.json without that gets.
func Body(request []byte, binding string) ([]byte, error) {
	value, err := codec.Lookup(request, "Data", binding)
	if err != nil {
		return nil, err
	}
	var body []byte
	notBase64 := json.Unmarshal(value, &body)
	if notBase64 != nil { // Text has an inner quotation mark, so it is never base64.
		body = []byte(unwrap(value))
	}
	return body, nil
}

// Overwritten returns what the host would have made of a value of the metadata,
// had it taken the message as text: a field of the same name replaces it.
func Overwritten(value, name string, message jsontext.Value) string {
	if message.Kind() != '{' || !message.IsValid(codec.Lenient) {
		return value
	}
	for field := range codec.Members(message) {
		kind := field.Value.Kind()
		if kind != '[' && kind != 'n' && strings.EqualFold(field.Name, name) {
			value = unwrap(Encode(field.Value))
		}
	}
	return value
}

func unwrap(value jsontext.Value) string {
	for range 2 {
		text, err := jsontext.AppendUnquote(nil, value)
		if err != nil {
			break
		}
		value = text
	}
	return string(value)
}

// Metadata is what the host says about a trigger's value. Its values are already encoded.
type Metadata map[string][]byte

// Request returns the host's request for a function, whose binding has an encoded value.
func Request(function, binding string, value []byte, metadata Metadata) []byte {
	request := fmt.Appendf(nil, `{"Data":{%q:%s},"Metadata":{`, binding, value)
	for _, name := range slices.Sorted(maps.Keys(metadata)) {
		if string(metadata[name]) != `"null"` { // The host leaves nulls out.
			request = fmt.Appendf(request, "%s:%s,", Quote(name), metadata[name])
		}
	}
	now := time.Now().UTC().Format(time.RFC3339Nano)
	return fmt.Appendf(request, `"sys":{"MethodName":%q,"UtcNow":%q,"RandGuid":%q}}}`, function, now, uuid.NewString())
}

// Encode applies the host's one rule for values: an object goes as it is, and
// anything else as a string that holds its JSON.
func Encode(value jsontext.Value) []byte {
	if value.Kind() == '{' {
		return value
	}
	return Quote(string(value))
}

// Text encodes text, which the rule quotes twice.
func Text(text string) []byte { return Encode(Quote(text)) }

// Bytes encodes the value of a binding whose dataType is binary.
func Bytes(body []byte) []byte { return Quote(base64.StdEncoding.EncodeToString(body)) }

// Number encodes an integer.
func Number(n int) []byte { return Quote(strconv.Itoa(n)) }

// Time encodes a time, in whole seconds.
func Time(t time.Time) []byte { return Quote(t.UTC().Format("2006-01-02T15:04:05-07:00")) }

// Quote returns text as a JSON string. Broken Unicode is replaced, as .NET does.
func Quote(text string) []byte {
	quoted, _ := jsontext.AppendQuote(nil, text)
	return quoted
}
