// Package backup copies a whole store to a file, and from that file to an empty store of any kind.
//
// file.go is the format. export.go writes it, with the help of settle.go on a store that
// has no snapshots. import.go checks it, and then loads it.
package backup

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/config/textfile"
	"github.com/onceward/onceward/internal/storage/rowjson"
	"github.com/onceward/onceward/store"
)

// A file is lines of JSON: a Header, one line for each row, and an End. The checksum
// covers the lines before the last, without the blank lines and the space around them.
// So a file survives a tool that changes its line endings or its encoding.

const fileVersion = 1

// maxLineBytes holds the largest row, even if JSON escapes every character of it.
const maxLineBytes = 8 << 20

// Header is a file's first line.
type Header struct {
	Version  int       `json:"oncewardExport"`
	OwnTable string    `json:"ownTable"` // the name of the framework's table, which some rows refer to
	Began    time.Time `json:"began"`
	Snapshot bool      `json:"snapshot"` // all the rows are as they were at one moment
}

// End is a file's last line.
type End struct {
	Rows   int    `json:"rows"`
	SHA256 string `json:"sha256"`

	// Unsettled counts the partitions that changed during every read of them, and
	// UnsettledNames lists the first few.
	Unsettled      int      `json:"unsettled,omitzero"`
	UnsettledNames []string `json:"unsettledNames,omitempty"`
}

// Summary is what a file says of itself.
type Summary struct {
	Header
	End
}

// line is any line after the header.
type line struct {
	Table     string         `json:"table,omitzero"`
	Partition string         `json:"partition,omitzero"`
	Key       string         `json:"key,omitzero"`
	Columns   jsontext.Value `json:"columns,omitzero"`
	End       *End           `json:"end,omitzero"`
}

// record is a row and where it belongs.
type record struct {
	partition store.Partition
	row       store.Row
}

func (r record) upsert() store.Op {
	return store.Op{Action: store.Upsert, Key: r.row.Key, Columns: r.row.Columns}
}

// validate reports a row that no store would accept.
func (r record) validate() error {
	err := r.partition.Validate()
	if err != nil {
		return err
	}
	return r.upsert().Validate()
}

// writeLine writes one value as a line.
func writeLine[T Header | line](to io.Writer, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	_, err = to.Write(append(text, '\n'))
	return err
}

// writeRecord refuses a row that could not be imported, since that would spoil the whole file.
func writeRecord(to io.Writer, r record) error {
	err := r.validate()
	if err != nil {
		return fmt.Errorf("the table %s has a row that could not be imported, so name the app's tables with --table: %w", r.partition.Table, err)
	}
	return writeLine(to, line{Table: r.partition.Table, Partition: r.partition.Key, Key: r.row.Key, Columns: rowjson.Columns(r.row.Columns)})
}

// reader reads a file once, from its start.
type reader struct {
	Summary

	lines  *bufio.Scanner
	number int // of the last line that was read
	sum    hash.Hash
}

// newReader reads the header.
func newReader(file io.Reader) (*reader, error) {
	r := &reader{lines: bufio.NewScanner(textfile.NewReader(file)), sum: sha256.New()}
	r.lines.Buffer(nil, maxLineBytes)
	text, err := r.next()
	if errors.Is(err, io.EOF) {
		return nil, errors.New("it is empty")
	}
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(text, &r.Header)
	if err != nil || r.Version == 0 {
		return nil, fmt.Errorf("line %d is not the header that onceward export writes first, on one line", r.number)
	}
	if r.Version != fileVersion {
		return nil, fmt.Errorf("it is version %d of the format, and this release reads version %d", r.Version, fileVersion)
	}
	r.count(text)
	return r, nil
}

// next returns the next line that is not blank, or io.EOF.
func (r *reader) next() ([]byte, error) {
	for r.lines.Scan() {
		r.number++
		text := bytes.TrimSpace(r.lines.Bytes())
		if len(text) > 0 {
			return text, r.lines.Err() // after a failed read, the text is only part of a line
		}
	}
	err := r.lines.Err()
	if err != nil {
		return nil, fmt.Errorf("line %d: %w", r.number+1, err)
	}
	return nil, io.EOF
}

func (r *reader) count(text []byte) {
	r.sum.Write(text)
	r.sum.Write([]byte{'\n'})
}

// each calls visit with every row. It returns nil only if the file is whole, which
// it knows only at the end.
func (r *reader) each(visit func(record) error) error {
	for rows := 0; ; rows++ {
		text, err := r.next()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("it is cut short: it stops after %d rows, without the line that ends an export", rows)
		}
		if err != nil {
			return err
		}
		found, end, err := parse(text)
		if err != nil {
			return fmt.Errorf("line %d is damaged: %w", r.number, err)
		}
		if end != nil {
			return r.finish(*end, rows)
		}
		r.count(text)
		err = visit(found)
		if err != nil {
			return err
		}
	}
}

// parse reads a line, which is a row or else the end.
func parse(text []byte) (record, *End, error) {
	var l line
	err := json.Unmarshal(text, &l)
	if err != nil || l.End != nil {
		return record{}, l.End, err
	}
	row, err := rowjson.Decode(l.Columns)
	if err != nil {
		return record{}, nil, err
	}
	found := record{partition: store.Partition{Table: l.Table, Key: l.Partition}, row: store.Row{Key: l.Key, Columns: row.Columns}}
	return found, nil, found.validate()
}

func (r *reader) finish(end End, rows int) error {
	if end.Rows != rows {
		return fmt.Errorf("it has %d rows, and its last line says that it had %d", rows, end.Rows)
	}
	if end.SHA256 != hex.EncodeToString(r.sum.Sum(nil)) {
		return errors.New("its checksum is wrong, so it has been changed or damaged since it was exported")
	}
	_, err := r.next()
	if err == nil {
		return fmt.Errorf("line %d follows the end of the export", r.number)
	}
	if !errors.Is(err, io.EOF) {
		return err
	}
	r.End = end
	return nil
}
