package rowjson

import (
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/store"
)

// member is one member of an object, with a string's quotes removed.
type member struct {
	name, text string
	kind       jsontext.Kind
}

var decoders = sync.Pool{New: func() any { return new(jsontext.Decoder) }}

// Decode reads one object. The row has a key and a version if the object has a
// RowKey and an odata.etag.
func Decode(data []byte) (store.Row, error) {
	members, err := appendMembers(make([]member, 0, 24), data)
	if err != nil {
		return store.Row{}, err
	}
	types := make(map[string]string, 8)
	for _, m := range members {
		column, ok := strings.CutSuffix(m.name, typeSuffix)
		if ok {
			types[column] = m.text
		}
	}
	row := store.Row{Columns: make(store.Columns, len(members)-len(types))}
	for _, m := range members {
		switch {
		case m.name == "RowKey":
			row.Key = m.text
		case m.name == "odata.etag":
			row.Version = store.Version(m.text)
		case m.name == "PartitionKey", m.name == "Timestamp", m.kind == 'n', strings.Contains(m.name, "odata."):
		default:
			row.Columns[m.name], err = m.value(types[m.name])
			if err != nil {
				return store.Row{}, fmt.Errorf("column %q: %w", m.name, err)
			}
		}
	}
	return row, nil
}

func appendMembers(members []member, data []byte) ([]member, error) {
	dec := decoders.Get().(*jsontext.Decoder)
	defer decoders.Put(dec)
	dec.Reset(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	open, err := dec.ReadToken()
	if err != nil || open.Kind() != '{' {
		return nil, errors.New("a row is not a JSON object")
	}
	for dec.PeekKind() != '}' {
		name, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
		m := member{name: name.String()}
		value, err := dec.ReadToken()
		if err != nil {
			return nil, err
		}
		m.kind, m.text = value.Kind(), value.String()
		if m.kind == '{' || m.kind == '[' {
			return nil, fmt.Errorf("column %q is not a single value", m.name)
		}
		members = append(members, m)
	}
	return members, nil
}

// value reads the member as the type edm, or as the type that its JSON implies.
func (m member) value(edm string) (store.Value, error) {
	if edm == "" {
		edm = m.impliedType()
	}
	switch edm {
	case "Edm.String":
		return store.String(m.text), nil
	case "Edm.Guid":
		return store.GUID(m.text), nil
	case "Edm.Boolean":
		b, err := strconv.ParseBool(m.text)
		return store.Bool(b), err
	case "Edm.Int32":
		n, err := strconv.ParseInt(m.text, 10, 32)
		return store.Int32(int32(n)), err
	case "Edm.Int64":
		n, err := strconv.ParseInt(m.text, 10, 64)
		return store.Int64(n), err
	case "Edm.Double":
		f, err := strconv.ParseFloat(m.text, 64)
		return store.Float(f), err
	case "Edm.Binary":
		b, err := base64.StdEncoding.DecodeString(m.text)
		return store.Binary(b), err
	case "Edm.DateTime":
		t, err := time.Parse(time.RFC3339Nano, m.text)
		return store.Time(t), err
	}
	return store.Value{}, fmt.Errorf("unknown type %q", edm)
}

func (m member) impliedType() string {
	switch m.kind {
	case '"':
		return "Edm.String"
	case 't', 'f':
		return "Edm.Boolean"
	}
	_, err := strconv.ParseInt(m.text, 10, 32)
	if err == nil {
		return "Edm.Int32"
	}
	return "Edm.Double"
}
