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

	NamedBy     string `json:"namedBy,omitempty"`     // who vouched for the caller, if anyone did
	Credentials string `json:"credentials,omitempty"` // a hash, salted with the key
	Headers     string `json:"headers,omitempty"`     // the same of the host and the other headers; if empty, any match
	Apart       bool   `json:"apart,omitempty"`       // another caller had the key first

	Content     string `json:"content,omitempty"`     // a hash of what the request means
	Fingerprint string `json:"fingerprint,omitempty"` // the one in its receipts

	Run    string    `json:"run,omitempty"`   // the token of the last try
	Until  time.Time `json:"until,omitzero"`  // when that try's claim lapses
	Parts  int       `json:"parts,omitzero"`  // of the answer
	Sealed bool      `json:"sealed,omitzero"` // the answer is encrypted

	Function string `json:"function,omitempty"`
	Key      string `json:"key,omitempty"`  // see KeyDigest
	Tries    int    `json:"tries,omitzero"` // that have claimed it
}

// outlasts returns the time from which the row's retention counts. A receipt may be
// written a little after the row, and it must not be found by a new owner of the key.
func (r Request) outlasts() time.Time { return r.At.Add(time.Hour) }
