// Package settings names an app's settings and knows how they are spelled.
// Its sub-package file reads them from local.settings.json.
package settings

import (
	"cmp"
	"os"
	"strings"
)

// Lookup returns a setting's value, or "" if it has none. os.Getenv is one.
type Lookup func(name string) string

// From returns the Lookup that reads values.
func From(values map[string]string) Lookup { return func(name string) string { return values[name] } }

// With returns the Lookup in which values, even empty ones, take the place of those of get.
func (get Lookup) With(values map[string]string) Lookup {
	return func(name string) string {
		value, ok := values[name]
		if ok {
			return value
		}
		return get(name)
	}
}

// Rows returns the setting that says where rows are kept, or "" if none does.
func (get Lookup) Rows() string {
	return cmp.Or(get(Store), get(Storage), get(StorageAccount), get(StorageTableURI))
}

// Exported returns this process's environment.
func Exported() map[string]string {
	values := map[string]string{}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		if name != "" {
			values[name] = value
		}
	}
	return values
}

// OfStorage reports whether a name, in any letter case, is Storage or one of its identity forms.
func OfStorage(name string) bool {
	return strings.HasPrefix(strings.ToLower(name), strings.ToLower(Storage))
}

// Environ returns values in the form that a process's environment has.
func Environ(values map[string]string) (env []string) {
	for name, value := range values {
		env = append(env, name+"="+value)
	}
	return env
}
