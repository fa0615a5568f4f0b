package chatapi

import (
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/handlers/chat"
	"github.com/onceward/onceward/internal/config/textfile"
	"github.com/onceward/onceward/internal/storage/codec"
)

const (
	// maxBodyBytes holds the largest room.
	maxBodyBytes = 4 << 20

	defaultPageSize = 100
	maxPageSize     = 1_000
)

// invalid makes a failed validation the caller's answer. It returns nil for nil.
func invalid(err error) error {
	if err == nil {
		return nil
	}
	return newProblem(http.StatusUnprocessableEntity, err.Error())
}

func malformed(format string, args ...any) error {
	return newProblem(http.StatusBadRequest, fmt.Sprintf(format, args...))
}

// checkPath validates the ids in a path. The host leaves a slash in one escaped, so it puts those back.
func checkPath(r *http.Request) error {
	for _, name := range []string{"room", "user", "session", "id"} {
		value := chat.UnescapeSlashes(r.PathValue(name))
		if value == "" {
			continue
		}
		err := chat.ValidateID("the path's "+name, value)
		if err != nil {
			return malformed("%v", err)
		}
		r.SetPathValue(name, value)
	}
	return nil
}

// decode reads a request's JSON object, in UTF-8 or with any byte order mark, and validates it.
func decode[T any](r *http.Request, validate func(T) error) (T, error) {
	var body *T
	if r.ContentLength > maxBodyBytes {
		return *new(T), newProblem(http.StatusRequestEntityTooLarge, fmt.Sprintf("the body is over the limit of %d bytes (4 MiB)", maxBodyBytes))
	}
	err := json.UnmarshalRead(textfile.NewReader(r.Body), &body, json.MatchCaseInsensitiveNames(true))
	wrongType, _ := errors.AsType[*json.SemanticError](err)
	switch {
	case err == nil && body != nil:
		return *body, invalid(validate(*body))
	case wrongType != nil && wrongType.JSONPointer != "":
		err = invalid(fmt.Errorf("%s must be %s", wrongType.JSONPointer[1:], describe(wrongType.GoType)))
	case err == nil, wrongType != nil:
		err = malformed("the body must be a JSON object")
	default:
		err = malformed("the body is not valid JSON: %v", codec.NameLimit(err))
	}
	return *new(T), err
}

// instant is a time in any usual spelling that has a zone. Without one, it could be any of many.
type instant struct{ utc time.Time }

// UnmarshalText implements encoding.TextUnmarshaler.
func (i *instant) UnmarshalText(text []byte) error {
	_, err := event.ParseTime(strings.TrimSpace(string(text)) + "Z")
	if err == nil {
		return errors.New("it has no zone")
	}
	at, err := event.ParseTime(string(text))
	i.utc = at.UTC()
	return err
}

// describe names a field's type as the caller knows it.
func describe(t reflect.Type) string {
	if t == reflect.TypeFor[instant]() {
		return "an RFC 3339 time with its zone, such as 2030-01-31T09:00:00Z"
	}
	return map[reflect.Kind]string{
		reflect.String: "a string", reflect.Int: "a whole number", reflect.Bool: "true or false",
		reflect.Slice: "an array", reflect.Struct: "an object",
	}[t.Kind()]
}

// cursor reads ?limit= and ?after=. A limit above the largest page gives that page.
func cursor(r *http.Request, isID func(string) bool) (chat.Cursor, error) {
	query := r.URL.Query()
	c := chat.Cursor{After: query.Get("after"), Limit: defaultPageSize}
	if c.After != "" && !isID(c.After) {
		return c, malformed("after must be the next of an earlier page")
	}
	text := query.Get("limit")
	if text != "" {
		limit, err := strconv.Atoi(text)
		if err != nil || limit < 1 {
			return c, malformed("limit must be a whole number from 1 to %d", maxPageSize)
		}
		c.Limit = min(limit, maxPageSize)
	}
	return c, nil
}
