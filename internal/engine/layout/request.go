package layout

import (
	"time"
)

// RequestPrefix starts the keys of a request's rows, in the framework's own table.
// It is followed by the request's id. A named caller's row adds ":" and the caller,
// and a further part of a large answer adds ":", the run, ":" and a number.
const RequestPrefix = ReservedPrefix + "q:"

// Requests is where the rows of requests are kept. It is sharded like a lane, but holds no wake-ups.
var Requests = Lane{"request", 16}

// Request says whose an idempotency key is, and which try at its request is running.
// Once there is an answer, the row's body is the first part of it.
type Request struct {
	At time.Time `json:"at"`

	// NamedBy says who vouched for the caller, if anyone did.
	NamedBy string `json:"namedBy,omitempty"`
	// Credentials is a hash of the caller's credentials, salted with the key.
	Credentials string `json:"credentials,omitempty"`
	// Headers is such a hash of the host and the other headers. If it is empty, any will match.
	Headers string `json:"headers,omitempty"`
	// Apart means that another caller had the key first.
	Apart bool `json:"apart,omitempty"`

	// Content is a hash of what the request means.
	Content string `json:"content,omitempty"`
	// Fingerprint is the fingerprint that the request's receipts hold.
	Fingerprint string `json:"fingerprint,omitempty"`

	// Run is the token of the last try.
	Run string `json:"run,omitempty"`
	// Until is when that try's claim lapses.
	Until time.Time `json:"until,omitzero"`
	// Parts counts the parts of the answer.
	Parts int `json:"parts,omitzero"`
	// Sealed means that the answer is encrypted.
	Sealed bool `json:"sealed,omitzero"`

	Function string `json:"function,omitempty"`
	// Key is the KeyDigest of the idempotency key.
	Key string `json:"key,omitempty"`
	// Tries counts the tries that have claimed the key.
	Tries int `json:"tries,omitzero"`
}

// outlasts returns the time from which the row's retention counts. A receipt may be
// written a little after the row, and it must not be found by a new owner of the key.
func (r Request) outlasts() time.Time { return r.At.Add(time.Hour) }
