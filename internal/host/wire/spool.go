package wire

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/storage/codec"
)

var (
	// ErrNotABatch reports that a request's data is not an array.
	ErrNotABatch = errors.New("the request is not for a batch")

	errTooLarge = errors.New("one message of the batch, or its metadata, is over the limit of a request")
)

// Spooled is the request for a batch that is too large to hold in memory. The host
// limits how many messages a batch has, and not how many bytes.
type Spooled struct {
	file    io.ReaderAt
	binding string
	// bounds holds the offset of the bracket or comma before each body, and of the last bracket.
	bounds   []int64
	whole    Metadata
	arrays   map[string][]jsontext.Value
	function string
}

// ReadSpooled finds the bodies in a batch's request, and keeps the rest of it in memory.
// Neither that nor any one body may be over the limit.
func ReadSpooled(file io.ReaderAt, size int64, binding string, limit int64) (*Spooled, error) {
	name, err := seekData(io.NewSectionReader(file, 0, size), binding)
	if err != nil {
		return nil, err
	}
	s := &Spooled{file: file, binding: binding, whole: Metadata{}, arrays: map[string][]jsontext.Value{}}
	s.bounds, err = findBodies(io.NewSectionReader(file, name, size-name), name, limit)
	if err != nil {
		return nil, err
	}
	open := s.bounds[0]
	shut := s.bounds[len(s.bounds)-1]
	if size-(shut-open) > limit {
		return nil, errTooLarge
	}
	rest, err := io.ReadAll(io.MultiReader(io.NewSectionReader(file, 0, open+1), io.NewSectionReader(file, shut, size-shut)))
	if err != nil {
		return nil, err
	}
	return s, s.readMetadata(rest)
}

// seekData returns where the binding's name ends in a request.
func seekData(request io.Reader, binding string) (int64, error) {
	decoder := jsontext.NewDecoder(request, codec.Lenient)
	for {
		token, err := decoder.ReadToken()
		if err != nil {
			return 0, fmt.Errorf("no %s in Data: %w", binding, err)
		}
		if token.Kind() == '"' && strings.EqualFold(string(decoder.StackPointer()), "/Data/"+binding) {
			return decoder.InputOffset(), nil
		}
	}
}

// findBodies reads up to the end of an array of base64, which has no bracket or comma of its own, however it is escaped.
func findBodies(text io.Reader, offset, limit int64) (bounds []int64, _ error) {
	reader := bufio.NewReaderSize(text, 64<<10)
	for last := offset; offset-last <= limit; offset++ {
		c, err := reader.ReadByte()
		switch {
		case err != nil:
			return nil, fmt.Errorf("a batch must be an array of base64: %w", err)
		case len(bounds) == 0 && c == '[', len(bounds) > 0 && c == ',':
			bounds = append(bounds, offset)
			last = offset
		case len(bounds) > 0 && c == ']':
			return append(bounds, offset), nil
		case len(bounds) == 0 && !strings.ContainsRune(": \t\r\n\"", rune(c)):
			return nil, ErrNotABatch
		}
	}
	return nil, errTooLarge
}

func (s *Spooled) readMetadata(request []byte) error {
	s.function = About(request, "sys", "MethodName")
	object, err := codec.Lookup(request, "Metadata")
	if err != nil {
		return err
	}
	for member, err := range codec.Members(object) {
		if err != nil {
			return err
		}
		if member.Name == "sys" {
			continue
		}
		if strings.HasSuffix(member.Name, arraySuffix) {
			var values []jsontext.Value
			notArray := json.Unmarshal(inside(member.Value), &values, codec.Lenient)
			if notArray == nil {
				s.arrays[member.Name] = values
				continue
			}
		}
		s.whole[member.Name] = slices.Clone(member.Value)
	}
	return nil
}

// Parts yields the batch in order, as the requests that the host would have made for
// smaller batches. The bodies of each fit in so many bytes, unless there is only one.
func (s *Spooled) Parts(bytesEach int64) iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		count := len(s.bounds) - 1
		for from := 0; from < count; {
			to := from + 1
			for to < count && s.bounds[to+1]-s.bounds[from] <= bytesEach {
				to++
			}
			if !yield(s.part(from, to)) {
				return
			}
			from = to
		}
	}
}

func (s *Spooled) part(from, to int) ([]byte, error) {
	bodies := make([]byte, s.bounds[to]-s.bounds[from]-1)
	_, err := s.file.ReadAt(bodies, s.bounds[from]+1)
	if err != nil {
		return nil, err
	}
	for name, values := range s.arrays {
		var own [][]byte
		for _, value := range values[min(from, len(values)):min(to, len(values))] {
			own = append(own, value)
		}
		s.whole[name] = encodeArray(own)
	}
	return Request(s.function, s.binding, bytes.Join([][]byte{[]byte(`"[`), bodies, []byte(`]"`)}, nil), s.whole), nil
}
