package runtime

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"
	"go.uber.org/zap"

	"github.com/onceward/onceward"
	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/work"
	"github.com/onceward/onceward/internal/storage/codec"
)

// Upcast lets an event or job function read another version of its data. Data of
// that version is decoded as Old, converted, and validated in both shapes. The empty
// version is for data that has none. T must have a DataVersion method; see [onceward.EventType].
//
// For a workflow, T may also be the type of a step's result, of a signal's data, of
// its progress or of its own result.
func Upcast[Old, T any](version string, convert func(Old) T) Option {
	suits := func(f manifest.Function) bool { return f.Trigger == manifest.Event || f.Trigger == manifest.Job }
	return Option{name: "Upcast", suits: suits, apply: func(r *registration) error {
		into := reflect.TypeFor[T]()
		own := codec.VersionOf(new(T))
		readAlready := fmt.Errorf("runtime.Upcast was given version %q, which the function reads already", version)
		switch {
		case into != r.payload && !r.Workflow:
			return wrongPayload("Upcast", into, r.payload)
		case convert == nil:
			return errors.New("runtime.Upcast was given nil")
		case own == "":
			return fmt.Errorf("runtime.Upcast needs to know which version %s is: give it a method DataVersion() string", into)
		case version == own || into == r.payload && r.versions.others[version] != nil:
			return readAlready
		}
		if into == r.payload {
			r.versions.others[version] = upcastPayload(convert)
		}
		if !r.Workflow {
			return nil
		}
		added := codec.AddUpcast(r.Upcasts, version, convert)
		if !added {
			return readAlready
		}
		return nil
	}}
}

// upcastPayload converts even data that Validate refuses, because a workflow that has begun goes on with it.
func upcastPayload[Old, T any](convert func(Old) T) func(event.Event) (T, error) {
	return func(ev event.Event) (data T, _ error) {
		old, invalid := eventData[Old](ev)
		if invalid != nil && !errors.Is(invalid, codec.ErrInvalid) {
			return data, invalid
		}
		panicked := work.Recovered(func() error {
			data = convert(old)
			return nil
		})
		if panicked != nil && invalid != nil {
			return data, fmt.Errorf("%s, and it could not be converted", invalid.Error())
		}
		if panicked != nil || invalid != nil {
			return data, cmp.Or(panicked, invalid)
		}
		return data, codec.Validate(&data)
	}
}

// versions is what a function knows of its data's versions.
type versions struct {
	// own is the version of the handler's type. If it is empty, every version is taken for it.
	own string
	// others holds a func(event.Event) (payload, error) for each other version.
	others map[string]any

	// checked holds the versions that warnIfMisread has looked at.
	checked sync.Map
	checks  atomic.Int32
}

func versionsOf[T any]() *versions {
	return &versions{own: codec.VersionOf(new(T)), others: map[string]any{}}
}

func (v *versions) isOwn(version string) bool { return v.own == "" || version == v.own }

// decodeVersion reads the data of an event or a job as the handler's type.
func decodeVersion[T any](v *versions, ev event.Event) (data T, _ error) {
	if v.isOwn(ev.DataVersion) {
		return eventData[T](ev)
	}
	upcast, ok := v.others[ev.DataVersion].(func(event.Event) (T, error))
	if ok {
		return upcast(ev)
	}
	known := append([]string{v.own}, slices.Sorted(maps.Keys(v.others))...)
	return data, fmt.Errorf("unknown data version %.100q: the function reads %q; add runtime.Upcast, then replay it", ev.DataVersion, known)
}

// isFirstOfVersion reports whether an event is the first that warnIfMisread should look at for its version.
func (v *versions) isFirstOfVersion(ev event.Event) bool {
	const mostVersions = 100 // Publishers choose them, so bound the memory.
	if v.own != "" || ev.DataVersion == "" || v.checks.Load() >= mostVersions {
		return false
	}
	_, seen := v.checked.Load([2]string{ev.Type, ev.DataVersion})
	if seen { // Unlike LoadOrStore, Load does not allocate.
		return false
	}
	_, seen = v.checked.LoadOrStore([2]string{ev.Type, ev.DataVersion}, true)
	v.checks.Add(1)
	return !seen
}

// warnIfMisread is for a type that states no version. It compares the fields of the first
// event of each version with the type's. If each has one that the other lacks, that may be
// a rename. It may also be an optional field beside an ignored one, so the event is handled.
func warnIfMisread(ctx context.Context, ev event.Event, data any) {
	read, _ := codec.Marshal(data) // What cannot be encoded has no fields to compare.
	sent := fieldsOf(ev.Data)
	wanted := fieldsOf(read)
	missing := without(wanted, sent)
	ignored := without(sent, wanted)
	if len(missing) > 0 && len(ignored) > 0 {
		onceward.Logger(ctx).Warn("this version of the data may have a renamed field, which is read as zero: give the handler's type a DataVersion method, and use runtime.Upcast",
			zap.String("dataVersion", ev.DataVersion), zap.Strings("missing", missing), zap.Strings("ignored", ignored))
	}
}

func fieldsOf(object []byte) []string {
	var fields map[string]jsontext.Value
	_ = codec.Unmarshal(object, &fields) // Anything but an object has none.
	return slices.Sorted(maps.Keys(fields))
}

func without(names, others []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return slices.ContainsFunc(others, func(other string) bool { return strings.EqualFold(name, other) })
	})
}
