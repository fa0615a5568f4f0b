package sqlstore

import (
	"regexp"
	"strings"
	"sync"
)

// endsTransaction reports whether any statement of a script would commit or roll back the transaction.
func endsTransaction(script string) bool {
	bodies := 0 // of triggers and functions, each of which has its own END
	for _, statement := range statementsOf(script) {
		switch Verb(statement) {
		case "COMMIT", "ROLLBACK", "ABORT":
			return true
		case "CREATE":
			if opensBody().MatchString(statement) {
				bodies++
			}
		case "END":
			if bodies == 0 {
				return true
			}
			bodies--
		}
	}
	return false
}

var opensBody = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)\bbegin\b`) })

// opaque matches a comment, a literal or a quoted name, or the tag that opens a dollar-quoted string.
var opaque = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?s)--[^\n]*|/\*.*?\*/|\b[eE]'(?:[^'\\]|\\.|'')*'|'[^']*'|"[^"]*"|` + "`[^`]*`" + `|\B\$(?:[A-Za-z_]\w*)?\$`)
})

// statementsOf splits a script at the semicolons that are not in a comment or in quotes.
func statementsOf(script string) []string {
	if isOneStatement(script) {
		return []string{script}
	}
	var plain strings.Builder
	for {
		found := opaque().FindStringIndex(script)
		if found == nil {
			return strings.Split(plain.String()+script, ";")
		}
		match := script[found[0]:found[1]]
		plain.WriteString(script[:found[0]] + " ")
		script = script[found[1]:]
		if match[0] == '$' {
			_, script, _ = strings.Cut(script, match)
		}
	}
}
