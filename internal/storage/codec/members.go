package codec

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Lenient lets repeated names and broken Unicode through an envelope, so that
// whoever decodes the payload can say what is wrong and still store it whole.
var Lenient = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Member is one member of a JSON object.
type Member struct {
	Name  string
	Value jsontext.Value // a slice of the object's own text
}

// scanner reads JSON text in place.
type scanner struct {
	jsontext.Decoder
	buffer bytes.Buffer
	text   []byte
	deep   bool // past maxDepth
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func newScanner(text []byte) *scanner {
	s := scanners.Get().(*scanner)
	s.reset(text)
	return s
}

func (s *scanner) reset(text []byte) {
	s.text = text
	s.buffer = *bytes.NewBuffer(text)
	s.deep = tooDeep(text)
	s.Reset(&s.buffer, Lenient)
}

func (s *scanner) close() {
	s.reset(nil)
	scanners.Put(s)
}

func (s *scanner) enterObject() error {
	open, err := s.ReadToken()
	if err == nil && open.Kind() != '{' {
		return errors.New("expected a JSON object")
	}
	return err
}

// name reads the next member's name. At the end of the object, more is false.
func (s *scanner) name() (name string, more bool, err error) {
	token, err := s.ReadToken()
	if err != nil || token.Kind() == '}' {
		return "", false, err
	}
	return token.String(), true, nil
}

func (s *scanner) value() (jsontext.Value, error) {
	if s.deep { // ReadValue is quicker, but takes stack for each level
		start := s.valueStart()
		err := s.SkipValue()
		if err != nil {
			return nil, err
		}
		end := int(s.InputOffset())
		return s.text[start:end:end], nil
	}
	value, err := s.ReadValue()
	end := int(s.InputOffset())
	return s.text[end-len(value) : end : end], err
}

// Members yields an object's members. If the caller stops early, the rest is never read.
func Members(object []byte) iter.Seq2[Member, error] {
	return func(yield func(Member, error) bool) {
		s := newScanner(object)
		defer s.close()
		err := s.enterObject()
		for more := true; err == nil && more; {
			var f Member
			f.Name, more, err = s.name()
			if more {
				f.Value, err = s.value()
				if err == nil && !yield(f, nil) {
					return
				}
			}
		}
		if err == nil && len(bytes.TrimSpace(object[s.InputOffset():])) > 0 {
			err = errors.New("unexpected text after the JSON object")
		}
		if err != nil {
			yield(Member{}, err)
		}
	}
}

// Lookup returns the value at a path of names, in any letter case. Nothing
// after it is read.
func Lookup(object []byte, path ...string) (jsontext.Value, error) {
	s := newScanner(object)
	defer s.close()
	err := s.seek(path...)
	if err != nil {
		return nil, err
	}
	return s.value()
}

// seek reads up to the value at a path of names.
func (s *scanner) seek(path ...string) error {
	for _, want := range path {
		err := s.enterObject()
		for err == nil {
			name, more, nameErr := s.name()
			if nameErr == nil && !more {
				return fmt.Errorf("it has no %s", strings.Join(path, "."))
			}
			err = nameErr
			if err != nil || strings.EqualFold(name, want) {
				break
			}
			_, err = s.value()
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// valueStart returns where the value of the member just named begins.
func (s *scanner) valueStart() int {
	return len(s.text) - len(bytes.TrimLeft(s.text[s.InputOffset():], ": \t\r\n"))
}

// Around is a JSON object's text, cut around the value of one member.
type Around struct {
	Object               []byte
	Before, Value, After []byte
}

// Extract is Lookup for an object, one of whose members it decodes on the way,
// as Unmarshal would. That saves scanning the member first to find its end.
func Extract(text []byte, member string, into any, path ...string) (Around, error) {
	s := newScanner(text)
	defer s.close()
	if s.deep {
		return Around{}, errTooDeep
	}
	err := s.seek(path...)
	if err != nil {
		return Around{}, err
	}
	start := s.valueStart()
	outside := s.StackDepth()
	err = s.seek(member)
	if err != nil {
		return Around{}, err
	}
	from := s.valueStart()
	err = json.UnmarshalDecode(&s.Decoder, into, optionsFor(into))
	to := s.InputOffset()
	for err == nil && s.StackDepth() > outside {
		_, err = s.ReadToken()
	}
	if err != nil {
		return Around{}, err
	}
	end := s.InputOffset()
	return Around{text[start:end:end], text[start:from:from], text[from:to:to], text[to:end:end]}, nil
}

// Text returns the content of a JSON string, and "" for null.
func Text(v jsontext.Value) (string, error) {
	switch v.Kind() {
	case 'n':
		return "", nil
	case '"':
		text, err := jsontext.AppendUnquote(make([]byte, 0, 128), v)
		return string(text), err
	}
	return "", errors.New("must be a string")
}
