package chat

import (
	"strings"
	"unicode"

	"golang.org/x/text/unicode/norm"
)

// findWord returns the first of words that text holds as a whole word or phrase.
func findWord(text string, words []string) (string, bool) {
	if len(words) == 0 {
		return "", false
	}
	text = tokens(text)
	for _, word := range words {
		wanted := tokens(word)
		if strings.TrimSpace(wanted) != "" && strings.Contains(text, wanted) {
			return word, true
		}
	}
	return "", false
}

// tokens puts one space around each word and each other symbol, so that a
// substring is a run of whole words. Case, width and invisible characters are lost.
func tokens(text string) string {
	var spaced strings.Builder
	for _, r := range norm.NFKC.String(text) {
		switch {
		case unicode.Is(unicode.Cf, r):
		case unicode.In(r, unicode.Letter, unicode.Number, unicode.Mark) && !unicode.In(r, unspaced...):
			spaced.WriteRune(unicode.ToLower(unicode.ToUpper(r)))
		default:
			spaced.WriteString(" " + string(r) + " ")
		}
	}
	return " " + strings.Join(strings.Fields(spaced.String()), " ") + " "
}

// unspaced are the scripts that put no spaces between words. There, each character counts as one.
var unspaced = []*unicode.RangeTable{unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar}
