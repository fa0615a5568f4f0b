package dashboard

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/onceward/onceward/internal/engine/layout"
)

// A fit is how well a task matches a search. The best come first.
type fit int

const (
	byID fit = iota
	byWord
	byPart
	unfit
)

// search is what the search box has found.
type search struct {
	Text  string
	Exact bool // some task has the text as its id

	// If none has, the text is traced too, since an event that was handled at once leaves no task.
	Traced   traceView
	Untraced string // why that failed

	lower    string
	storedID string // the text as a task would keep it for its event's id
	found    [unfit][]*entry
	payloads payloads
	partial  bool
	cut      int // how many tasks had only the start of their data searched
}

// Reach says what the search has looked at, so that nobody takes a miss for more than it is.
func (s *search) Reach() string {
	tasks := "each task"
	if s.partial {
		tasks = "only some of the tasks, since there are more than " + atLeast(censusLimit, false)
	}
	reach := fmt.Sprintf("The search covers the ids, the error and the data of %s.", tasks)
	if s.cut > 0 {
		reach += fmt.Sprintf(" There is so much data that for %s of them it covers only the first %s bytes.", atLeast(s.cut, false), atLeast(startBytes, false))
	}
	return reach
}

func searchPage(v *visit, text string) (taskList, error) {
	v.Search = text
	var s *search
	err := v.lookFor(func() (bool, error) {
		s = &search{Text: text, lower: strings.ToLower(text), storedID: layout.ClipID(text)}
		err := s.run(v)
		return s.Exact || s.Traced.Found() || v.query.Has("page"), err // to turn a page is not to search again
	})
	page := taskList{Search: s, Counted: !v.Counting}
	page.Entries, page.Pager = paged(v, slices.Concat(s.found[:]...), s.partial)
	for i, e := range page.Entries {
		shown := *e // the census is shared
		shown.payload = s.payloadOf(e)
		shown.Loose = s.fit(e) == byPart
		page.Entries[i] = &shown
	}
	return page, err
}

func (s *search) run(v *visit) error {
	d := v.dashboard
	for on := range shelves { // so that they are read side by side
		d.censuses[on].poll(v, d.counter(shelf(on)))
	}
	var err error
	s.payloads, err = d.payloads.get(v, d.readPayloads)
	if err != nil {
		return err
	}
	for on := range shelves {
		c, err := v.census(shelf(on))
		if err != nil {
			return err
		}
		s.partial = s.partial || c.partial
		for _, e := range c.entries {
			s.add(e)
		}
	}
	s.Exact = len(s.found[byID]) > 0
	if s.Exact {
		return nil
	}
	s.Traced, err = v.trace(s.Text)
	if err != nil {
		s.Untraced = err.Error() // it needs rights that the rest does not
	}
	return nil
}

func (s *search) add(e *entry) {
	if s.payloadOf(e).cut {
		s.cut++
	}
	how := s.fit(e)
	if how != unfit {
		s.found[how] = append(s.found[how], e)
	}
}

func (s *search) fit(e *entry) fit {
	lastPart := e.ID[strings.LastIndex(e.ID, "/")+1:]
	if slices.Contains([]string{e.ID, lastPart, e.Key, e.EventID}, s.Text) || e.EventID == s.storedID {
		return byID
	}
	return min(fitIn(e.words, s.lower), fitIn(s.payloadOf(e).searched, s.lower))
}

func (s *search) payloadOf(e *entry) payload { return cmp.Or(e.payload, s.payloads[e.ID].payload) }

// fitIn reports whether a text is among the words whole, or only inside one, as bad-1 is inside bad-10.
func fitIn(words, text string) fit {
	best := unfit
	for from := 0; ; from++ {
		i := strings.Index(words[from:], text)
		if i < 0 {
			return best
		}
		from += i
		before, _ := utf8.DecodeLastRuneInString(words[:from])
		after, _ := utf8.DecodeRuneInString(words[from+len(text):])
		if !inWord(before) && !inWord(after) {
			return byWord
		}
		best = byPart
	}
}

func inWord(r rune) bool { return r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
