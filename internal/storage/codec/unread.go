package codec

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// This file finds data that decodes without an error only because unknown fields are ignored.

// checkRead refuses an object of which nothing went into v, or a list that has such an object.
// Only a value that has come out as zero costs a second look.
func checkRead(v reflect.Value, data jsontext.Value) error {
	v = follow(v)
	if v.Kind() == reflect.Struct && v.IsZero() {
		return checkObject(v.Type(), unwrap(data))
	}
	if v.Kind() != reflect.Slice && v.Kind() != reflect.Array || decodesItself(v.Type()) || !hasFields(pointee(v.Type().Elem())) {
		return nil
	}
	var items []jsontext.Value
	for i := range v.Len() {
		item := follow(v.Index(i))
		if !item.IsValid() || !item.IsZero() {
			continue
		}
		if items == nil {
			_ = json.Unmarshal(unwrap(data), &items, Lenient) // it has just been decoded as this list
		}
		err := checkObject(item.Type(), items[i])
		if err != nil {
			return fmt.Errorf("item %d: %w", i+1, err)
		}
	}
	return nil
}

func checkObject(t reflect.Type, object jsontext.Value) error {
	if fills(t, object) {
		return nil
	}
	const wrappers = 2 // Debezium has a row in payload.after
	place := placeOf(t, object, wrappers)
	if place != "" {
		return fmt.Errorf("it is an envelope, with the fields of %s inside %.100q: %s", t, place, takeTheEnvelope)
	}
	const mostNames = 8
	var names []string
	for m := range Members(object) {
		if len(names) < mostNames {
			names = append(names, m.Name)
		}
	}
	return fmt.Errorf("it shares no field with %s, which would be all zeros: it has %.60q", t, names)
}

// errFilled ends a decoding that has found what it was looking for.
var errFilled = errors.New("a field has a value")

// stopAtFirstValue passes through structs, and fails at the first value that one of their fields takes.
var stopAtFirstValue = json.JoinOptions(options, Lenient, json.WithUnmarshalers(
	json.UnmarshalFromFunc(func(dec *jsontext.Decoder, into any) error {
		if hasFields(pointee(reflect.TypeOf(into))) && hasMembers(ahead(dec)) {
			return errors.ErrUnsupported
		}
		return errFilled
	})))

// fills reports whether a type has a place for any part of a value. The decoder
// itself answers, so that tags and embedded structs count as they do there.
func fills(t reflect.Type, value jsontext.Value) bool {
	err := json.Unmarshal(value, reflect.New(t).Interface(), stopAtFirstValue)
	return errors.Is(err, errFilled)
}

// placeOf returns the path of a member that fills the type, or "".
func placeOf(t reflect.Type, object jsontext.Value, depth int) string {
	for m := range Members(object) {
		if !hasMembers(m.Value) {
			continue
		}
		if fills(t, m.Value) {
			return m.Name
		}
		if depth == 1 {
			continue
		}
		inner := placeOf(t, m.Value, depth-1)
		if inner != "" {
			return m.Name + "." + inner
		}
	}
	return ""
}

// membersOf returns an object's members, and none for any other value.
func membersOf(value jsontext.Value) []Member {
	var members []Member
	for m, err := range Members(value) {
		if err == nil {
			members = append(members, m)
		}
	}
	return members
}

// hasField reports whether decoding with the options would give a member of that name to a field of the struct.
func hasField(t reflect.Type, name string, matching json.Options) bool {
	probe := objectOf([]Member{{name, jsontext.Value("null")}})
	err := json.Unmarshal(probe, reflect.New(t).Interface(), matching, json.RejectUnknownMembers(true))
	return !errors.Is(err, json.ErrUnknownName)
}

func objectOf(members []Member) jsontext.Value {
	object := []byte("{")
	for i, m := range members {
		if i > 0 {
			object = append(object, ',')
		}
		object, _ = jsontext.AppendQuote(object, m.Name) // a name that was read is Unicode
		object = append(object, ':')
		object = append(object, m.Value...)
	}
	return append(object, '}')
}

// hasFields reports whether a type is a struct that the decoder fills field by field.
func hasFields(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && !decodesItself(t) && countFields(t) > 0
}

var fieldCounts sync.Map // reflect.Type to int

// countFields returns how many fields of a struct, and of those that it embeds, can take a member.
func countFields(t reflect.Type) int {
	cached, ok := fieldCounts.Load(t)
	if ok {
		return cached.(int)
	}
	n := 0
	for _, f := range reflect.VisibleFields(t) {
		if f.IsExported() && !f.Anonymous && f.Tag.Get("json") != "-" {
			n++
		}
	}
	fieldCounts.Store(t, n)
	return n
}

// hasMembers reports whether text begins with an object that is not empty.
func hasMembers(text []byte) bool {
	rest, isObject := bytes.CutPrefix(bytes.TrimSpace(text), []byte("{"))
	return isObject && !bytes.HasPrefix(bytes.TrimSpace(rest), []byte("}"))
}

// follow returns what a pointer leads to, and any other value as it is.
func follow(v reflect.Value) reflect.Value {
	for v.Kind() == reflect.Pointer {
		v = v.Elem()
	}
	return v
}

// pointee is follow for a type.
func pointee(t reflect.Type) reflect.Type {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	return t
}
