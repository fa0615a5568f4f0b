package codec

import (
	"fmt"
	"maps"
	"reflect"

	"github.com/onceward/onceward/store"
)

// Row is a struct as columns.
type Row struct {
	Columns store.Columns
	shape   *shape // every column the type knows, set or not
}

// Over returns the row laid over stored columns. Those that its type does not
// know are kept, so that another program's, or a newer build's, survive a write.
// Those that it knows keep their letter case and, if the value fits, their type.
func (r Row) Over(stored store.Columns) store.Columns {
	if len(stored) == 0 {
		return r.Columns
	}
	merged := maps.Clone(stored)
	if r.shape == nil {
		maps.Copy(merged, r.Columns)
		return merged
	}
	for _, f := range r.shape.pointers {
		delete(merged, f.column)
	}
	respelled := r.shape.respelled(stored)
	for _, f := range r.shape.fields {
		var others []string
		if respelled {
			others = r.shape.spellings(f, stored)
		}
		name := f.column
		_, exact := stored[name]
		if !exact && len(others) > 0 {
			name = others[0]
		}
		value, set := r.Columns[f.column]
		if set {
			merged[name] = convert(value, stored[name].Kind())
			continue
		}
		delete(merged, name)
		for _, other := range others { // Otherwise the next read would take this column for the field's value.
			delete(merged, other)
		}
	}
	return merged
}

// EncodeRow turns a struct, or a pointer to one, into columns: one per exported
// field, named as in JSON.
func EncodeRow(row any) (Row, error) {
	v := reflect.Indirect(reflect.ValueOf(row))
	if v.Kind() != reflect.Struct {
		return Row{}, fmt.Errorf("a row must be a struct, not %T", row)
	}
	shape, err := shapeOf(v.Type())
	if err != nil {
		return Row{}, err
	}
	if !v.CanAddr() { // marshalers may need a pointer
		addressable := reflect.New(v.Type()).Elem()
		addressable.Set(v)
		v = addressable
	}
	columns := make(store.Columns, len(shape.fields))
	for _, f := range shape.fields {
		source, behindNil := v.FieldByIndexErr(f.index)
		if behindNil != nil || f.omitZero && source.IsZero() {
			continue
		}
		value, err := encodeColumn(source)
		if err != nil {
			return Row{}, fmt.Errorf("column %q: %w", f.column, err)
		}
		if value.Kind() != 0 {
			columns[f.column] = value
		}
	}
	return Row{Columns: columns, shape: shape}, nil
}

// DecodeRow overwrites the struct that into points to. A field takes the column
// of its name, or else of its name in another letter case, or else is left zero.
func DecodeRow(columns store.Columns, into any) error {
	v := reflect.ValueOf(into)
	if v.Kind() != reflect.Pointer || v.Elem().Kind() != reflect.Struct {
		return fmt.Errorf("a row is read into a pointer to a struct, not %T", into)
	}
	v = v.Elem()
	shape, err := shapeOf(v.Type())
	if err != nil {
		return err
	}
	v.SetZero()
	respelled := shape.respelled(columns)
	for _, f := range shape.fields {
		name := f.column
		_, exact := columns[name]
		if !exact && respelled {
			others := shape.spellings(f, columns)
			switch {
			case len(others) > 1:
				return fmt.Errorf("the columns %q all match the field %q: spell its name as one of them", others, name)
			case len(others) == 1:
				name = others[0]
			}
		}
		err := f.decode(columns, name, v)
		if err != nil {
			return err
		}
	}
	for _, f := range shape.pointers {
		err := f.decode(columns, f.column, v)
		if err != nil {
			return err
		}
	}
	return nil
}

// decode sets the field of row from the column of that name, if there is one.
func (f field) decode(columns store.Columns, name string, row reflect.Value) error {
	value, ok := columns[name]
	if ok {
		err := decodeColumn(value, f.reach(row))
		if err != nil {
			return fmt.Errorf("column %q: %w", name, err)
		}
	}
	return nil
}
