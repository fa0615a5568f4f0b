package codec

import (
	"bytes"
	"encoding"
	"errors"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var (
	// numbers reads the JSON that stood between a number's quotes.
	numbers = json.WithUnmarshalers(json.UnmarshalFromFunc(wholeFraction))

	spellings = json.JoinUnmarshalers(exactIntegers,
		json.UnmarshalFromFunc(anyTimeSpelling), json.UnmarshalFromFunc(wholeFraction), json.UnmarshalFromFunc(quotedNumber))
	forgiving = json.JoinOptions(options, json.WithUnmarshalers(json.JoinUnmarshalers(spellings, json.UnmarshalFromFunc(twinNames))))
)

// unmarshalForgiving also takes the forms that ordinary publishers send in place
// of clean JSON. Each has only one meaning.
func unmarshalForgiving(data []byte, v any) error {
	data = unwrap(data)
	err := CheckDepth(data)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, v, forgiving)
}

// byteOrderMark is that of UTF-8.
var byteOrderMark = []byte("\ufeff")

// unwrap returns the JSON that stands behind a byte order mark, or that is an
// object or an array inside a string.
func unwrap(data []byte) []byte {
	text, err := jsontext.AppendUnquote(nil, bytes.TrimSpace(data))
	if err != nil {
		return bytes.TrimPrefix(data, byteOrderMark)
	}
	inner := jsontext.Value(bytes.TrimPrefix(text, byteOrderMark))
	if inner.Kind() == '{' || inner.Kind() == '[' {
		return inner
	}
	return data
}

// anyTimeSpelling reads what ParseTime does, and a date alone as its midnight in UTC.
func anyTimeSpelling(dec *jsontext.Decoder, at *time.Time) error {
	if dec.PeekKind() != '"' {
		return errors.ErrUnsupported
	}
	text, err := Text(peek(dec))
	if err == nil {
		*at, err = ParseTime(text)
		if err != nil {
			*at, err = time.Parse(time.DateOnly, text)
		}
	}
	if err != nil {
		return errors.ErrUnsupported // the field's tag may name another format
	}
	return dec.SkipValue()
}

// wholeFraction reads 5.0 or 5e3 into an integer.
func wholeFraction(dec *jsontext.Decoder, into any) error {
	v := reflect.ValueOf(into).Elem()
	if !v.CanInt() && !v.CanUint() || dec.PeekKind() != '0' || decodesItself(v.Type()) {
		return errors.ErrUnsupported
	}
	text := peek(dec)
	f, exact := asDouble(text)
	switch {
	case !isFraction(text) || f != math.Trunc(f):
		return errors.ErrUnsupported
	case !exact || math.Abs(f) >= 1<<53: // the host may have rounded it on the way
		return fmt.Errorf("%.40s has more digits than a number with a point or an exponent keeps: send a plain integer", text)
	case v.CanInt() && !v.OverflowInt(int64(f)):
		v.SetInt(int64(f))
	case v.CanUint() && f >= 0 && !v.OverflowUint(uint64(f)):
		v.SetUint(uint64(f))
	default:
		return strconv.ErrRange
	}
	return dec.SkipValue()
}

// quotedNumber reads "12.50" into a number. Between the quotes there must be a number
// as JSON writes it, so "1,250" and "007" are refused.
func quotedNumber(dec *jsontext.Decoder, into any) error {
	v := reflect.ValueOf(into).Elem()
	if !v.CanInt() && !v.CanUint() && !v.CanFloat() || dec.PeekKind() != '"' || decodesItself(v.Type()) {
		return errors.ErrUnsupported
	}
	text, err := Text(peek(dec))
	number := jsontext.Value(text)
	if err != nil || number.Kind() != '0' || !number.IsValid() {
		return &json.SemanticError{GoType: v.Type(), Err: fmt.Errorf("%.40q is not a number in the form 1250.75", text)}
	}
	err = json.Unmarshal(number, into, options, numbers)
	if err != nil {
		return err
	}
	return dec.SkipValue()
}

// peek returns the next value, and leaves it unread.
func peek(dec *jsontext.Decoder) jsontext.Value {
	value, _ := jsontext.NewDecoder(bytes.NewBuffer(ahead(dec))).ReadValue() // reading it in earnest will say what is wrong
	return value
}

// ahead returns the text from the next value on.
func ahead(dec *jsontext.Decoder) []byte { return bytes.TrimLeft(dec.UnreadBuffer(), ",: \t\r\n") }

func decodesItself(t reflect.Type) bool {
	return implements[json.Unmarshaler](t) || implements[json.UnmarshalerFrom](t) || implements[encoding.TextUnmarshaler](t)
}
