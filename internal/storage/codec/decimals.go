package codec

import (
	"bytes"
	"fmt"
	"strconv"
)

// MarshalEvent is Marshal for an event's data. The Functions host passes each
// fraction through a 64-bit float, and the receiver cannot tell what that lost,
// so a number that would arrive changed is refused here.
func MarshalEvent(v any) ([]byte, error) {
	data, err := Marshal(v)
	if err == nil {
		err = CheckDepth(data)
	}
	if err != nil || !mayLoseDigits(data) {
		return data, err
	}
	s := newScanner(data)
	defer s.close()
	for {
		token, err := s.ReadToken()
		if err != nil {
			return data, nil // the text has ended
		}
		if token.Kind() != '0' {
			continue
		}
		text := []byte(token.String())
		_, exact := asDouble(text)
		if isFraction(text) && !exact {
			return nil, fmt.Errorf("the number %.40s at %q would lose digits in the Functions host: send it as a string", text, s.StackPointer())
		}
	}
}

func isFraction(number []byte) bool { return bytes.ContainsAny(number, ".eE") }

// asDouble parses a JSON number, and reports whether it would be written again with the same digits.
func asDouble(number []byte) (f float64, exact bool) {
	f, err := strconv.ParseFloat(string(number), 64)
	return f, err == nil && bytes.Equal(significant(number), significant(strconv.AppendFloat(nil, f, 'e', -1, 64)))
}

func significant(number []byte) []byte {
	exponent := bytes.IndexAny(number, "eE")
	if exponent >= 0 {
		number = number[:exponent]
	}
	return bytes.Trim(bytes.ReplaceAll(number, []byte("."), nil), "-0")
}

// mayLoseDigits reports whether the text has more digits in a row than every float keeps.
func mayLoseDigits(text []byte) bool {
	const kept = 15
	run := 0
	for _, c := range text {
		run++
		if c != '.' && (c < '0' || c > '9') {
			run = 0
		}
		if run > kept {
			return true
		}
	}
	return false
}
