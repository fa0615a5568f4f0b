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
	"iter"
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
	"github.com/onceward/onceward/internal/storage/seq"
)

// headBytes is how much of a list is looked at to tell its form.
const headBytes = 64 << 10

// maxLineBytes is far more than a line of a listing takes.
const maxLineBytes = 4 << 20

var errNotText = errors.New("it is not UTF-8 text: save it as text or CSV, in UTF-8")

// Read yields the ids in a file, and holds none of them. A fault may come after many ids, so act on none
// before the last. A list with no ids is an error, so that nothing can take it for "all".
func Read(file io.Reader) iter.Seq2[string, error] {
	return seq.From(func(yield func(string) bool) error {
		empty := true
		err := read(bufio.NewReaderSize(asLines(file), headBytes), func(id string) bool {
			empty = empty && id == ""
			return id == "" || yield(id)
		})
		switch {
		case errors.Is(err, encoding.ErrInvalidUTF8):
			return errNotText
		case err == nil && empty:
			return errors.New("it holds no ids")
		}
		return err
	})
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

func read(text *bufio.Reader, yield func(string) bool) error {
	head, err := text.Peek(headBytes)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case bytes.IndexByte(head, 0) >= 0:
		return errNotText
	case isJSON(head):
		return fromJSON(text, yield)
	}
	return fromText(text, string(head), yield)
}

// isJSON tells JSON from an id that begins with a bracket, as a GUID from Windows does.
func isJSON(text []byte) bool {
	return regexp.MustCompile(`^\s*(\{\s*"|\[\s*([{"\]]|\d+\s*[,\]]))`).Match(text)
}

// fromJSON reads arrays, or values one after another. Each is an id, or an object that has one.
func fromJSON(text io.Reader, yield func(string) bool) error {
	dec := jsontext.NewDecoder(text)
	items := 0
	for {
		if dec.PeekKind() == '[' || dec.PeekKind() == ']' {
			_, err := dec.ReadToken()
			if err != nil {
				return fmt.Errorf("its JSON is damaged: %w", err)
			}
			continue
		}
		item, err := dec.ReadValue()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("its JSON is damaged or cut short: %w", err)
		}
		items++
		id, err := idOf(item)
		if err != nil {
			return fmt.Errorf("item %d: %w", items, err)
		}
		if !yield(id) {
			return nil
		}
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
func fromText(text *bufio.Reader, head string, yield func(string) bool) error {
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
				return fromColumn(text, separator, column, yield)
			}
		}
		if strings.HasPrefix(line, "ID  ") && strings.TrimSpace(line) != "ID" {
			_, _ = text.Discard(passed)
			return fromLines(text, listedUnder(line), yield)
		}
		if line != "" {
			lines++
		}
		if lines == headerLines {
			break
		}
	}
	first := true
	return fromLines(text, unquoted, func(id string) bool {
		isHeader := first && idColumn([]string{id}) == 0
		first = false
		return isHeader || yield(id)
	})
}

// fromLines yields the id in each line that has one.
func fromLines(text io.Reader, idIn func(line string) string, yield func(string) bool) error {
	lines := bufio.NewScanner(text)
	lines.Buffer(nil, maxLineBytes)
	for lines.Scan() {
		id := idIn(lines.Text())
		if id != "" && !yield(id) {
			return nil
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("it has a line of more than %d MiB: put each id on a line of its own", maxLineBytes>>20)
	}
	return lines.Err()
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

func fromColumn(text io.Reader, separator rune, column int, yield func(string) bool) error {
	r := cellsOf(text, separator)
	for rows := 0; ; rows++ {
		cells, err := r.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return fmt.Errorf("after %d rows below its header: %w", rows, cmp.Or(errors.Unwrap(err), err))
		}
		if column < len(cells) && !yield(strings.TrimSpace(cells[column])) {
			return nil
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
