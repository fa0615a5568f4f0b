package codec

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// This file is for the values that a workflow stores, and reads again after any number of deployments.

// Stored is a value as JSON, with the version that its type stated at the time.
type Stored struct {
	JSON    []byte
	Version string
}

// Upcasts converts stored values of other versions, for each type that can read them.
type Upcasts map[upcastKey]func(data []byte, into any) error

type upcastKey struct {
	into    reflect.Type
	version string
}

// AddUpcast lets values of a version be read as T. It reports false if they can be already.
func AddUpcast[Old, T any](to Upcasts, version string, convert func(Old) T) bool {
	key := upcastKey{reflect.TypeFor[*T](), version}
	if to[key] != nil {
		return false
	}
	to[key] = func(data []byte, into any) error {
		var old Old
		err := readWhole(data, &old)
		if err != nil {
			return err
		}
		*into.(*T) = convert(old)
		return nil
	}
	return true
}

// ReadStored decodes a value into the variable that into points to. It refuses a
// version that no upcast reads, and a value in which a field seems to have been renamed.
func ReadStored(value Stored, upcasts Upcasts, into any) error {
	reflect.ValueOf(into).Elem().SetZero()
	own := VersionOf(into)
	if own == "" || own == value.Version {
		return readWhole(value.JSON, into)
	}
	upcast := upcasts[upcastKey{reflect.TypeOf(into), value.Version}]
	if upcast == nil {
		return fmt.Errorf("it has version %q, and %s has version %q: add runtime.Upcast to the workflow", value.Version, reflect.TypeOf(into).Elem(), own)
	}
	return upcast(value.JSON, into)
}

// readWhole lets a type gain fields, or lose some. Both at once cannot be told from a rename.
func readWhole(data []byte, into any) error {
	if len(data) == 0 {
		return nil
	}
	strict := readStrictly(data, into)
	if !errors.Is(strict, json.ErrUnknownName) {
		return strict
	}
	t := reflect.TypeOf(into).Elem()
	err := renamedField(data, t, strict)
	if err != nil {
		return err
	}
	reflect.ValueOf(into).Elem().SetZero()
	return UnmarshalResult(data, into)
}

// CheckRenames returns an error if a field of a stored value seems to have another name in T, and would be read as zero.
func CheckRenames[T any](data []byte) error {
	return renamedField(data, reflect.TypeFor[T](), readStrictly(data, new(T)))
}

func readStrictly(data []byte, into any) error {
	return json.Unmarshal(data, into, resultOptions(data, into), json.RejectUnknownMembers(true))
}

// renamedField returns an error if readStrictly met a field that the type lacks, and the value lacks one of the type's.
func renamedField(data []byte, t reflect.Type, strict error) error {
	unknown, isSemantic := errors.AsType[*json.SemanticError](strict)
	if !isSemantic || !errors.Is(strict, json.ErrUnknownName) || !leavesFieldsOut(data, jsontext.Value(resultShapeOf(t))) {
		return nil
	}
	return fmt.Errorf("it has the field %.100q, which %s lacks: if that was renamed, keep its old name in a json tag, or use DataVersion and runtime.Upcast", unknown.JSONPointer.LastToken(), t)
}

// leavesFieldsOut reports whether a value may lack any of the fields in a shape.
func leavesFieldsOut(value, shape jsontext.Value) bool {
	switch shape.Kind() {
	case '[':
		var items []jsontext.Value
		_ = json.Unmarshal(value, &items, Lenient) // what is no list has no fields to lack
		for _, item := range items {
			if leavesFieldsOut(item, shape[1:len(shape)-1]) {
				return true
			}
		}
		return false
	case '{':
		return value.Kind() == '{' && leavesMembersOut(membersOf(value), membersOf(shape))
	}
	return string(shape) == anyValue && value.Kind() == '{' // the shape stops short of its fields
}

func leavesMembersOut(members, fields []Member) bool {
	for _, field := range fields {
		found := field.Name == anyName
		for _, m := range members {
			if field.Name != anyName && !strings.EqualFold(field.Name, m.Name) {
				continue
			}
			found = true
			if leavesFieldsOut(m.Value, field.Value) {
				return true
			}
		}
		if !found {
			return true
		}
	}
	return false
}

var storable sync.Map // reflect.Type to its error, or nil

// Storable says why values of the type that v points to would not come back whole from storage.
func Storable(v any) error {
	t := reflect.TypeOf(v).Elem()
	verdict, known := storable.Load(t)
	if !known {
		verdict = checkStorable(t, map[reflect.Type]bool{})
		storable.Store(t, verdict)
	}
	err, _ := verdict.(error)
	return err
}

func checkStorable(t reflect.Type, seen map[reflect.Type]bool) error {
	if seen[t] || t.Kind() != reflect.Interface && decodesItself(t) {
		return nil
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array:
		return checkStorable(t.Elem(), seen)
	case reflect.Map:
		if t.Key().Kind() == reflect.Struct && !decodesItself(t.Key()) {
			return fmt.Errorf("JSON has no place for the keys of %s: use a list", t)
		}
		return checkStorable(t.Elem(), seen)
	case reflect.Struct:
		return checkFieldsStorable(t, seen)
	case reflect.Interface:
		if t.NumMethod() > 0 {
			return fmt.Errorf("%s is an interface, whose value cannot be read back: use a concrete type", t)
		}
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		return fmt.Errorf("JSON has no place for %s", t)
	}
	return nil
}

func checkFieldsStorable(t reflect.Type, seen map[reflect.Type]bool) error {
	for f := range t.Fields() {
		if f.Tag.Get("json") == "-" || f.Name == "_" || f.Type.Size() == 0 {
			continue
		}
		promoted := f.Anonymous && f.Type.Kind() == reflect.Struct
		if !f.IsExported() && !promoted {
			return fmt.Errorf(`the field %s of %s is not exported, and would be read back as zero: export it, tag it json:"-", or use a type with only the fields that you need`, f.Name, t)
		}
		err := checkStorable(f.Type, seen)
		if err != nil {
			return err
		}
	}
	return nil
}
