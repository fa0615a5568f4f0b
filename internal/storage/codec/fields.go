package codec

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/storage/naming"
	"github.com/onceward/onceward/store"
)

// field is a struct's field, and the column that holds it.
type field struct {
	column   string
	index    []int
	omitZero bool
}

// shape is how a struct type maps to columns.
type shape struct {
	fields []field
	// pointers are the embedded pointers whose fields are among fields. A row may
	// hold one as a single column of JSON instead, which is read and then replaced.
	pointers []field
	columns  map[string]bool // of fields
}

var shapes sync.Map // reflect.Type to *shape

func shapeOf(t reflect.Type) (*shape, error) {
	cached, ok := shapes.Load(t)
	if ok {
		return cached.(*shape), nil
	}
	s, err := newShape(t, true)
	if err != nil { // an embedded pointer whose fields cannot all be columns is one column
		s, err = newShape(t, false)
		if err != nil {
			return nil, err
		}
	}
	shapes.Store(t, s)
	return s, nil
}

func newShape(t reflect.Type, spreadPointers bool) (*shape, error) {
	s := &shape{columns: map[string]bool{}}
	err := s.add(t, nil, spreadPointers)
	if err != nil {
		return nil, fmt.Errorf("%s %w", t, err)
	}
	if len(s.fields) == 0 && t.NumField() > 0 {
		return nil, fmt.Errorf("%s has no exported fields, so nothing of it would be stored", t)
	}
	for _, f := range slices.Concat(s.fields, s.pointers) {
		if s.columns[f.column] {
			return nil, fmt.Errorf("%s has two fields for column %q", t, f.column)
		}
		if len(s.pointers) > 0 && !naming.ValidColumnName(f.column) {
			return nil, fmt.Errorf("%s has a field named %q, which no column can be", t, f.column)
		}
		s.columns[f.column] = true
	}
	return s, nil
}

// add takes in the fields of a struct that is at the index parent.
func (s *shape) add(t reflect.Type, parent []int, spreadPointers bool) (err error) {
	for f := range t.Fields() {
		tag := f.Tag.Get("json")
		name, flags, _ := strings.Cut(tag, ",")
		own := field{column: name, index: slices.Concat(parent, f.Index), omitZero: strings.Contains(flags, "omit")}
		if name == "" {
			own.column = f.Name
		}
		inner := f.Type
		if inner.Kind() == reflect.Pointer {
			inner = inner.Elem()
		}
		embedded := f.Anonymous && inner.Kind() == reflect.Struct
		spread := embedded && name == "" && !isText(inner) && !isOpaque(inner)
		again := slices.ContainsFunc(s.pointers, func(p field) bool { return p.column == own.column }) // a type may embed itself
		switch {
		case tag == "-":
		case spread && inner == f.Type:
			err = s.add(inner, own.index, spreadPointers)
		case spread && f.IsExported() && spreadPointers && !again && !encodesItself(inner) && hasExported(inner):
			s.pointers = append(s.pointers, own)
			err = s.add(inner, own.index, spreadPointers)
		case f.IsExported():
			s.fields = append(s.fields, own)
		case name != "" || embedded && (!spread || hasExported(inner)):
			err = fmt.Errorf(`cannot store its field %s, which is not exported: export it, or tag it json:"-"`, f.Name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func hasExported(t reflect.Type) bool {
	return slices.ContainsFunc(reflect.VisibleFields(t), reflect.StructField.IsExported)
}

func encodesItself(t reflect.Type) bool {
	return implements[json.Marshaler](t) || implements[json.MarshalerTo](t)
}

// isOpaque reports whether only its own methods can reach a struct's content.
func isOpaque(t reflect.Type) bool { return encodesItself(t) && !hasExported(t) }

func implements[I any](t reflect.Type) bool {
	return reflect.PointerTo(t).Implements(reflect.TypeFor[I]())
}

// spellings returns the stored columns that have a field's name in another letter case, in order.
func (s *shape) spellings(f field, stored store.Columns) (names []string) {
	for name := range stored {
		if strings.EqualFold(name, f.column) && !s.columns[name] {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// respelled reports whether any field has such a column. It is quicker than asking for each.
func (s *shape) respelled(stored store.Columns) bool {
	for name := range stored {
		if !s.columns[name] && slices.ContainsFunc(s.fields, func(f field) bool { return strings.EqualFold(name, f.column) }) {
			return true
		}
	}
	return false
}

// reach returns the field, and allocates the embedded pointers on the way to it.
func (f field) reach(v reflect.Value) reflect.Value {
	for _, i := range f.index {
		if v.Kind() == reflect.Pointer {
			if v.IsNil() {
				v.Set(reflect.New(v.Type().Elem()))
			}
			v = v.Elem()
		}
		v = v.Field(i)
	}
	return v
}
