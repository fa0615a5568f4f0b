// Package idlist reads a list of ids in the forms in which people save one: an id on each
// line, a spreadsheet or a listing that has an id column, or JSON.
package idlist

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/config/textfile"
	"github.com/onceward/onceward/internal/storage/codec"
)

// Parse returns the ids in a file's content. A list with none is an error, so that nothing can take it for "all".
func Parse(content []byte) ([]string, error) {
	text, err := io.ReadAll(textfile.NewReader(bytes.NewReader(content)))
	if err != nil {
		return nil, err
	}
	if !utf8.Valid(text) || bytes.IndexByte(text, 0) >= 0 {
		return nil, errors.New("it is not UTF-8 text: save it as text or CSV, in UTF-8")
	}
	var ids []string
	if isJSON(text) {
		ids, err = fromJSON(text)
	} else {
		ids, err = fromLines(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(text)))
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

// isJSON tells JSON from an id that begins with a bracket, as a GUID from Windows does.
func isJSON(text []byte) bool {
	return regexp.MustCompile(`^\s*(\{\s*"|\[\s*([{"\]]|\d+\s*[,\]]))`).Match(text)
}

// fromJSON reads arrays, or values one after another. Each is an id, or an object that has one.
func fromJSON(text []byte) ([]string, error) {
	var ids []string
	dec := jsontext.NewDecoder(bytes.NewBuffer(text))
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

func fromLines(text string) ([]string, error) {
	lines := strings.Split(text, "\n")
	for i, line := range lines[:min(len(lines), headerLines)] {
		rows := lines[i+1:]
		for _, separator := range ",;\t|" {
			header, _ := cellsOf(line, separator).Read() // what is not CSV is no header
			column := idColumn(header)
			if len(header) > 1 && column >= 0 {
				return fromColumn(rows, separator, column)
			}
		}
		if strings.HasPrefix(line, "ID  ") && strings.TrimSpace(line) != "ID" {
			return fromListing(rows, line), nil
		}
	}
	var ids []string
	for _, line := range lines {
		id := unquoted(line)
		if len(ids) > 0 || id != "" {
			ids = append(ids, id)
		}
	}
	if len(ids) > 0 && idColumn(ids[:1]) == 0 {
		return ids[1:], nil
	}
	return ids, nil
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

func cellsOf(text string, separator rune) *csv.Reader {
	r := csv.NewReader(strings.NewReader(text))
	r.Comma = separator
	r.FieldsPerRecord = -1
	r.TrimLeadingSpace = separator != '\t'
	return r
}

func fromColumn(rows []string, separator rune, column int) ([]string, error) {
	var ids []string
	r := cellsOf(strings.Join(rows, "\n"), separator)
	for {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			return ids, nil
		}
		if err != nil {
			return nil, fmt.Errorf("counting from below its header: %w", err)
		}
		if column < len(cells) {
			ids = append(ids, strings.TrimSpace(cells[column]))
		}
	}
}

// fromListing reads the first column of a table that a command printed. An id may hold spaces, so a cell
// ends only at a gap that reaches the second column, which moves right as a long listing goes on.
func fromListing(rows []string, header string) []string {
	const gap = "  "
	second := len(header) - len(strings.TrimLeft(header[len("ID"):], " "))
	var ids []string
	for _, row := range rows {
		runes := []rune(row)
		least := min(second-len(gap), len(runes))
		rest, _, _ := strings.Cut(string(runes[least:]), gap)
		if !strings.HasPrefix(row, "Dry run, ") { // which follows the table of a dry run
			ids = append(ids, strings.TrimSpace(string(runes[:least])+rest))
		}
	}
	return ids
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
	cells, err := cellsOf(line, ',').Read()
	if err == nil && len(cells) == 1 {
		return cells[0]
	}
	return line
}
