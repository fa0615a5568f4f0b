// Package idlist reads a list of ids in the forms in which people save one: an id on each
// line, a spreadsheet or a listing that has an id column, or JSON.
package idlist

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding"
	"golang.org/x/text/runes"
	"golang.org/x/text/transform"

	"github.com/onceward/onceward/internal/config/textfile"
	"github.com/onceward/onceward/internal/storage/codec"
)

// headBytes is how much of a list is looked at to tell its form.
const headBytes = 64 << 10

var errNotText = errors.New("it is not UTF-8 text: save it as text or CSV, in UTF-8")

// Read returns the ids in a file, and holds nothing else of it. A list with none is an error, so that nothing can take it for "all".
func Read(file io.Reader) ([]string, error) {
	ids, err := read(bufio.NewReaderSize(asLines(file), headBytes))
	if errors.Is(err, encoding.ErrInvalidUTF8) {
		return nil, errNotText
	}
	if err != nil {
		return nil, err
	}
	ids = slices.DeleteFunc(ids, func(id string) bool { return id == "" })
	if len(ids) == 0 {
		return nil, errors.New("it holds no ids")
	}
	return ids, nil
}

// asLines returns a file's text with only newlines to end its lines. Those of Windows become two, and blank lines do no harm.
func asLines(file io.Reader) io.Reader {
	newlines := runes.Map(func(r rune) rune {
		if r == '\r' {
			return '\n'
		}
		return r
	})
	return transform.NewReader(textfile.NewReader(file), transform.Chain(encoding.UTF8Validator, newlines))
}

func read(text *bufio.Reader) ([]string, error) {
	head, err := text.Peek(headBytes)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return nil, err
	case bytes.IndexByte(head, 0) >= 0:
		return nil, errNotText
	case isJSON(head):
		return fromJSON(text)
	}
	return fromText(text, string(head))
}

// isJSON tells JSON from an id that begins with a bracket, as a GUID from Windows does.
func isJSON(text []byte) bool {
	return regexp.MustCompile(`^\s*(\{\s*"|\[\s*([{"\]]|\d+\s*[,\]]))`).Match(text)
}

// fromJSON reads arrays, or values one after another. Each is an id, or an object that has one.
func fromJSON(text io.Reader) ([]string, error) {
	var ids []string
	dec := jsontext.NewDecoder(text)
	for {
		if dec.PeekKind() == '[' || dec.PeekKind() == ']' {
			_, err := dec.ReadToken()
			if err != nil {
				return nil, fmt.Errorf("its JSON is damaged: %w", err)
			}
			continue
		}
		item, err := dec.ReadValue()
		if errors.Is(err, io.EOF) {
			return ids, nil
		}
		if err != nil {
			return nil, fmt.Errorf("its JSON is damaged or cut short: %w", err)
		}
		id, err := idOf(item)
		if err != nil {
			return nil, fmt.Errorf("item %d: %w", len(ids)+1, err)
		}
		ids = append(ids, id)
	}
}

func idOf(item jsontext.Value) (string, error) {
	var err error
	if item.Kind() == '{' {
		item, err = codec.Lookup(item, "id")
	}
	if err != nil {
		return "", err
	}
	if item.Kind() == '0' {
		return string(item), nil
	}
	return codec.Text(item)
}

// headerLines is how far down a header is looked for, since a title may stand above it.
const headerLines = 10

// fromText looks for a header in the head of the text, and reads what is below it.
func fromText(text *bufio.Reader, head string) ([]string, error) {
	passed := 0
	lines := 0
	for line := range strings.Lines(head) {
		passed += len(line)
		line = strings.TrimSuffix(line, "\n")
		for _, separator := range ",;\t|" {
			header, _ := cellsOf(strings.NewReader(line), separator).Read() // what is not CSV is no header
			column := idColumn(header)
			if len(header) > 1 && column >= 0 {
				_, _ = text.Discard(passed) // they are buffered
				return fromColumn(text, separator, column)
			}
		}
		if strings.HasPrefix(line, "ID  ") && strings.TrimSpace(line) != "ID" {
			_, _ = text.Discard(passed)
			return fromLines(text, listedUnder(line))
		}
		if line != "" {
			lines++
		}
		if lines == headerLines {
			break
		}
	}
	ids, err := fromLines(text, unquoted)
	if len(ids) > 0 && idColumn(ids[:1]) == 0 {
		return ids[1:], err
	}
	return ids, err
}

// fromLines returns the id in each line that has one.
func fromLines(text io.Reader, idIn func(line string) string) ([]string, error) {
	var ids []string
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, math.MaxInt)
	for lines.Scan() {
		id := idIn(lines.Text())
		if id != "" {
			ids = append(ids, strings.Clone(id))
		}
	}
	return ids, lines.Err()
}

// idColumn returns the place of the column that is headed "id", or else "event id" or "job id", or -1.
func idColumn(header []string) int {
	plain := strings.NewReplacer(" ", "", "_", "", "-", "")
	for _, name := range []string{"id", "eventid", "jobid"} {
		column := slices.IndexFunc(header, func(cell string) bool { return strings.EqualFold(plain.Replace(strings.TrimSpace(cell)), name) })
		if column >= 0 {
			return column
		}
	}
	return -1
}

func cellsOf(text io.Reader, separator rune) *csv.Reader {
	r := csv.NewReader(text)
	r.Comma = separator
	r.FieldsPerRecord = -1
	r.TrimLeadingSpace = separator != '\t'
	return r
}

func fromColumn(rows io.Reader, separator rune, column int) ([]string, error) {
	var ids []string
	r := cellsOf(rows, separator)
	for {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			return ids, nil
		}
		if err != nil {
			return nil, fmt.Errorf("after %d rows below its header: %w", len(ids), cmp.Or(errors.Unwrap(err), err))
		}
		if column < len(cells) {
			ids = append(ids, strings.Clone(strings.TrimSpace(cells[column])))
		}
	}
}

// listedUnder returns what reads the first column of a table that a command printed. An id may hold spaces, so a cell
// ends only at a gap that reaches the second column, which moves right as a long listing goes on.
func listedUnder(header string) func(row string) string {
	const gap = "  "
	second := len(header) - len(strings.TrimLeft(header[len("ID"):], " "))
	return func(row string) string {
		if strings.HasPrefix(row, "Dry run, ") { // which follows the table of a dry run
			return ""
		}
		letters := []rune(row)
		least := min(second-len(gap), len(letters))
		rest, _, _ := strings.Cut(string(letters[least:]), gap)
		return strings.TrimSpace(string(letters[:least]) + rest)
	}
}

// unquoted returns a line's id, without the quotes that jq or a spreadsheet puts round it.
func unquoted(line string) string {
	line = strings.TrimSpace(line)
	if !strings.HasPrefix(line, `"`) {
		return line
	}
	var id string
	err := json.Unmarshal([]byte(line), &id)
	if err == nil {
		return id
	}
	cells, err := cellsOf(strings.NewReader(line), ',').Read()
	if err == nil && len(cells) == 1 {
		return cells[0]
	}
	return line
}
