// Package codec turns users' Go values into JSON and into table columns, and back.
package codec

import (
	"errors"
	"fmt"
	"reflect"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
)

// options keep the habits of encoding/json that users' types rely on. A field
// left empty because a publisher capitalised its name would be a silent loss.
var options = json.JoinOptions(
	json.MatchCaseInsensitiveNames(true),
	json.Deterministic(true),
	jsontext.AllowDuplicateNames(false), // even inside a Lenient envelope
	jsontext.AllowInvalidUTF8(false),
	jsonv1.MatchCaseSensitiveDelimiter(true),
	jsonv1.FormatDurationAsNano(true),
	jsonv1.OmitEmptyWithLegacySemantics(true),
)

var optionsForAny = json.JoinOptions(options, json.WithUnmarshalers(exactIntegers))

// Marshal encodes a user's value as JSON.
func Marshal(v any) ([]byte, error) { return json.Marshal(v, options) }

// Unmarshal decodes JSON into a user's value.
func Unmarshal(data []byte, v any) error { return json.Unmarshal(data, v, optionsFor(v)) }

// NameLimit adds the limit to an error about too deep nesting, which the decoder
// leaves out. It returns any other error as it is.
func NameLimit(err error) error {
	bad, ok := errors.AsType[*jsontext.SyntacticError](err)
	if ok && fmt.Sprint(bad.Err) == "exceeded max depth" {
		return fmt.Errorf("%w: the limit is 10000 levels", bad.Err)
	}
	return err
}

func optionsFor(v any) json.Options {
	if holdsAny(reflect.TypeOf(v)) {
		return optionsForAny
	}
	return options
}
