// Package redact takes secrets out of text that is about to be logged or stored.
// Errors quote URLs and connection strings, and those hold keys.
package redact

import (
	"slices"
	"strings"
)

const mask = "REDACTED"

var (
	// A name that ends in one of these names a secret wherever it stands.
	secretEndings = []string{
		"password", "passwd", "pwd", "secret", "token", "signature", "assertion", "accountkey", "accesskey", "access_key", "access-key",
		"apikey", "api_key", "api-key", "sas-key", "subscription-key", "functions-key", "sharedkey", "secretkey", "secret_key",
	}
	// These are ordinary words, except in a URL's query. Event Grid calls its signature "s".
	secretParameters = []string{"sig", "code", "key", "auth", "sas", "s"}
	// A query's separators, as URLs, JSON and HTML write them.
	parameterStarts = []string{"?", "&", "%3f", "%26", `\u0026`, "&amp;"}
)

// Text replaces the secrets in s: a URL's user info, the values of parameters,
// settings and JSON members that are named like keys, and credentials after
// "Bearer" or "Basic". It also finds them inside JSON strings, and leaves valid
// JSON valid. It takes one pass, and allocates only if it finds a secret.
func Text(s string) string {
	var out strings.Builder
	copied := 0
	for i := 0; i < len(s); i++ {
		var from, to int
		switch s[i] {
		case '=':
			from, to = setting(s, i, i+1)
		case '%', '\\':
			for _, equals := range [...]string{"%3d", `\u003d`} {
				if hasPrefix(s[i:], equals) {
					from, to = setting(s, i, i+len(equals))
				}
			}
		case ':':
			from, to = userInfo(s, i)
			if from == to {
				from, to = member(s, i)
			}
		case ' ':
			from, to = credential(s, i+1)
		}
		if from < to {
			out.WriteString(s[copied:from])
			out.WriteString(mask)
			copied = to
			i = to - 1
		}
	}
	if copied == 0 {
		return s
	}
	out.WriteString(s[copied:])
	return out.String()
}

// setting finds the secret in name=value, given where the name ends and the value starts.
func setting(s string, nameEnd, start int) (from, to int) {
	before := s[:nameEnd]
	for _, name := range secretParameters {
		if !hasSuffix(before, name) {
			continue
		}
		if name == "sig" || endsInAny(before[:nameEnd-len(name)], parameterStarts) {
			return start, valueEnd(s, start, "&;' <>")
		}
	}
	if !endsInAny(before, secretEndings) {
		return 0, 0
	}
	from, to = quoted(s, start)
	if from < to {
		return from, to
	}
	if endsInAny(strings.TrimRightFunc(before, isNameRune), parameterStarts) {
		return start, valueEnd(s, start, "& ")
	}
	return start, valueEnd(s, start, "; ")
}

// member finds the secret in "name":"value", given where the colon is.
func member(s string, colon int) (from, to int) {
	name, isQuoted := strings.CutSuffix(s[:colon], `"`)
	if !isQuoted || !endsInAny(strings.TrimRight(name, `\`), secretEndings) {
		return 0, 0
	}
	return quoted(s, len(s)-len(strings.TrimLeft(s[colon+1:], " ")))
}

// quoted finds the text between the quotes that open at start, if any do.
func quoted(s string, start int) (from, to int) {
	rest := strings.TrimLeft(s[start:], `\`)
	from = len(s) - len(rest) + 1
	switch {
	case len(rest) < 2:
	case rest[0] == '\'':
		return from, valueEnd(s, from, "'")
	case rest[0] == '"' && !strings.ContainsAny(rest[1:2], ",:]}"): // A quote before one of these closes a JSON string, and opens nothing.
		return from, valueEnd(s, from, "")
	}
	return 0, 0
}

// userInfo finds what stands before the "@" of a URL, given where the colon after its scheme is.
func userInfo(s string, colon int) (from, to int) {
	slashes := "://"
	if !strings.HasPrefix(s[colon:], slashes) {
		slashes = `:\/\/`
		if !strings.HasPrefix(s[colon:], slashes) {
			return 0, 0
		}
	}
	from = colon + len(slashes)
	rest, _, _ := strings.Cut(s[from:], slashes) // so that no text is searched for two URLs
	url := rest[:valueEnd(rest, 0, " ")]
	path := strings.IndexAny(url, "/?#")
	if path >= 0 {
		// What looks like a port but is no number is a password that was not escaped.
		port := strings.LastIndexByte(url[:path], ':') + 1
		if strings.ContainsAny(url[:path], "@]") || port == 0 || strings.Trim(url[port:path], `0123456789\`) == "" {
			url = url[:path]
		}
	}
	return from, from + max(strings.LastIndexByte(url, '@'), 0)
}

// credential finds what follows the scheme of an Authorization header.
func credential(s string, start int) (from, to int) {
	const longestWord = len("authentication")
	if strings.HasSuffix(s[:start], "Bearer ") || strings.HasSuffix(s[:start], "Basic ") {
		end := valueEnd(s, start, ",;' ]")
		if end-start > longestWord {
			return start, end
		}
	}
	return 0, 0
}

// valueEnd returns where a value ends: at one of stops, a double quote or a
// line break, escaped or not. It never ends inside an escape.
func valueEnd(s string, i int, stops string) int {
	for ; i < len(s); i++ {
		if s[i] < ' ' || s[i] == '"' || strings.IndexByte(stops, s[i]) >= 0 {
			return i
		}
		if s[i] == '\\' {
			rest := strings.TrimLeft(s[i:], `\`)
			next := len(s) - len(rest)
			lineBreak := (next-i)%2 == 1 && strings.HasPrefix(rest, "n")
			if lineBreak || strings.HasPrefix(rest, `"`) || strings.HasPrefix(rest, "u0026") && strings.HasPrefix(stops, "&") {
				return i
			}
			i = next - 1
		}
	}
	return len(s)
}

func isNameRune(r rune) bool {
	return r == '_' || r == '-' || 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z'
}

func endsInAny(s string, endings []string) bool {
	return s != "" && slices.ContainsFunc(endings, func(ending string) bool { return hasSuffix(s, ending) })
}

// hasSuffix and hasPrefix ignore letter case.
func hasSuffix(s, suffix string) bool {
	return len(s) >= len(suffix) && s[len(s)-1]|0x20 == suffix[len(suffix)-1]|0x20 && strings.EqualFold(s[len(s)-len(suffix):], suffix)
}

func hasPrefix(s, prefix string) bool {
	return len(s) >= len(prefix) && strings.EqualFold(s[:len(prefix)], prefix)
}
