package codec

import (
	"bytes"
	"encoding/binary"
	"unicode/utf16"
)

// Older .NET senders pass a string or bytes through DataContractSerializer, which writes one element of
// binary XML ([MC-NBFX]): its name, its namespace, and then records that hold the content.
const dataContractNamespace = "\x083http://schemas.microsoft.com/2003/10/Serialization/"

var dataContractElements = [][]byte{[]byte("@\x06string" + dataContractNamespace), []byte("@\x0cbase64Binary" + dataContractNamespace)}

// The kinds of record. An odd kind means the same as the one before it, and also ends the element.
const (
	endRecord   = 0x01
	zeroRecord  = 0x80
	oneRecord   = 0x82
	utf8Record  = 0x98
	bytesRecord = 0x9e
	emptyRecord = 0xa8
	utf16Record = 0xb6
)

// lengthWidths says in how many bytes a record states the length of its content.
var lengthWidths = map[byte]int{
	utf8Record: 1, utf8Record + 2: 2, utf8Record + 4: 4,
	bytesRecord: 1, bytesRecord + 2: 2, bytesRecord + 4: 4,
	utf16Record: 1, utf16Record + 2: 2, utf16Record + 4: 4,
}

// fixedRecords are those that stand for their content.
var fixedRecords = map[byte]string{zeroRecord: "0", oneRecord: "1", emptyRecord: ""}

// withoutDataContract returns what such an element holds. It returns any other body, or a damaged element, as it is.
func withoutDataContract(body []byte) []byte {
	for _, element := range dataContractElements {
		records, isElement := bytes.CutPrefix(body, element)
		if !isElement {
			continue
		}
		content, whole := joinRecords(records)
		if whole {
			return content
		}
	}
	return body
}

func joinRecords(records []byte) (content []byte, whole bool) {
	for len(records) > 0 {
		kind := records[0]
		if kind == endRecord {
			return content, len(records) == 1
		}
		part, rest, ok := cutRecord(kind&^1, records[1:])
		if !ok {
			return nil, false
		}
		content = append(content, part...)
		if kind&1 == 1 {
			return content, len(rest) == 0
		}
		records = rest
	}
	return nil, false
}

// cutRecord returns the content of a record, given its kind and what follows that.
func cutRecord(kind byte, text []byte) (content, rest []byte, ok bool) {
	fixed, isFixed := fixedRecords[kind]
	if isFixed {
		return []byte(fixed), text, true
	}
	width := lengthWidths[kind]
	if width == 0 || len(text) < width {
		return nil, nil, false
	}
	var stated [8]byte
	copy(stated[:], text[:width])
	length := binary.LittleEndian.Uint64(stated[:])
	text = text[width:]
	if length > uint64(len(text)) {
		return nil, nil, false
	}
	if kind < utf16Record {
		return text[:length], text[length:], true
	}
	units := make([]uint16, length/2)
	_, err := binary.Decode(text, binary.LittleEndian, units)
	return []byte(string(utf16.Decode(units))), text[length:], err == nil && length%2 == 0
}
