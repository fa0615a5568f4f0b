package cli

import (
	"bufio"
	"cmp"
	"io"
	"iter"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/internal/tools/terminal"
)

// jsonFlag is embedded by every listing.
type jsonFlag struct {
	JSON bool `help:"Print one JSON array."`
}

// listing prints items as they arrive, so its memory does not grow with their number.
type listing[T any] struct {
	Header []string
	Row    func(T) []string // an item's cells; they are made safe for a terminal here
}

// afterProgress is output that ends a line of progress when it begins.
type afterProgress struct {
	out      io.Writer
	progress *terminal.Progress
}

func (a afterProgress) Write(text []byte) (int, error) {
	a.progress.Done()
	return a.out.Write(text)
}

// sampleRows is how many rows are read ahead to choose the columns' widths.
const sampleRows = 200

// print writes a table, or one JSON array of the items themselves. It stops at
// the first error, and then leaves the array open so that no reader takes it for whole.
func (l listing[T]) print(out io.Writer, format jsonFlag, items iter.Seq2[T, error]) error {
	w := bufio.NewWriter(out)
	write := l.table
	if format.JSON {
		write = l.array
	}
	return cmp.Or(write(w, items), w.Flush())
}

func (l listing[T]) array(w *bufio.Writer, items iter.Seq2[T, error]) error {
	separator := "[\n"
	end := "[\n]\n"
	for item, err := range items {
		if err != nil {
			return err
		}
		text, err := json.Marshal(item, json.Deterministic(true), codec.Lenient)
		if err != nil {
			return err
		}
		_, err = w.WriteString(separator + terminal.JSON(string(text)))
		if err != nil {
			return err
		}
		separator = ",\n"
		end = "\n]\n"
	}
	_, err := w.WriteString(end)
	return err
}

func (l listing[T]) table(w *bufio.Writer, items iter.Seq2[T, error]) error {
	t := table{w: w}
	t.add(l.Header)
	for item, err := range items {
		if err != nil {
			return cmp.Or(err, t.flush())
		}
		t.add(l.Row(item))
		if len(t.rows) >= sampleRows {
			err := t.flush()
			if err != nil {
				return err
			}
		}
	}
	return t.flush()
}

// table aligns rows. Its columns keep their widths from one flush to the next, or grow.
type table struct {
	w      io.Writer
	widths []int
	rows   [][]string
}

func (t *table) add(cells []string) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		row[i] = terminal.Line(cell)
		t.widths[i] = max(t.widths[i], utf8.RuneCountInString(row[i]))
	}
	t.rows = append(t.rows, row)
}

func (t *table) flush() error {
	var text strings.Builder
	for _, row := range t.rows {
		for i, cell := range row {
			text.WriteString(cell)
			if i < len(row)-1 {
				text.WriteString(strings.Repeat(" ", t.widths[i]-utf8.RuneCountInString(cell)+2))
			}
		}
		text.WriteByte('\n')
	}
	t.rows = t.rows[:0]
	_, err := io.WriteString(t.w, text.String())
	return err
}
