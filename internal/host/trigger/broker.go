package trigger

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/storage/codec"
)

// This file has what the triggers for messages share.

// MessageBinding names the message, or the batch, in the host's request.
const MessageBinding = "message"

// MessageType is the type of the event that carries a message of the trigger.
// As an event, a message can be stored and replayed like any other.
func MessageType(t manifest.Trigger) string { return "onceward." + string(t) + ".message" }

// binaryBody is the data of a message that is not plain text.
type binaryBody struct {
	Base64 []byte `json:"base64"`
}

// dataOf returns the data of the event that carries a body. That is a string, so that not
// a byte changes, or base64 if the body is not text or escaping would make it much longer.
func dataOf(body []byte) []byte {
	data := wire.Quote(string(body))
	if !utf8.Valid(body) || len(data) > len(body)+max(len(body)/3, 1<<16) {
		data, _ = json.Marshal(binaryBody{body}) // Bytes always encode.
	}
	return data
}

// carry wraps a message in an event.
func carry(f manifest.Function, m Message) (Delivery, error) {
	ev := event.Event{
		ID: m.ID, Source: "/" + string(f.Trigger) + "/" + strings.ToLower(f.Source.Path), Type: MessageType(f.Trigger),
		Subject: m.Subject, Time: m.Time, Trace: m.Trace, Headers: m.Headers, Data: dataOf(m.Body),
	}
	raw, err := ev.MarshalJSON()
	return Delivery{Event: raw, Key: m.Headers.Key, Repeated: m.Deliveries > 1, Attempt: work.Counted(m.Deliveries)}, err
}

// Body returns the body of the message that an event carries.
func Body(ev event.Event) ([]byte, error) {
	text, err := codec.Text(ev.Data)
	if err == nil {
		return []byte(text), nil
	}
	var body binaryBody
	err = json.Unmarshal(ev.Data, &body)
	if err != nil || body.Base64 == nil {
		return nil, errors.New("undecodable data: it does not hold the message")
	}
	return body.Base64, nil
}

// checkSource refuses a path that is not in the form. It also refuses one that another
// function reads as the same reader, since each would get only some of the messages.
func checkSource(pattern, form string, reader func(manifest.Function) string) func(manifest.Function, []manifest.Function) error {
	return func(f manifest.Function, others []manifest.Function) error {
		if !matches(pattern, f.Source.Path) {
			return fmt.Errorf("%q is not %s", f.Source.Path, form)
		}
		err := checkConnection(f.Source.Connection)
		if err != nil {
			return err
		}
		for _, other := range others {
			if other.Trigger == f.Trigger && strings.EqualFold(other.Source.Connection+"/"+reader(other), f.Source.Connection+"/"+reader(f)) {
				return fmt.Errorf("function %q already reads %s, and each would get only some of its messages", other.Name, f.Source.Path)
			}
		}
		return nil
	}
}

func checkConnection(name string) error {
	if !matches(`^[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*$`, name) {
		return errors.New("a connection is the name of a setting, in letters, digits and single underscores, and never the connection string itself")
	}
	return nil
}

func sourcePath(f manifest.Function) string { return f.Source.Path }

// split cuts a path such as "orders/subscriptions/billing" at a keyword, in any letter case.
func split(f manifest.Function, keyword string) (entity, group string) {
	parts := strings.Split(f.Source.Path, "/")
	last := len(parts) - 1
	if last >= 2 && strings.EqualFold(parts[last-1], keyword) {
		return strings.Join(parts[:last-1], "/"), parts[last]
	}
	return f.Source.Path, ""
}

// retryContext is the metadata of a function that has a retry policy.
func retryContext(m Message) []byte {
	return fmt.Appendf(nil, `{"RetryCount":%d}`, max(m.Deliveries-1, 0))
}

func deliveries(request []byte) int { return numberIn(request, "RetryContext", "RetryCount") + 1 }

// numberIn returns a number of the request's metadata, or zero if it has none.
func numberIn(request []byte, path ...string) int {
	n, _ := strconv.Atoi(wire.About(request, path...))
	return n
}

// traceIn reads the trace context among a message's properties, by W3C's names or the Azure SDKs'.
func traceIn(properties map[string]string) event.Trace {
	var trace event.Trace
	for name, value := range properties {
		switch strings.ToLower(name) {
		case "traceparent":
			trace.Parent = cmp.Or(value, trace.Parent)
		case "diagnostic-id":
			trace.Parent = cmp.Or(trace.Parent, value)
		case "tracestate":
			trace.State = value
		}
	}
	return trace
}

// cardinality says to the host whether a function takes its messages in batches.
func cardinality(batches bool) string {
	if batches {
		return "many"
	}
	return "one"
}

