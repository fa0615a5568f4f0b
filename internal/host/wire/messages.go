package wire

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/storage/codec"
)

// In the request for a batch, each name of a message's metadata ends in arraySuffix, and its
// value is a string that holds an array. The bodies are one string too, of an array of base64.
const (
	arraySuffix = "Array"
	// batchMark is in the metadata of every batch from Service Bus or Event Hubs.
	batchMark = "SequenceNumber" + arraySuffix
)

// Message is one of the messages in a request from Service Bus or Event Hubs.
type Message struct {
	Body []byte

	metadata *columns
	index    int
}

// columns is a request's metadata. A batch's arrays are split when they are first asked for.
type columns struct {
	batch bool
	// values holds the values by name, in lower case.
	values map[string]jsontext.Value
	split  map[string][]jsontext.Value
}

// Messages returns the messages of a binding whose dataType is binary, whether its cardinality is one or many.
func Messages(request []byte, binding string) ([]Message, error) {
	object, _ := codec.Lookup(request, "Metadata") // A trigger reports what it misses there.
	metadata := &columns{values: map[string]jsontext.Value{}, split: map[string][]jsontext.Value{}}
	for member := range codec.Members(object) {
		metadata.values[strings.ToLower(member.Name)] = member.Value
	}
	_, metadata.batch = metadata.values[strings.ToLower(batchMark)]
	if !metadata.batch {
		body, err := Body(request, binding)
		return []Message{{Body: body, metadata: metadata}}, err
	}

	value, err := codec.Lookup(request, "Data", binding)
	if err != nil {
		return nil, err
	}
	var bodies [][]byte
	err = json.Unmarshal(inside(value), &bodies)
	if err != nil {
		return nil, fmt.Errorf("a batch must be an array of base64: %w", err)
	}
	messages := make([]Message, len(bodies))
	for i, body := range bodies {
		messages[i] = Message{Body: body, metadata: metadata, index: i}
	}
	return messages, nil
}

// value returns the message's own value of a name, or nil if it has none.
func (m Message) value(name string) jsontext.Value {
	c := m.metadata
	if !c.batch {
		return c.values[strings.ToLower(name)]
	}
	values, known := c.split[name]
	if !known {
		// What is not an array counts as absent.
		_ = json.Unmarshal(inside(c.values[strings.ToLower(name+arraySuffix)]), &values, codec.Lenient)
		c.split[name] = values
	}
	if m.index >= len(values) {
		return nil
	}
	return values[m.index]
}

// About returns the text of one of the message's metadata, or "" if there is none.
func (m Message) About(name string) string {
	value := m.value(name)
	if m.metadata.batch || value.Kind() != '"' {
		return textOf(value)
	}
	return unwrap(value)
}

// Properties returns the members of an object in the message's metadata, each as text. It returns nil for none.
func (m Message) Properties(name string) map[string]string {
	var properties map[string]string
	for member, err := range codec.Members(inside(m.value(name))) {
		if err != nil {
			break
		}
		if properties == nil {
			properties = map[string]string{}
		}
		properties[member.Name] = textOf(member.Value)
	}
	return properties
}

// textOf returns the content of a string, "" for null, and any other value as JSON.
func textOf(value jsontext.Value) string {
	switch value.Kind() {
	case 'n':
		return ""
	case '"':
		text, _ := codec.Text(value) // Broken Unicode comes back replaced.
		return text
	}
	return string(value)
}

// Outgoing is a message that a stand-in for the host is about to send. Its metadata is plain JSON.
type Outgoing struct {
	Body     []byte
	Metadata map[string]jsontext.Value
}

// MessageRequest returns the host's request for one message, with the metadata of the request as a whole.
func MessageRequest(function, binding string, m Outgoing, whole Metadata) []byte {
	for name, value := range m.Metadata {
		whole[name] = Encode(value)
	}
	return Request(function, binding, Bytes(m.Body), whole)
}

// BatchRequest is MessageRequest for a binding whose cardinality is many. Each message must have the same names in its metadata.
func BatchRequest(function, binding string, messages []Outgoing, whole Metadata) []byte {
	bodies := make([][]byte, len(messages))
	arrays := map[string][][]byte{}
	for i, m := range messages {
		bodies[i] = Quote(base64.StdEncoding.EncodeToString(m.Body))
		for name, value := range m.Metadata {
			arrays[name] = append(arrays[name], value)
		}
	}
	for name, values := range arrays {
		whole[name+arraySuffix] = encodeArray(values)
	}
	return Request(function, binding, encodeArray(bodies), whole)
}

func encodeArray(values [][]byte) []byte {
	return Encode(fmt.Appendf(nil, "[%s]", bytes.Join(values, []byte(","))))
}
