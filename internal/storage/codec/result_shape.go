package codec

import (
	"encoding"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// A ResultShape describes the JSON of a Go type, so that a program without the type
// can check a value. It is that JSON itself, with the name of a type for each value:
//
//	{"id":"string","lines":[{"cents":"integer"}],"tags":{"*":"string"}}
type ResultShape string

const (
	anyValue = `"any"` // stands for a type that encodes itself, and for what is nested too deep
	anyName  = "*"     // is the one member of a map's shape

	maxShapeBytes = 2000 // since every claim of a Once carries one
	maxShapeDepth = 8
)

// leaves are the types that a shape names. The names are stored, so they never change.
var leaves = map[string]reflect.Type{
	"string": reflect.TypeFor[string](), "boolean": reflect.TypeFor[bool](), "number": reflect.TypeFor[float64](),
	"integer": reflect.TypeFor[int64](), "int32": reflect.TypeFor[int32](), "int16": reflect.TypeFor[int16](), "int8": reflect.TypeFor[int8](),
	"uint64": reflect.TypeFor[uint64](), "uint32": reflect.TypeFor[uint32](), "uint16": reflect.TypeFor[uint16](), "uint8": reflect.TypeFor[uint8](),
	"time": reflect.TypeFor[time.Time](), "base64": reflect.TypeFor[[]byte](),
}

var leafNames = map[reflect.Kind]string{
	reflect.Bool: "boolean", reflect.Float32: "number", reflect.Float64: "number", reflect.Int: "integer", reflect.Int64: "integer", reflect.Uint: "uint64",
}

var resultShapes sync.Map // reflect.Type to ResultShape

// ResultShapeOf describes a type as deeply as fits.
func ResultShapeOf[R any]() ResultShape { return resultShapeOf(reflect.TypeFor[R]()) }

func resultShapeOf(t reflect.Type) ResultShape {
	cached, ok := resultShapes.Load(t)
	if ok {
		return cached.(ResultShape)
	}
	shape := anyValue
	for depth := range maxShapeDepth + 1 {
		deeper := describe(t, depth)
		if len(deeper) > maxShapeBytes {
			break
		}
		shape = deeper
	}
	resultShapes.Store(t, ResultShape(shape))
	return ResultShape(shape)
}

func describe(t reflect.Type, depth int) string {
	kind := t.Kind()
	switch {
	case t == leaves["time"]:
		return `"time"`
	case kind == reflect.Pointer && t.Elem().Kind() != reflect.Pointer:
		return describe(t.Elem(), depth)
	case encodesItself(t) || implements[json.Unmarshaler](t) || implements[json.UnmarshalerFrom](t):
		return anyValue
	case implements[encoding.TextUnmarshaler](t):
		return `"string"`
	case leafNames[kind] != "":
		return strconv.Quote(leafNames[kind])
	case leaves[kind.String()] != nil:
		return strconv.Quote(kind.String())
	case (kind == reflect.Slice || kind == reflect.Array) && t.Elem() == leaves["uint8"]:
		return `"base64"`
	case depth == 0:
	case kind == reflect.Slice || kind == reflect.Array:
		return "[" + describe(t.Elem(), depth-1) + "]"
	case kind == reflect.Map:
		return `{"` + anyName + `":` + describe(t.Elem(), depth-1) + "}"
	case kind == reflect.Struct:
		return describeStruct(t, depth)
	}
	return anyValue
}

// describeStruct takes embedded structs level by level, so that an outer field hides an inner one, as in JSON.
func describeStruct(t reflect.Type, depth int) string {
	var members []string
	named := map[string]bool{}
	for structs, i := []reflect.Type{t}, 0; i < len(structs); i++ {
		for f := range structs[i].Fields() {
			tag := f.Tag.Get("json")
			inner := f.Type
			name, flags, _ := strings.Cut(tag, ",")
			if inner.Kind() == reflect.Pointer {
				inner = inner.Elem()
			}
			if f.Anonymous && name == "" && inner.Kind() == reflect.Struct {
				if !slices.Contains(structs, inner) {
					structs = append(structs, inner)
				}
				continue
			}
			if name == "" {
				name = f.Name
			}
			if tag == "-" || !f.IsExported() || named[name] {
				continue
			}
			value := describe(f.Type, depth-1)
			for flag := range strings.SplitSeq(flags, ",") {
				if flag == "string" || strings.HasPrefix(flag, "format:") {
					value = anyValue
				} else if flag == "inline" || flag == "unknown" || flag == "embed" { // which lets in other names
					return `{"` + anyName + `":` + anyValue + "}"
				}
			}
			quoted, _ := jsontext.AppendQuote(nil, name) // broken Unicode is replaced
			members = append(members, string(quoted)+":"+value)
			named[name] = true
		}
	}
	return "{" + strings.Join(members, ",") + "}"
}

// IsEmpty reports whether the type holds nothing, as struct{} does.
func (s ResultShape) IsEmpty() bool { return s == "{}" }

// Check returns why valid JSON is not a value of the type, or nil. It is stricter
// than decoding: it refuses a name that the type lacks, and a result that says nothing.
func (s ResultShape) Check(result jsontext.Value) error {
	var members map[string]jsontext.Value
	isStruct := isStructShape(jsontext.Value(s))
	saysNothing := result.Kind() == 'n' || isStruct && Unmarshal(result, &members) == nil && len(members) == 0
	if saysNothing && !s.IsEmpty() && s != anyValue {
		return errors.New("it is empty")
	}
	return fits(jsontext.Value(s), result, "it")
}

// fits checks one value. The place names it in an error.
func fits(shape, value jsontext.Value, place string) error {
	switch shape.Kind() {
	case '[':
		var element, values []jsontext.Value
		if errors.Join(Unmarshal(shape, &element), Unmarshal(value, &values)) != nil || len(element) != 1 {
			return fmt.Errorf("%s must be an array", place)
		}
		for i, v := range values {
			err := fits(element[0], v, fmt.Sprintf("item %d of %s", i+1, place))
			if err != nil {
				return err
			}
		}
	case '{':
		return fitsObject(shape, value, place)
	default:
		name, _ := Text(shape)
		t := leaves[name]
		if t != nil && Unmarshal(value, reflect.New(t).Interface()) != nil {
			return fmt.Errorf("%s must be of type %s, and is %.60s", place, name, value)
		}
	}
	return nil
}

func fitsObject(shape, value jsontext.Value, place string) error {
	var fields, members map[string]jsontext.Value
	if errors.Join(Unmarshal(shape, &fields), Unmarshal(value, &members)) != nil {
		return fmt.Errorf("%s must be an object", place)
	}
	given := map[string]bool{}
	for _, name := range slices.Sorted(maps.Keys(members)) {
		field := name
		for known := range fields {
			if fields[field] == nil && (known == anyName || strings.EqualFold(known, name)) {
				field = known
			}
		}
		switch {
		case fields[field] == nil:
			return fmt.Errorf("%s has no field %q", place, name)
		case given[field] && field != anyName:
			return fmt.Errorf("%s has the field %q twice", place, field)
		}
		given[field] = true
		err := fits(fields[field], members[name], strconv.Quote(name))
		if err != nil {
			return err
		}
	}
	return nil
}
