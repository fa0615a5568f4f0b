package trigger

import (
	"encoding/base64"
	"errors"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/wire"
	"github.com/onceward/onceward/internal/storage/codec"
)

// A storage queue holds text, which some senders fill with base64 and others with the message itself.
// The host takes only one kind. So unless host.json says which, the build has the host pass the
// text on untouched, and the app tells the two apart. A JSON object or array is never valid base64.

// QueuedBinding takes the place of MessageBinding for a function that gets the queue's text untouched.
const QueuedBinding = "queued"

// SayEncoding ends a message about text that may or may not be base64.
const SayEncoding = `set extensions.queues.messageEncoding in host.json to "none" if your senders write plain text, or to "base64"`

var errEither = errors.New("its text could be base64 or the message itself, and a replay takes it as it is: " + SayEncoding)

// fromQueue returns the message in a queue's text. If there is no telling, it returns the text, and a refusal.
func fromQueue(text []byte, takes manifest.Content) (message []byte, refusal error) {
	decoded, err := base64.StdEncoding.AppendDecode(nil, text)
	if err != nil {
		return text, nil //nolint:nilerr // What is not base64 is the message itself.
	}
	isJSON := jsontext.Value(text).IsValid() // Text such as 1234 or true is JSON, and its decoding never is.
	switch {
	case isJSON && takes == manifest.JSON:
		return text, nil
	case isJSON, takes == manifest.Text && !isText(decoded):
		return text, errEither
	}
	return decoded, nil
}

func isText(message []byte) bool {
	_, err := codec.Message[string](message)
	return err == nil
}

// AssumesBase64 reports whether the request has a queue's text that is taken to be base64,
// although it would have suited the handler as it is.
func AssumesBase64(f manifest.Function, request []byte) bool {
	if f.Takes == manifest.JSON {
		return false
	}
	text, err := wire.Body(request, QueuedBinding)
	if err != nil {
		return false
	}
	message, _ := fromQueue(text, f.Takes) // A refusal says so itself.
	return len(message) != len(text) && jsontext.Value(message).Kind() != '{'
}
