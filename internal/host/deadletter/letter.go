package deadletter

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/codec"
)

// maxEventBytes is twice Event Grid's limit, which leaves room for what it adds and escapes.
const maxEventBytes = 2 << 20

// Letter is one event that Event Grid gave up on.
type Letter struct {
	// Event is the event as it was published. Only its spacing may differ.
	Event []byte
	// Diagnostics is Event Grid's account, under the names of its own schema.
	Diagnostics map[string]string
}

const (
	// ReasonField is the diagnostic that says why Event Grid gave up.
	ReasonField    = "deadLetterReason"
	publishedField = "publishTime"
)

// inlineFields are what Event Grid adds to an event, by their lower-case names.
var inlineFields = map[string]string{
	"deadletterreason":        ReasonField,
	"publishtime":             publishedField,
	"deliveryattempts":        layout.DeliveriesField,
	"lastdeliveryoutcome":     "lastDeliveryOutcome",
	"lasthttpstatuscode":      "lastHttpStatusCode",
	"lastdeliveryattempttime": "lastDeliveryAttemptTime",
}

// namespaceFields are a namespace topic's names for the same things.
var namespaceFields = map[string]string{
	"publishutc":         "publishtime",
	"deliveryresult":     "lastdeliveryoutcome",
	"deliveryattemptutc": "lastdeliveryattempttime",
}

// Reason is why Event Grid gave up.
func (l Letter) Reason() string { return l.Diagnostics[ReasonField] }

// Published is when Event Grid accepted the event, or the zero time if it does not say.
func (l Letter) Published() time.Time {
	at, _ := event.ParseTime(l.Diagnostics[publishedField])
	return at
}

// split parts an entry into the event and Event Grid's account of it. Values are
// copied as text, so no number is rounded and the event keeps its fingerprint.
func split(entry jsontext.Value) (Letter, error) {
	if entry.Kind() != '{' {
		return Letter{}, errors.New("not a dead letter: it is not a JSON object")
	}
	var (
		l       = Letter{Diagnostics: map[string]string{}}
		inline  = jsontext.Value{'{'}
		wrapped jsontext.Value
		hasID   bool
	)
	for m, err := range codec.Members(entry) {
		if err != nil {
			return Letter{}, err
		}
		name := strings.ToLower(m.Name)
		switch {
		case inlineFields[name] != "":
			l.note(m)
			continue
		case (name == "deadletterproperties" || name == "brokerproperties") && m.Value.Kind() == '{':
			for property, err := range codec.Members(m.Value) {
				if err != nil {
					return Letter{}, err
				}
				l.note(property)
			}
			continue
		case name == "customdeliveryproperties": // These are a subscription's headers, which may hold its secrets.
			continue
		case name == "event" && m.Value.Kind() == '{':
			wrapped = m.Value
		case name == "id":
			hasID = true
		}
		if len(inline) > 1 {
			inline = append(inline, ',')
		}
		inline, _ = jsontext.AppendQuote(inline, m.Name) // Broken Unicode is replaced.
		inline = append(append(inline, ':'), m.Value...)
	}
	inline = append(inline, '}')
	ev := inline
	if wrapped != nil && !hasID {
		ev = wrapped
	}
	_, gaveUp := l.Diagnostics[ReasonField]
	if !gaveUp && len(l.Diagnostics) < 2 { // An event may have one such name of its own.
		return Letter{}, fmt.Errorf("not a dead letter: it has no %s", ReasonField)
	}
	err := ev.Compact()
	if err != nil {
		return Letter{}, err
	}
	if len(ev) > maxEventBytes {
		return Letter{}, fmt.Errorf("its event is over the limit of %d MiB", maxEventBytes>>20)
	}
	l.Event = ev
	return l, nil
}

func (l Letter) note(m codec.Member) {
	name := strings.ToLower(m.Name)
	usual, ok := namespaceFields[name]
	if ok {
		name = usual
	}
	name = inlineFields[name]
	if name == "" {
		name = m.Name
	}
	text, err := codec.Text(m.Value)
	if err != nil {
		text = string(m.Value)
	}
	l.Diagnostics[name] = text
}
