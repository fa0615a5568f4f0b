package file

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/storage/codec"
)

// Name is the settings file that Core Tools reads.
const Name = "local.settings.json"

// Load returns the settings that local.settings.json in dir names, and none if
// there is no such file. As in Core Tools, a non-empty environment variable beats
// the file, a null is skipped, and ConnectionStrings.X is "ConnectionStrings:X".
func Load(dir string) (map[string]string, error) {
	path := filepath.Join(dir, Name)
	values := map[string]string{}
	text, err := ReadJSON(path)
	if errors.Is(err, fs.ErrNotExist) {
		return values, nil
	}
	if err != nil {
		return nil, err
	}
	err = readSections(text, values)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for name, value := range values {
		values[name] = cmp.Or(os.Getenv(name), value)
	}
	return values, nil
}

// Lookup returns the environment, backed by local.settings.json in dir.
func Lookup(dir string) (settings.Lookup, error) {
	values, err := Load(dir)
	if err != nil {
		return nil, err
	}
	return func(name string) string { return cmp.Or(os.Getenv(name), values[name]) }, nil
}

func readSections(text []byte, values map[string]string) error {
	for section, err := range codec.Members(text) {
		if err != nil {
			return err
		}
		switch strings.ToLower(section.Name) {
		case "isencrypted":
			flag, _ := scalar(section.Value)
			if strings.EqualFold(flag, "true") || flag == "1" {
				return errors.New(`it is encrypted: run "func settings decrypt", or set "IsEncrypted" to false if the values are plain text`)
			}
		case "values":
			err = readValues(section.Value, "", values)
		case "connectionstrings":
			err = readValues(section.Value, "ConnectionStrings:", values)
		}
		if err != nil {
			return fmt.Errorf("%q: %w", section.Name, err)
		}
	}
	return nil
}

func readValues(section jsontext.Value, prefix string, values map[string]string) error {
	if section.Kind() == 'n' {
		return nil
	}
	for m, err := range codec.Members(section) {
		if err != nil {
			return err
		}
		if prefix != "" {
			m.Value = connectionString(m.Value)
		}
		if m.Value.Kind() == 'n' {
			continue
		}
		value, err := scalar(m.Value)
		if err != nil {
			return fmt.Errorf("%q must be text, a number or a boolean; write nested settings as Outer__Inner", m.Name)
		}
		if m.Name == "" || strings.ContainsAny(m.Name, "=\x00") || strings.Contains(value, "\x00") {
			return fmt.Errorf("%q cannot be an environment variable: it needs a name without =, and no NUL", m.Name)
		}
		values[settings.Canonical(prefix+m.Name)] = value
	}
	return nil
}

// connectionString unwraps the long form, {"ConnectionString": ..., "ProviderName": ...}.
func connectionString(v jsontext.Value) jsontext.Value {
	for m, err := range codec.Members(v) {
		if err == nil && strings.EqualFold(m.Name, "ConnectionString") {
			return m.Value
		}
	}
	return v
}

// scalar spells a value as .NET does when it wants a string.
func scalar(v jsontext.Value) (string, error) {
	switch v.Kind() {
	case 't':
		return "True", nil
	case 'f':
		return "False", nil
	case '0':
		return string(v), nil
	}
	return codec.Text(v)
}
