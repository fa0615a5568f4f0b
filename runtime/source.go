package runtime

import (
	"errors"
	"reflect"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/host/trigger"
)

// Zone puts a timer's schedule on the clock of a time zone, in place of UTC. The name is
// IANA's, such as "Europe/Berlin", or that of Windows, such as "W. Europe Standard Time".
func Zone(name string) Option {
	return Option{name: "Zone", suits: only(manifest.Timer), apply: func(r *registration) error {
		if name == "" {
			return errors.New("runtime.Zone was given no name")
		}
		r.Zone = name
		return nil
	}}
}

// FromBeginning has a new Cosmos DB function read every item that its container already holds,
// however old, as [AnyAge] does. A function that has read from the feed goes on from where it is.
func FromBeginning() Option {
	return Option{name: "FromBeginning", suits: only(trigger.Cosmos), apply: func(r *registration) error {
		r.Source.FromBeginning = true
		r.AnyAge = true
		return nil
	}}
}

// contentOf returns what a handler of the type takes a message to be.
func contentOf(t reflect.Type) manifest.Content {
	switch {
	case t.Kind() == reflect.String:
		return manifest.Text
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return manifest.Bytes
	}
	return manifest.JSON
}
