package trigger

import (
	"errors"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/host/wire"
)

// dataOf returns the data of the event that carries a body. That is a string, so that not
// a byte changes, or base64 if the body is not text or escaping would make it much longer.
func dataOf(body []byte) []byte {
	data := wire.Quote(string(body))
	if !utf8.Valid(body) || len(data) > len(body)+max(len(body)/3, 1<<16) {
		data, _ = json.Marshal(binaryBody{body}) // bytes always encode
	}
	return data
}

func checkConnection(name string) error {
	if !matches(`^[A-Za-z][A-Za-z0-9]*(_[A-Za-z0-9]+)*$`, name) {
		return errors.New("a connection is the name of a setting, in letters, digits and single underscores, and never the connection string itself")
	}
	return nil
}
