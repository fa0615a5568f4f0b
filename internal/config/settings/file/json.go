// Package file reads local.settings.json and host.json as people save them.
// Only the CLI imports it: an app gets its settings from the environment.
package file

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tailscale/hujson"

	"github.com/onceward/onceward/internal/config/textfile"
)

const maxBytes = 256 << 10

// ReadJSON returns a file as standard JSON, with every value still on its line.
// The file may have comments, trailing commas, a byte order mark or UTF-16 text,
// and a blank one reads as {}. Names may repeat. Errors give the line but never
// quote it, since it may hold a secret. An absent file is fs.ErrNotExist.
func ReadJSON(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	text, err := io.ReadAll(io.LimitReader(textfile.NewReader(f), maxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > maxBytes {
		return nil, fmt.Errorf("%s: larger than %d KB, the limit for a settings file", path, maxBytes>>10)
	}
	text, err = standardize(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return text, nil
}

func standardize(text []byte) ([]byte, error) {
	if len(bytes.TrimSpace(text)) == 0 {
		return []byte("{}"), nil
	}
	text, err := hujson.Standardize(append(text, '\n')) // the newline ends a last comment
	if err != nil {
		problem, _, quotes := strings.Cut(strings.TrimPrefix(err.Error(), "hujson: "), "invalid literal")
		if quotes {
			problem += `invalid value: put text in double quotes, on one line, and write \ as \\`
		}
		return nil, errors.New(problem)
	}
	// hujson lets bad UTF-8 through, which would silently change a value.
	_, err = jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true)).ReadValue()
	bad, ok := errors.AsType[*jsontext.SyntacticError](err)
	if ok {
		line := 1 + bytes.Count(text[:bad.ByteOffset], []byte("\n"))
		return nil, fmt.Errorf("line %d: %w; the file must be JSON, saved as UTF-8", line, bad.Err)
	}
	return text, err
}
