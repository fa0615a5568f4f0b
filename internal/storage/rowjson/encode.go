// Package rowjson writes and reads rows in Azure Table Storage's JSON form,
// which the SQL stores use too. A column is a plain member; where JSON cannot
// tell its kind, a second member does:
//
//	{"Name":"Ada","Count@odata.type":"Edm.Int64","Count":"3"}
package rowjson

import (
	"encoding/base64"
	"math"
	"slices"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/store"
)

const (
	typeSuffix = "@odata.type"
	timeLayout = "2006-01-02T15:04:05.0000000Z"
)

// annotations are the types of the kinds that JSON cannot tell apart.
var annotations = [...]string{
	store.KindBinary: "Edm.Binary",
	store.KindInt64:  "Edm.Int64",
	store.KindFloat:  "Edm.Double",
	store.KindTime:   "Edm.DateTime",
	store.KindGUID:   "Edm.Guid",
}

// Columns encodes columns that have passed validation, in name order.
func Columns(columns store.Columns) []byte {
	return appendColumns(append(make([]byte, 0, sizeHint(columns)), '{'), columns)
}

// Entity is Columns with the row's two keys.
func Entity(partitionKey, rowKey string, columns store.Columns) []byte {
	b := make([]byte, 0, sizeHint(columns)+len(partitionKey)+len(rowKey))
	b = appendString(append(b, `{"PartitionKey":`...), partitionKey)
	b = appendString(append(b, `,"RowKey":`...), rowKey)
	return appendColumns(b, columns)
}

func sizeHint(columns store.Columns) int {
	size := 32
	for name, v := range columns {
		size += 48 + 2*len(name) + len(v.Text())*4/3
	}
	return size
}

// appendColumns finishes the object that b has begun.
func appendColumns(b []byte, columns store.Columns) []byte {
	names := make([]string, 0, 16)
	for name := range columns {
		names = append(names, name)
	}
	slices.Sort(names)
	for _, name := range names { // letters, digits and _, so nothing needs escaping
		if len(b) > 1 {
			b = append(b, ',')
		}
		v := columns[name]
		edm := annotations[v.Kind()]
		if edm != "" {
			b = append(b, `"`+name+typeSuffix+`":"`+edm+`",`...)
		}
		b = appendValue(append(b, `"`+name+`":`...), v)
	}
	return append(b, '}')
}

func appendValue(b []byte, v store.Value) []byte {
	switch v.Kind() {
	case store.KindBool:
		return strconv.AppendBool(b, v.Bool())
	case store.KindInt32:
		return strconv.AppendInt(b, v.Int(), 10)
	case store.KindInt64:
		return append(strconv.AppendInt(append(b, '"'), v.Int(), 10), '"')
	case store.KindFloat:
		return appendFloat(b, v.Float())
	case store.KindBinary:
		return append(base64.StdEncoding.AppendEncode(append(b, '"'), []byte(v.Text())), '"')
	case store.KindTime:
		return append(v.Time().AppendFormat(append(b, '"'), timeLayout), '"')
	default:
		return appendString(b, v.Text())
	}
}

func appendFloat(b []byte, f float64) []byte {
	switch {
	case math.IsNaN(f):
		return append(b, `"NaN"`...)
	case math.IsInf(f, 1):
		return append(b, `"Infinity"`...)
	case math.IsInf(f, -1):
		return append(b, `"-Infinity"`...)
	}
	return strconv.AppendFloat(b, f, 'g', -1, 64)
}

func appendString(b []byte, s string) []byte {
	b, _ = jsontext.AppendQuote(b, s) // fails only on invalid UTF-8, which validation refuses
	return b
}
