// Package deadletter turns Event Grid's dead-letter files into jobs. read.go and
// letter.go know the files' layouts, import.go stores their events, and inbox.go
// is the built-in function that empties the dead-letter container.
package deadletter

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/config/textfile"
	"github.com/onceward/onceward/internal/storage/codec"
)

// maxEntryBytes bounds the text of one dead letter: a 1 MB event, deeply indented.
const maxEntryBytes = 16 << 20

var errEntryTooLong = fmt.Errorf("it is over the limit of %d MiB of text", maxEntryBytes>>20)

// Fault is what is wrong with a file's content. Reading it again cannot help.
type Fault struct {
	// Entry is counted from 1. It is zero if the fault is about the whole file.
	Entry int
	Err   error
}

// Error says which entry is at fault, and why.
func (f *Fault) Error() string {
	if f.Entry == 0 {
		return f.Err.Error()
	}
	return fmt.Sprintf("entry %d: %v", f.Entry, f.Err)
}

// Unwrap returns the cause.
func (f *Fault) Unwrap() error { return f.Err }

// Read streams the dead letters in a file: an array, one object, or any run of
// those. A bad entry is yielded as a *Fault and the rest follow, as far as the
// text is JSON. Any other error comes from r, and is the last thing yielded.
func Read(r io.Reader) iter.Seq2[Letter, error] { return read(r, split) }

// ReadEvents is Read for a file that may also hold events as they were published, which have no diagnostics.
func ReadEvents(r io.Reader) iter.Seq2[Letter, error] {
	return read(r, func(entry jsontext.Value) (Letter, error) {
		letter, notDead := split(entry)
		if notDead == nil {
			return letter, nil
		}
		err := entry.Compact()
		if err == nil && len(entry) > maxEventBytes {
			err = fmt.Errorf("it is over the limit of %d MiB", maxEventBytes>>20)
		}
		return Letter{Event: entry}, err
	})
}

func read(r io.Reader, letterOf func(jsontext.Value) (Letter, error)) iter.Seq2[Letter, error] {
	return func(yield func(Letter, error) bool) {
		in := &source{r: textfile.NewReader(r)}
		dec := jsontext.NewDecoder(in, codec.Lenient)
		for n := 1; ; n++ {
			in.allowance = maxEntryBytes
			entry, err := codec.NextEntry(dec)
			switch {
			case in.failed != nil:
				yield(Letter{}, in.failed)
				return
			case errors.Is(err, io.EOF) && dec.InputOffset() == 0:
				yield(Letter{}, &Fault{Err: errors.New("the file is empty")})
				return
			case errors.Is(err, io.EOF):
				return
			case err != nil:
				yield(Letter{}, &Fault{n, notJSON(err)})
				return
			}
			letter, err := letterOf(bytes.Clone(entry))
			if err != nil {
				err = &Fault{n, err}
			}
			if !yield(letter, err) {
				return
			}
		}
	}
}

func notJSON(err error) error {
	if errors.Is(err, errEntryTooLong) {
		return errEntryTooLong
	}
	err = codec.NameLimit(err)
	bad, ok := errors.AsType[*jsontext.SyntacticError](err)
	if ok {
		return fmt.Errorf("not JSON at byte %d: %w", bad.ByteOffset, bad.Err)
	}
	return fmt.Errorf("not JSON: %w", err)
}

// source bounds what the decoder may buffer, and keeps a failure to read apart
// from a fault in what was read: a download that broke off is not a short file.
type source struct {
	r         io.Reader
	allowance int
	failed    error
}

// Read fills p if it can. The decoder moves all of an unfinished entry after each
// read, so many short reads of a long entry would take quadratic time.
func (s *source) Read(p []byte) (n int, err error) {
	if s.allowance <= 0 {
		return 0, errEntryTooLong
	}
	for p = p[:min(len(p), s.allowance)]; n < len(p) && err == nil; {
		var more int
		more, err = s.r.Read(p[n:])
		n += more
	}
	s.allowance -= n
	if err != nil && !errors.Is(err, io.EOF) {
		s.failed = err
	}
	return n, err
}
