// Package naming has Azure Table Storage's rules for the spelling of keys, column names and GUIDs.
package naming

import (
	"strings"
	"unicode"
)

// ForbiddenInKey reports whether a key may not hold r.
func ForbiddenInKey(r rune) bool {
	return r == '/' || r == '\\' || r == '#' || r == '?' || unicode.IsControl(r)
}

// ValidColumnName reports whether a column may have the name.
func ValidColumnName(name string) bool {
	for i, r := range name {
		if r != '_' && !unicode.IsLetter(r) && (i == 0 || !unicode.IsDigit(r)) {
			return false
		}
	}
	return name != "" && len(name) <= 255 && name != "PartitionKey" && name != "RowKey" && name != "Timestamp"
}

// ValidGUID reports whether s is a GUID in its 36-character form.
func ValidGUID(s string) bool {
	shape := strings.Map(func(r rune) rune {
		if unicode.Is(unicode.ASCII_Hex_Digit, r) {
			return '0'
		}
		return r
	}, s)
	return shape == "00000000-0000-0000-0000-000000000000"
}
