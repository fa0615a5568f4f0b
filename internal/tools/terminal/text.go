// Package terminal writes to a person's terminal: text that cannot act on it, and progress.
package terminal

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

// Line returns text as one line, with whatever would move the cursor, start an
// escape sequence or reorder the display spelled out as a Go escape. So is a byte that is not UTF-8.
func Line(text string) string { return escape(text, "", goEscape) }

// Lines is Line for text that may keep its line breaks and tabs.
func Lines(text string) string {
	return escape(strings.ReplaceAll(text, "\r\n", "\n"), "\n\t", goEscape)
}

// JSON escapes the characters that JSON allows in strings but a terminal acts
// on. The result decodes to the same value.
func JSON(text string) string {
	return escape(strings.ToValidUTF8(text, "\ufffd"), "\r\n\t", func(r rune) string {
		var units strings.Builder
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&units, `\u%04x`, unit)
		}
		return units.String()
	})
}

func goEscape(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") }

func escape(text, keep string, spell func(rune) string) string {
	acts := func(r rune) bool {
		if r >= ' ' && r <= '~' || strings.ContainsRune(keep, r) {
			return false
		}
		return unicode.In(r, unicode.Cc, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
	}
	if utf8.ValidString(text) && !strings.ContainsFunc(text, acts) {
		return text
	}
	var safe strings.Builder
	for i, r := range text {
		switch {
		case r == utf8.RuneError && !strings.HasPrefix(text[i:], "\ufffd"):
			fmt.Fprintf(&safe, `\x%02x`, text[i])
		case acts(r):
			safe.WriteString(spell(r))
		default:
			safe.WriteRune(r)
		}
	}
	return safe.String()
}
