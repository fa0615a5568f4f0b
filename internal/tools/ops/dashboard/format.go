package dashboard

import (
	"crypto/rand"
	"fmt"
	"html/template"
	"net/url"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/dustin/go-humanize"

	"github.com/onceward/onceward/internal/host/trigger"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/ops/trace"
	"github.com/onceward/onceward/internal/tools/terminal"
)

// formats are the templates' functions. They return plain text, which the templates escape.
var formats = template.FuncMap{
	"number":  func(n int) string { return atLeast(n, false) },
	"ago":     humanize.Time,
	"stamp":   func(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") },
	"instant": trace.Stamp,
	"millis":  func(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) },

	"pretty":   operator.Pretty,
	"trigger":  trigger.Describe,
	"pausable": trigger.Pausable,
	"visible":  terminal.Lines, // spells out characters that would hide or reorder text
	"brief":    brief,
	"line":     line,
	"tone":     tone,
	"rowsOf":   rowsOf,
	"rowOf":    rowOf,
	"token":    rand.Text,
}

// line returns all of a name, an id or an error on one line. Two of those may differ only at their ends.
func line(text string) string {
	return terminal.Line(strings.ReplaceAll(operator.WithoutStack(text), "\n", " "))
}

// rowsOf returns the address of the rows of a partition that is written as table/key.
func rowsOf(partition string) string {
	table, key, _ := strings.Cut(partition, "/")
	return "/rows?" + url.Values{"table": {table}, "partition": {key}}.Encode()
}

// rowOf returns the address of one of those rows.
func rowOf(partition, key string) string { return rowsOf(partition) + "&key=" + url.QueryEscape(key) }

// brief returns the start of some data, on one line.
func brief(text string) string {
	const most = 200
	short := fmt.Sprintf("%.*s", most, text)
	if short != text {
		text = short + "…"
	}
	return line(text)
}

// atLeast writes a count, with a plus sign if there may be more.
func atLeast(n int, more bool) string {
	if more {
		return humanize.Comma(int64(n)) + "+"
	}
	return humanize.Comma(int64(n))
}

// label gives a text a capital letter.
func label(text string) string {
	first, size := utf8.DecodeRuneInString(text)
	return string(unicode.ToUpper(first)) + text[size:]
}

// sentence gives an error's text a capital letter and a full stop.
func sentence(text string) string { return strings.TrimSuffix(label(text), ".") + "." }
