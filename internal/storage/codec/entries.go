package codec

import "github.com/go-json-experiment/json/jsontext"

// NextEntry steps into and out of top-level arrays, and returns the next value in or beside them.
func NextEntry(dec *jsontext.Decoder) (jsontext.Value, error) {
	for {
		kind := dec.PeekKind()
		if kind != ']' && (kind != '[' || dec.StackDepth() > 0) {
			return dec.ReadValue()
		}
		_, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
	}
}
