package codec

import (
	"errors"
	"fmt"
	"reflect"
)

// Payload decodes and checks the data of an event or a job. Only data that
// fails the strict decoding pays for the forgiving one.
func Payload[T any](data []byte) (T, error) {
	var payload T
	err := decode(data, &payload)
	if err != nil {
		return payload, undecodable(err)
	}
	err = Check(&payload, data)
	return payload, err
}

func decode[T any](data []byte, payload *T) error {
	if len(data) == 0 || string(data) == "null" {
		if canBeAbsent(reflect.TypeFor[T]()) {
			return nil
		}
		return errors.New("there is none")
	}
	err := CheckDepth(data)
	if err != nil {
		return err
	}
	err = Unmarshal(data, payload)
	if err == nil {
		return nil
	}
	*payload = *new(T)
	return unmarshalForgiving(data, payload)
}

func canBeAbsent(t reflect.Type) bool {
	kind := t.Kind()
	return t.Size() == 0 || kind == reflect.Pointer || kind == reflect.Slice || kind == reflect.Map || kind == reflect.Interface
}

func undecodable(cause error) error { return fmt.Errorf("undecodable data: %w", cause) }

// Check says why a handler must not get a payload that was decoded from data: the two
// have no field in common, or the payload's own Validate method refuses it.
func Check[T any](payload *T, data []byte) error {
	err := checkRead(reflect.ValueOf(payload), data)
	if err != nil {
		return undecodable(err)
	}
	return Validate(payload)
}

// ErrInvalid is wrapped by the error of a Validate method.
var ErrInvalid = errors.New("invalid data")

// Validate calls the payload's Validate method, if it has one.
func Validate[T any](payload *T) error {
	v, ok := any(payload).(interface{ Validate() error })
	if !ok {
		v, ok = any(*payload).(interface{ Validate() error })
		if !ok {
			return nil
		}
	}
	err := v.Validate()
	if err != nil {
		return fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return nil
}
