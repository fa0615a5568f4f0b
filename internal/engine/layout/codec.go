package layout

import (
	"errors"
	"fmt"
	"iter"
	"strings"

	"github.com/onceward/onceward/internal/config/redact"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// Encode turns one of this package's records into columns.
func Encode[T any](record *T) store.Columns {
	row, err := codec.EncodeRow(record)
	if err != nil {
		panic(err) // These types always encode.
	}
	row.Columns[formatColumn] = store.Int32(Format)
	return row.Columns
}

// ErrUnreadable reports a row that is of another format, or damaged.
var ErrUnreadable = errors.New("cannot read row")

// Decode reads one of this package's records. It refuses a row from a newer build,
// which the caller must leave alone: after a rollback it is still somebody's work.
func Decode[T any](row store.Row) (record T, err error) {
	format := row.Columns[formatColumn].Int()
	if format != Format {
		return record, fmt.Errorf("%w %q: it is in format %d, and this build of Onceward reads format %d", ErrUnreadable, row.Key, format, Format)
	}
	err = codec.DecodeRow(row.Columns, &record)
	if err != nil {
		return record, fmt.Errorf("%w %q: %w", ErrUnreadable, row.Key, err)
	}
	return record, nil
}

// Records decodes rows. One that cannot be read is yielded as an error, and the rest follow.
func Records[T any](rows iter.Seq2[store.Row, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for row, err := range rows {
			var record T
			if err == nil {
				record, err = Decode[T](row)
			}
			if !yield(record, err) {
				return
			}
		}
	}
}

// maxClipBytes is how much of a text Clip keeps.
const maxClipBytes = 1000

// Clip makes text from outside fit a column. It takes out secrets, first, since a
// cut could leave one unrecognisable. It replaces control characters, each of
// which would take six characters as JSON.
func Clip(text string) string {
	text = redact.Text(text)
	if len(text) > maxClipBytes {
		text = text[:maxClipBytes] + "..."
	}
	return strings.Map(func(r rune) rune {
		if r < ' ' && r != '\n' && r != '\t' {
			return '?'
		}
		return r
	}, strings.ToValidUTF8(text, "?"))
}
