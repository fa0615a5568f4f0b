package codec

import (
	"encoding"
	"errors"
	"reflect"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// anyBytes keeps the bytes of a string that is not UTF-8 as they are, where JSON has no place for them.
var anyBytes = json.JoinOptions(options, Lenient,
	json.Deterministic(false), // sorting a map's names would replace the bytes
	jsontext.PreserveRawStrings(true),
	json.WithMarshalers(json.MarshalToFunc(writeAnyBytes)),
	json.WithUnmarshalers(json.JoinUnmarshalers(exactIntegers, json.UnmarshalFromFunc(readAnyBytes))))

// MarshalResult is Marshal for the result of something that has already happened,
// so text that is not UTF-8 is no error. UnmarshalResult gives back the same bytes.
func MarshalResult(v any) ([]byte, error) {
	data, err := Marshal(v)
	if err == nil {
		return data, nil
	}
	return json.Marshal(v, anyBytes)
}

// UnmarshalResult decodes what MarshalResult wrote.
func UnmarshalResult(data []byte, v any) error {
	return json.Unmarshal(data, v, resultOptions(data, v))
}

func resultOptions(data []byte, v any) json.Options {
	if utf8.Valid(data) {
		return optionsFor(v)
	}
	return anyBytes
}

func writeAnyBytes(enc *jsontext.Encoder, from any) error {
	v := reflect.ValueOf(from).Elem()
	if v.Kind() != reflect.String || utf8.ValidString(v.String()) || encodesItself(v.Type()) || implements[encoding.TextMarshaler](v.Type()) {
		return errors.ErrUnsupported
	}
	content, err := mapValid([]byte(v.String()), func(text []byte) ([]byte, error) {
		quoted, err := jsontext.AppendQuote(nil, text)
		return quoted[1 : len(quoted)-1], err
	})
	if err != nil {
		return err
	}
	return enc.WriteValue(inQuotes(content))
}

func readAnyBytes(dec *jsontext.Decoder, into any) error {
	v := reflect.ValueOf(into).Elem()
	if dec.PeekKind() != '"' || v.Kind() != reflect.String && v.Type() != reflect.TypeFor[any]() || decodesItself(v.Type()) {
		return errors.ErrUnsupported
	}
	quoted, err := dec.ReadValue()
	if err != nil {
		return err
	}
	content, err := mapValid(quoted[1:len(quoted)-1], func(text []byte) ([]byte, error) { return jsontext.AppendUnquote(nil, inQuotes(text)) })
	v.Set(reflect.ValueOf(string(content)).Convert(v.Type()))
	return err
}

// mapValid changes each stretch of UTF-8 in text, and copies the bytes between them.
func mapValid(text []byte, change func([]byte) ([]byte, error)) (out []byte, err error) {
	for start, i := 0, 0; i <= len(text); {
		r, size := utf8.DecodeRune(text[i:])
		if r == utf8.RuneError && size <= 1 { // a stray byte, or the end
			changed, err := change(text[start:i])
			if err != nil {
				return nil, err
			}
			out = append(append(out, changed...), text[i:i+size]...)
			start = i + 1
		}
		i += max(size, 1)
	}
	return out, nil
}

func inQuotes(content []byte) []byte { return append(append([]byte{'"'}, content...), '"') }
