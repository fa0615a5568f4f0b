package codec

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"reflect"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Message decodes and checks the bytes that a sender gave. A handler of bytes gets them as they
// are, and a handler of a string gets their text. For any other type the text is JSON.
func Message[T any](body []byte) (T, error) {
	var payload T
	t := reflect.TypeFor[T]()
	if isBytes(t) && !decodesItself(t) {
		reflect.ValueOf(&payload).Elem().SetBytes(body)
		err := Validate(&payload)
		return payload, err
	}
	data, err := messageJSON(t, body)
	if err != nil {
		return payload, undecodable(err)
	}
	payload, err = Payload[T](data)
	if err != nil && countRecords(data) > 1 {
		err = undecodable(fmt.Errorf("it holds several records, one after another, so the handler must take []%s", t))
	}
	return payload, err
}

// Binary is Message for the bytes in an event's data_base64. A type that takes any JSON
// has no better use for them than data, which is that member as JSON. Nor has a string, if they are a JSON string.
func Binary[T any](body, data []byte) (T, error) {
	t := reflect.TypeFor[T]()
	takesAny := t.Kind() == reflect.Interface || t.Kind() == reflect.Slice && decodesItself(t)
	quoted := jsontext.Value(body).Kind() == '"' && jsontext.Value(body).IsValid()
	if takesAny || quoted && t.Kind() == reflect.String {
		return Payload[T](data)
	}
	return Message[T](body)
}

// messageJSON returns a message as the JSON that the type decodes.
func messageJSON(t reflect.Type, body []byte) (jsontext.Value, error) {
	text, err := UTF8(withoutDataContract(body))
	if err != nil {
		return nil, err
	}
	if t.Kind() == reflect.String {
		return jsontext.AppendQuote(nil, text)
	}
	t = pointee(t)
	isList := t.Kind() == reflect.Slice && !decodesItself(t)
	data := bytes.TrimSpace(text)
	if isList || hasFields(t) {
		data = unwrap(data)
	}
	err = CheckDepth(data)
	if err != nil {
		return nil, err
	}
	if !isList {
		return data, checkEnvelope(t, data)
	}
	data, err = asList(data)
	if err != nil {
		return nil, err
	}
	return data, checkEnvelope(pointee(t.Elem()), firstItem(data)) // a sender wraps every item or none
}

// UTF8 returns a message's text, without a byte order mark. It converts UTF-16 that has a mark, and guesses at nothing else.
func UTF8(body []byte) ([]byte, error) {
	if utf8.Valid(body) {
		return bytes.TrimPrefix(body, byteOrderMark), nil
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), body)
	if err != nil || bytes.ContainsRune(text, utf8.RuneError) { // which matches a bad byte too
		return nil, errors.New("it is not UTF-8 text, so the handler must take []byte")
	}
	return text, nil
}

// asList returns one array, from an array or from records that follow one another, as lines of JSON do.
func asList(text jsontext.Value) ([]byte, error) {
	records, err := splitRecords(text)
	if err != nil || len(records) == 0 {
		return nil, err
	}
	if len(records) == 1 && (text.Kind() == '[' || text.Kind() == 'n') {
		return text, nil
	}
	return fmt.Appendf(nil, "[%s]", bytes.Join(records, []byte(","))), nil
}

func firstItem(list []byte) jsontext.Value {
	items := bytes.TrimPrefix(list, []byte("["))
	first, _ := jsontext.NewDecoder(bytes.NewBuffer(items)).ReadValue() // an empty list has none
	return first
}

func splitRecords(text []byte) ([][]byte, error) {
	s := newScanner(text)
	defer s.close()
	var records [][]byte
	for {
		record, err := s.value()
		if errors.Is(err, io.EOF) {
			return records, nil
		}
		if err != nil {
			return nil, fmt.Errorf("record %d: %w", len(records)+1, err)
		}
		records = append(records, record)
	}
}

func countRecords(text []byte) int {
	records, _ := splitRecords(text) // text that is not JSON has none
	return len(records)
}
