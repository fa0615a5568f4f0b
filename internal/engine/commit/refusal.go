package commit

import (
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
)

// This file is how an error is stored in a receipt, and read back.

// Refuse records in a receipt that its step ended in an error.
func Refuse(r *layout.Receipt, err error) {
	r.Refusal = causesOf(nil, err)
	r.Rejected = work.VerdictOf(err).Poison
}

// RefusalIn returns the error that a receipt records, or nil.
func RefusalIn(r layout.Receipt) error {
	switch {
	case r.Rejected:
		return work.Reject(recalled(r.Refusal))
	case len(r.Refusal) > 0:
		return recalled(r.Refusal)
	}
	return nil
}

// maxCauses keeps a stored refusal inside one column.
const maxCauses = 6

// causesOf appends an error and those that it wraps, in the order in which errors.Is visits them.
func causesOf(causes []layout.Cause, err error) []layout.Cause {
	if err == nil || len(causes) == maxCauses {
		return causes
	}
	cause := layout.Cause{Type: fmt.Sprintf("%T", err), Text: layout.Clip(err.Error()), Methods: hasOwnMethods(err)}
	value, unstorable := codec.Marshal(err)
	if unstorable == nil && layout.Clip(string(value)) == string(value) {
		cause.Value = string(value)
	}
	cause.Hidden = cause.Value == "" && holdsData(err)
	causes = causesOf(append(causes, cause), errors.Unwrap(err))
	joined, ok := err.(interface{ Unwrap() []error })
	if ok {
		for _, part := range joined.Unwrap() {
			causes = causesOf(causes, part)
		}
	}
	return causes
}

// recalled is a refusal read back from its receipt. It answers errors.Is and
// errors.As as the original did, so that the handler takes the same path again.
type recalled []layout.Cause

func (r recalled) Error() string { return r[0].Text }

// Is matches an error of the same type and text.
func (r recalled) Is(target error) bool {
	kind := fmt.Sprintf("%T", target)
	text := layout.Clip(target.Error())
	return slices.ContainsFunc(r, func(c layout.Cause) bool { return c.Type == kind && c.Text == text })
}

// As makes an error of the same type, with the exported fields that the original had.
func (r recalled) As(target any) bool {
	into := reflect.ValueOf(target).Elem()
	for _, c := range r {
		if c.Type == into.Type().String() {
			if into.Kind() == reflect.Pointer {
				into.Set(reflect.New(into.Type().Elem()))
			}
			_ = codec.Unmarshal([]byte(c.Value), target) // Without its fields, the type still tells the handler what to do.
			return true
		}
	}
	return false
}

// hasOwnMethods reports whether an error may satisfy an interface that its stored copy does not.
func hasOwnMethods(err error) bool {
	usual := 1
	switch err.(type) { //nolint:errorlint // only this error's own methods count
	case interface{ Unwrap() error }, interface{ Unwrap() []error }:
		usual++
	}
	return reflect.TypeOf(err).NumMethod() > usual
}

// holdsData reports whether an error says more than its type does.
func holdsData(err error) bool {
	value := reflect.Indirect(reflect.ValueOf(err))
	return value.IsValid() && !value.IsZero()
}
