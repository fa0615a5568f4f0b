package dev

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/onceward/onceward/internal/tools/local/localgrid"
)

// A topic drops an event that no subscription takes, and tells its publisher nothing.
// When a person sends one, it is nearly always a typing mistake, so the tools ask first.

const (
	// TakenPath answers [StatusNotTaken], with the reason, if no function would get an event
	// that has the type and the subject in its query.
	TakenPath = "/taken"
	// StatusNotTaken is a status that other programs on a port are unlikely to give to a GET.
	StatusNotTaken = http.StatusUnprocessableEntity
)

func (s *Server) serveTaken(w http.ResponseWriter, r *http.Request) {
	err := s.CheckTaken(r.FormValue("type"), r.FormValue("subject"))
	if err != nil {
		http.Error(w, err.Error(), StatusNotTaken)
	}
}

// CheckTaken says why no function of any app on the topic would get an event, or returns nil if one would.
func (s *Server) CheckTaken(eventType, subject string) error {
	all := s.topic.subscriptions()
	if slices.ContainsFunc(all, func(sub localgrid.Subscription) bool { return sub.Matches(eventType, subject) }) {
		return nil
	}
	for _, sub := range all {
		if !sub.Internal && sub.Filter.MatchesType(eventType) && !sub.Filter.MatchesSubject(subject) {
			return fmt.Errorf("nothing was sent, because %s takes this type only with a subject like %q", sub.Name, sub.Filter.SubjectPrefix+"…"+sub.Filter.SubjectSuffix)
		}
	}
	types := s.EventTypes()
	hint := "The types that are taken: " + cmp.Or(strings.Join(types, ", "), "none")
	near := nearMiss(eventType, types)
	if near != "" {
		hint = fmt.Sprintf("You may have meant %q", near)
	}
	return fmt.Errorf("no function takes the type %.200q, so nothing was sent. %s", eventType, hint)
}

// EventTypes returns the types that the functions on the topic take, in order.
func (s *Server) EventTypes() []string {
	var types []string
	for _, sub := range s.topic.subscriptions() {
		if !sub.Internal {
			types = append(types, sub.Filter.Types...)
		}
	}
	slices.Sort(types)
	return slices.Compact(types)
}

// nearMiss returns the name that is most like a mistyped one, or "" if all differ in more than a third of their letters.
func nearMiss(typed string, names []string) string {
	nearest := ""
	least := 0
	for _, name := range names {
		n := edits(strings.ToLower(typed), strings.ToLower(name))
		if n > 0 && n <= len(name)/3 && (nearest == "" || n < least) {
			nearest = name
			least = n
		}
	}
	return nearest
}

// edits returns the Levenshtein distance between two texts, in bytes.
func edits(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0]++
		for j := range len(b) {
			replaced := diagonal
			if a[i] != b[j] {
				replaced++
			}
			diagonal = row[j+1]
			row[j+1] = min(replaced, row[j]+1, diagonal+1)
		}
	}
	return row[len(b)]
}
