package event

// Headers are what a queue or a stream says about a message, beside its body. An event
// that carries a message keeps them, so that a replay has them too.
type Headers struct {
	// MessageID is the id that the service knows the message by, if that is not the event's id.
	MessageID string `json:"messageId,omitempty"`
	// Key names the messages among which this one has its place. It is empty if the source promises no order.
	Key           string            `json:"key,omitempty"`
	Session       string            `json:"session,omitempty"`
	CorrelationID string            `json:"correlationId,omitempty"`
	ContentType   string            `json:"contentType,omitempty"`
	Properties    map[string]string `json:"properties,omitempty"`
}
