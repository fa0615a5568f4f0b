package layout

import (
	"fmt"
	"net/url"
	"strings"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/storage/naming"
	"github.com/onceward/onceward/store"
)

// UserPartition is where Onceward stores a user's partition. Package db finds one that another program has spelt.
func UserPartition(table, key string) store.Partition {
	return store.Partition{Table: table, Key: EscapeKey(key)}
}

// EscapeKey makes any text a legal key, by percent-encoding the characters that
// need it. A prefix of the text is a prefix of the key.
func EscapeKey(text string) string {
	var key []byte
	copied := 0
	for i, r := range text {
		if !needsEscape(text[:i], r) {
			continue
		}
		_, size := utf8.DecodeRuneInString(text[i:])
		key = append(key, text[copied:i]...)
		for _, b := range []byte(text[i : i+size]) {
			key = fmt.Appendf(key, "%%%02X", b)
		}
		copied = i + size
	}
	if copied == 0 {
		return text
	}
	return string(key) + text[copied:]
}

func needsEscape(before string, r rune) bool {
	switch r {
	case '%', '\'', utf8.RuneError, '\uffff': // These are the escape itself, OData's quote, broken UTF-8, and KeyCeiling.
		return true
	case ' ', '!': // These would sort among Onceward's rows.
		return before == ""
	case '\u2028', '\u2029': // Azurite misreads this case and the next two in a batch.
		return true
	case ',':
		return before == ""
	case '=':
		return strings.HasSuffix(strings.ToLower(before), "rowkey")
	}
	return naming.ForbiddenInKey(r)
}

// UnescapeKey reverses EscapeKey. A key that EscapeKey would not have written is returned as it is.
func UnescapeKey(key string) string {
	text, err := url.PathUnescape(key)
	if err == nil && text != key && EscapeKey(text) == key {
		return text
	}
	return key
}
