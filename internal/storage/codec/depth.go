package codec

import (
	"bytes"
	"fmt"
)

// maxDepth bounds the nesting of a payload, since decoding takes stack for each level.
const maxDepth = 1000

var errTooDeep = fmt.Errorf("it is nested deeper than the limit of %d levels", maxDepth)

// CheckDepth refuses JSON that is nested too deep to decode, without decoding it.
func CheckDepth(text []byte) error {
	if tooDeep(text) {
		return errTooDeep
	}
	return nil
}

func tooDeep(text []byte) bool {
	if len(text) <= maxDepth || bytes.Count(text, []byte("["))+bytes.Count(text, []byte("{")) <= maxDepth {
		return false
	}
	depth := 0
	quoted := false
	for i := 0; i < len(text) && depth <= maxDepth; i++ {
		c := text[i]
		switch {
		case c == '\\':
			i++
		case c == '"':
			quoted = !quoted
		case quoted:
		case c == '[' || c == '{':
			depth++
		case c == ']' || c == '}':
			depth--
		}
	}
	return depth > maxDepth
}
