package wire

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
)

// Large is the request for one message that is too large to hold in memory.
type Large struct {
	// Emptied is the same request, for a message with no body.
	Emptied []byte

	file       io.ReaderAt
	start, end int64 // These are the offsets of the body's base64.
}

// ReadLarge finds the body in a request. The rest of the request may not be over the limit.
func ReadLarge(file io.ReaderAt, size int64, binding string, limit int64) (*Large, error) {
	name, err := seekData(io.NewSectionReader(file, 0, size), binding)
	if err != nil {
		return nil, err
	}
	l := &Large{file: file}
	l.start, err = afterQuote(file, name, size)
	if err != nil {
		return nil, err
	}
	closed, err := afterQuote(file, l.start, size)
	if err != nil {
		return nil, err
	}
	l.end = closed - 1
	if size-(l.end-l.start) > limit {
		return nil, errTooLarge
	}
	l.Emptied, err = io.ReadAll(io.MultiReader(io.NewSectionReader(file, 0, l.start), io.NewSectionReader(file, l.end, size-l.end)))
	return l, err
}

// Body reads the message's bytes from their start.
func (l *Large) Body() io.Reader {
	return base64.NewDecoder(base64.StdEncoding, bufio.NewReader(io.NewSectionReader(l.file, l.start, l.end-l.start)))
}

// afterQuote returns the place that follows the next quotation mark. Base64 has none of its own.
func afterQuote(file io.ReaderAt, from, size int64) (int64, error) {
	reader := bufio.NewReaderSize(io.NewSectionReader(file, from, size-from), 64<<10)
	for {
		passed, err := reader.ReadSlice('"')
		from += int64(len(passed))
		if err == nil {
			return from, nil
		}
		if !errors.Is(err, bufio.ErrBufferFull) {
			return 0, fmt.Errorf("a message must be a string of base64: %w", err)
		}
	}
}