// checkBatch adds to a check that the function sets no size for its batches. The host has one setting for a whole app.
func checkBatch(setting string, check func(manifest.Function, []manifest.Function) error) func(manifest.Function, []manifest.Function) error {
	return func(f manifest.Function, others []manifest.Function) error {
		if f.BatchSize != 0 && f.BatchSize != 1 {
			return fmt.Errorf("its batch can only be set to 1: for another size, set %s in host.json", setting)
		}
		return check(f, others)
	}
}

// metadata is what the host says about one message.
type metadata = map[string]jsontext.Value

// writeMessages returns the host's request for messages from Service Bus or Event Hubs.
func writeMessages(f manifest.Function, batches bool, messages []Message, about func(Message) metadata, whole wire.Metadata) []byte {
	outgoing := make([]wire.Outgoing, len(messages))
	for i, m := range messages {
		outgoing[i] = wire.Outgoing{Body: m.Body, Metadata: about(m)}
	}
	if batches {
		return wire.BatchRequest(f.Name, MessageBinding, outgoing, whole)
	}
	return wire.MessageRequest(f.Name, MessageBinding, outgoing[0], whole)
}

// readMessages returns what read makes of each message in a request from Service Bus or Event Hubs.
func readMessages(request []byte, read func(wire.Message) (Delivery, error)) ([]Delivery, error) {
	messages, err := wire.Messages(request, MessageBinding)
	if err != nil {
		return nil, err
	}
	all := make([]Delivery, len(messages))
	for i, m := range messages {
		all[i], err = read(m)
		if err != nil {
			return nil, err
		}
	}
	return all, nil
}

// sequenceOf turns an id into a sequence number, for a stand-in whose service gives messages no ids.
func sequenceOf(id string) jsontext.Value {
	hash := fnv.New64a()
	hash.Write([]byte(id))
	return strconv.AppendUint(nil, hash.Sum64()>>1, 10)
}

func enqueuedAt(t time.Time) jsontext.Value { return wire.Quote(t.UTC().Format("2006-01-02T15:04:05")) }

func objectOf(properties map[string]string) jsontext.Value {
	object, _ := json.Marshal(properties, json.Deterministic(true), codec.Lenient) // Text always encodes.
	return object
}

// symbol makes a name for a resource in Bicep.
func symbol(parts ...string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsLetter(r) || unicode.IsDigit(r) {
			return r
		}
		return '_'
	}, strings.Join(parts, "_"))
}

const namespaceSuffix = "__fullyQualifiedNamespace"

func namespaceSettings(f manifest.Function) [][]string {
	return [][]string{{f.Source.Connection, f.Source.Connection + namespaceSuffix}}
}

// namespace returns the needs of a Service Bus or an Event Hubs namespace, its symbol, and
// whether the app makes it. One that the app makes takes no keys.
func namespace(f manifest.Function, have Existing, provider, prefix string) (needs Needs, name string, own bool) {
	name = symbol(string(f.Trigger), f.Source.Connection)
	body := fmt.Sprintf(`= {
  name: '%s-${suffix}-${uniqueString('%s')}'
  location: location
  sku: { name: 'Standard' }
  properties: { disableLocalAuth: true }
}`, prefix, f.Source.Connection)
	theirs, exists := have.Namespaces[f.Source.Connection]
	if exists {
		body = fmt.Sprintf("existing = {\n  name: '%s'\n}", theirs)
	}
	return Needs{
		Resources: []string{fmt.Sprintf("resource %s 'Microsoft.%s/namespaces@2021-11-01' %s", name, provider, body)},
		Settings:  signIn(f, namespaceSuffix, fmt.Sprintf("split(split(%s.properties.serviceBusEndpoint, '/')[2], ':')[0]", name)),
	}, name, !exists
}

// childIf is child for a resource that is the app's own. Otherwise it refers to one that exists.
func childIf(own bool, symbol, resourceType, parent, name, properties string) string {
	if own {
		return child(symbol, resourceType, parent, name, properties)
	}
	return fmt.Sprintf("resource %s '%s' existing = {\n  parent: %s\n  name: '%s'\n}", symbol, resourceType, parent, name)
}

// child declares a resource inside another.
func child(symbol, resourceType, parent, name, properties string) string {
	return fmt.Sprintf("resource %s '%s' = {\n  parent: %s\n  name: '%s'\n  properties: %s\n}", symbol, resourceType, parent, name, properties)
}

// signIn returns the settings with which the host connects as the app's identity.
func signIn(f manifest.Function, suffix, address string) map[string]string {
	return map[string]string{
		f.Source.Connection + suffix:         address,
		f.Source.Connection + "__credential": "'managedidentity'",
		f.Source.Connection + "__clientId":   "identity.properties.clientId",
	}
}
