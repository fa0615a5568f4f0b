package codec

import (
	"bytes"
	"cmp"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// Whole is a result as a handler would see it.
type Whole struct {
	JSON    jsontext.Value // with a zero in each field that was left out
	LeftOut []string       // those fields, as paths
	Blank   bool           // it is an object or a text, and holds nothing but zeros
}

// zeros has the zero value of each leaf that is not a number.
var zeros = map[string]string{
	`"string"`: `""`, `"base64"`: `""`, `"boolean"`: "false", `"time"`: `"0001-01-01T00:00:00Z"`, anyValue: "null",
}

// Complete fills in a result that has passed Check.
func (s ResultShape) Complete(result jsontext.Value) Whole {
	var c completion
	whole := c.value(jsontext.Value(s), bytes.TrimSpace(result), "")
	canBeBlank := s == `"string"` || isStructShape(jsontext.Value(s)) && !s.IsEmpty()
	return Whole{JSON: whole, LeftOut: c.leftOut, Blank: canBeBlank && !c.says}
}

type completion struct {
	leftOut []string
	says    bool // some value is not a zero
}

// value completes one value, which is nil if it was left out. A null counts as left out where it would become a zero.
func (c *completion) value(shape, value jsontext.Value, path string) jsontext.Value {
	zero := zeroOf(shape)
	switch {
	case value == nil, value.Kind() == 'n' && shape.Kind() == '"' && zero != "null":
		c.leftOut = append(c.leftOut, strings.TrimPrefix(path, "."))
		return jsontext.Value(zero)
	case value.Kind() == '{' && isStructShape(shape):
		return c.fields(shape, membersOf(value), path)
	case value.Kind() == '{' && shape.Kind() == '{':
		return c.entries(membersOf(shape)[0].Value, membersOf(value), path)
	case value.Kind() == '[' && shape.Kind() == '[':
		return c.items(shape[1:len(shape)-1], value, path)
	}
	c.says = c.says || string(value) != zero && value.Kind() != 'n'
	return value
}

func (c *completion) fields(shape jsontext.Value, given []Member, path string) jsontext.Value {
	fields := membersOf(shape)
	for i, field := range fields {
		var found jsontext.Value
		for _, member := range given {
			if member.Name == field.Name || found == nil && strings.EqualFold(member.Name, field.Name) {
				found = member.Value
			}
		}
		fields[i].Value = c.value(field.Value, found, path+"."+field.Name)
	}
	return objectOf(fields)
}

func (c *completion) entries(element jsontext.Value, entries []Member, path string) jsontext.Value {
	for i, entry := range entries {
		c.says = true
		entries[i].Value = c.value(element, entry.Value, path+"."+entry.Name)
	}
	return objectOf(entries)
}

func (c *completion) items(element, array jsontext.Value, path string) jsontext.Value {
	var given []jsontext.Value
	_ = Unmarshal(array, &given) // Check has decoded it
	items := make([]string, len(given))
	for i, item := range given {
		c.says = true
		items[i] = string(c.value(element, item, fmt.Sprintf("%s[%d]", path, i)))
	}
	return jsontext.Value("[" + strings.Join(items, ",") + "]")
}

func zeroOf(shape jsontext.Value) string {
	switch {
	case isStructShape(shape):
		return string(new(completion).fields(shape, nil, ""))
	case shape.Kind() != '"':
		return "null"
	}
	return cmp.Or(zeros[string(shape)], "0")
}

func isStructShape(shape jsontext.Value) bool {
	return shape.Kind() == '{' && !bytes.HasPrefix(shape, []byte(`{"`+anyName+`"`))
}
