package operator

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

// codeWords are the words after which a number is an error's code, as in "status 503", and not an id.
var codeWords = []string{"status", "statuscode", "code", "http", "sqlstate", "errno", "error", "response", "returned", "answered", "responded", "replied"}

// CauseOf drops what differs between two failures of one kind: the stack, ids and
// numbers, and lines that then repeat. It keeps a status or an error's code.
func CauseOf(reason string) string {
	var lines []string
	for line := range strings.Lines(WithoutStack(reason)) {
		line = withoutIDs(strings.TrimSpace(line))
		if line != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, "; ")
}

// WithoutStack returns an error's text without the stack that follows a panic.
func WithoutStack(reason string) string {
	reason, _, _ = strings.Cut(reason, "\ngoroutine ")
	return reason
}

// withoutIDs puts # in place of each word that has a digit, unless it is a code.
func withoutIDs(text string) string {
	var kept strings.Builder
	previous := ""
	for at := 0; at < len(text); {
		size := strings.IndexFunc(text[at:], func(r rune) bool {
			return r != '-' && r != '_' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
		})
		if size < 0 {
			size = len(text) - at
		}
		word := text[at : at+max(size, 1)]
		if strings.ContainsAny(word, "0123456789") && !isCode(previous, text[:at], word, text[at+len(word):]) {
			kept.WriteByte('#')
		} else {
			kept.WriteString(word)
		}
		at += len(word)
		if size > 0 {
			previous = word
		}
	}
	return kept.String()
}

// isCode reports whether a word with a digit is a code, by the word before it and the text around it.
func isCode(previous, before, word, after string) bool {
	const longest = 6
	if len(word) > longest {
		return false
	}
	n, _ := strconv.Atoi(word)
	if n >= http.StatusBadRequest && http.StatusText(n) != "" &&
		(before == "" || strings.HasSuffix(before, ": ") || strings.HasPrefix(after, " "+http.StatusText(n))) {
		return true
	}
	return slices.Contains(codeWords, strings.ToLower(previous))
}
