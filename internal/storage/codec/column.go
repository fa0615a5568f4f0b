package codec

import (
	"encoding"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"

	"github.com/onceward/onceward/internal/storage/naming"
	"github.com/onceward/onceward/store"
)

type textual interface {
	encoding.TextMarshaler
	encoding.TextUnmarshaler
}

var timeType = reflect.TypeFor[time.Time]()

func isText(t reflect.Type) bool {
	return t.PkgPath() != "" && implements[textual](t)
}

func isBytes(t reflect.Type) bool {
	return t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8
}

// encodeColumn gives a scalar its own column type, and stores anything else as
// JSON text. Nil and the zero time, which Azure cannot hold, have no column.
func encodeColumn(v reflect.Value) (store.Value, error) {
	t, kind := v.Type(), v.Kind()
	switch {
	case (kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map) && v.IsNil():
		return store.Value{}, nil
	case kind == reflect.Pointer:
		return encodeColumn(v.Elem())
	case t == timeType:
		at := v.Addr().Interface().(*time.Time)
		if !at.IsZero() {
			return store.Time(*at), nil
		}
		return store.Value{}, nil
	case isText(t):
		text, err := v.Addr().Interface().(textual).MarshalText()
		return store.String(string(text)), err
	case kind == reflect.String:
		return store.String(v.String()), nil
	case kind == reflect.Bool:
		return store.Bool(v.Bool()), nil
	case kind == reflect.Int32:
		return store.Int32(int32(v.Int())), nil
	case v.CanInt():
		return store.Int64(v.Int()), nil
	case v.CanUint():
		if v.Uint() > math.MaxInt64 {
			return store.Value{}, fmt.Errorf("%d is over the limit of a 64-bit signed integer", v.Uint())
		}
		return store.Int64(int64(v.Uint())), nil
	case v.CanFloat():
		return store.Float(v.Float()), nil
	case isBytes(t):
		return store.Binary(v.Bytes()), nil
	}
	text, err := Marshal(v.Addr().Interface())
	return store.String(string(text)), err
}

func decodeColumn(c store.Value, v reflect.Value) error {
	text := c.Kind() == store.KindString || c.Kind() == store.KindGUID
	n, whole := wholeNumber(c)
	t, kind := v.Type(), v.Kind()
	switch {
	case kind == reflect.Pointer:
		v.Set(reflect.New(t.Elem()))
		return decodeColumn(c, v.Elem())
	case t == timeType && c.Kind() == store.KindTime:
		*v.Addr().Interface().(*time.Time) = c.Time()
	case t == timeType && text:
		at, err := ParseTime(c.Text())
		*v.Addr().Interface().(*time.Time) = at
		return err
	case text && isText(t):
		return v.Addr().Interface().(textual).UnmarshalText(c.Bytes())
	case text && kind == reflect.String:
		v.SetString(c.Text())
	case text:
		return Unmarshal(c.Bytes(), v.Addr().Interface())
	case kind == reflect.Bool && c.Kind() == store.KindBool:
		v.SetBool(c.Bool())
	case v.CanInt() && whole && !v.OverflowInt(n):
		v.SetInt(n)
	case v.CanUint() && whole && n >= 0 && !v.OverflowUint(uint64(n)):
		v.SetUint(uint64(n))
	case v.CanFloat() && c.Kind() == store.KindFloat && !v.OverflowFloat(c.Float()):
		v.SetFloat(c.Float())
	case v.CanFloat() && whole:
		v.SetFloat(float64(n))
	case isBytes(t) && c.Kind() == store.KindBinary:
		v.SetBytes(c.Bytes())
	default:
		return fmt.Errorf("the stored value does not fit a field of type %s", t)
	}
	return nil
}

// wholeNumber accepts every way that other Table clients write an integer.
func wholeNumber(c store.Value) (int64, bool) {
	if c.Kind() == store.KindFloat {
		f := c.Float()
		return int64(f), f == math.Trunc(f) && math.Abs(f) <= 1<<53
	}
	return c.Int(), c.Kind() == store.KindInt32 || c.Kind() == store.KindInt64
}

// convert returns v as the kind that its column already has, which is what the
// column's other readers expect. A value that does not fit that kind keeps its own.
func convert(v store.Value, to store.Kind) store.Value {
	n, whole := wholeNumber(v)
	switch {
	case to == v.Kind():
	case to == store.KindInt32 && whole && n == int64(int32(n)):
		return store.Int32(int32(n))
	case to == store.KindInt64 && whole:
		return store.Int64(n)
	case to == store.KindFloat && whole && -1<<53 <= n && n <= 1<<53:
		return store.Float(float64(n))
	case to == store.KindGUID && v.Kind() == store.KindString && naming.ValidGUID(v.Text()):
		return store.GUID(v.Text())
	case to != store.KindString:
	case whole:
		return store.String(strconv.FormatInt(n, 10))
	case v.Kind() == store.KindFloat && math.Abs(v.Float()) <= math.MaxFloat64:
		return store.String(strconv.FormatFloat(v.Float(), 'f', -1, 64))
	case v.Kind() == store.KindBool:
		return store.String(strconv.FormatBool(v.Bool()))
	case v.Kind() == store.KindTime:
		return store.String(v.Time().Format(time.RFC3339Nano))
	}
	return v
}
