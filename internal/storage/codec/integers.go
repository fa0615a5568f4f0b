package codec

import (
	"errors"
	"reflect"
	"strconv"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// exactIntegers decodes a number into an interface as a float64, as usual, unless
// that would change an integer: then as an int64, or beyond that as its JSON text.
var exactIntegers = json.UnmarshalFromFunc(func(dec *jsontext.Decoder, v *any) error {
	if dec.PeekKind() != '0' {
		return errors.ErrUnsupported
	}
	text, err := dec.ReadValue()
	if err != nil {
		return err
	}
	n, tooLarge := strconv.ParseInt(string(text), 10, 64)
	switch {
	case isFraction(text), tooLarge == nil && -1<<53 <= n && n <= 1<<53:
		*v, err = strconv.ParseFloat(string(text), 64)
	case tooLarge == nil:
		*v = n
	default:
		*v = text.Clone()
	}
	return err
})

var holdsAnyCache sync.Map // reflect.Type to bool

// holdsAny reports whether a type has an interface in it. Others decode faster without exactIntegers.
func holdsAny(t reflect.Type) bool {
	holds, ok := holdsAnyCache.Load(t)
	if !ok {
		holds = t != nil && findInterface(t, map[reflect.Type]bool{})
		holdsAnyCache.Store(t, holds)
	}
	return holds.(bool)
}

func findInterface(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return findInterface(t.Elem(), seen)
	case reflect.Struct:
		for f := range t.Fields() {
			if findInterface(f.Type, seen) {
				return true
			}
		}
	}
	return t.Kind() == reflect.Interface
}
