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
	matches
}

// sources are the readings that a search looks in.
type sources struct {
	censuses [len(shelves)]*census
	payloads *payloads
}

// matches is what a search has found in its sources.
type matches struct {
	in      sources
	found   [unfit][]*entry
	partial bool
	cut     int // how many tasks had only the start of their data searched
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
	s := &search{Text: text, lower: strings.ToLower(text), storedID: layout.ClipID(text)}
	err := v.lookFor(func() (bool, error) {
		err := s.run(v)
		turnsAPage := v.query.Has("page") && len(s.found[byWord])+len(s.found[byPart]) > 0 // That is not to search again.
		return s.Exact || s.Traced.Found() || turnsAPage, err
	})
	page := taskList{Search: s, Counted: !v.Counting}
	page.Entries, page.Pager = paged(v, slices.Concat(s.found[:]...), s.partial)
	for i, e := range page.Entries {
		shown := *e // the census is shared
		listed, _ := s.in.payloads.of(e.ID)
		shown.Data = cmp.Or(e.Data, listed.start)
		shown.Loose = page.Pager.From+i > len(s.found[byID])+len(s.found[byWord])
		page.Entries[i] = &shown
	}
	return page, err
}

func (s *search) run(v *visit) error {
	in, err := v.sources()
	if err != nil {
		return err
	}
	if in != s.in { // A second look, while a new count is under way, has the same readings.
		s.matches = s.match(in)
	}
	s.Exact = len(s.found[byID]) > 0
	if s.Exact {
		return nil
	}
	s.Untraced = ""
	s.Traced, err = v.trace(s.Text)
	if err != nil {
		s.Untraced = err.Error() // it needs rights that the rest does not
	}
	return nil
}

// sources returns the latest readings. Those that are still being taken for the first time are empty.
func (v *visit) sources() (sources, error) {
	d := v.dashboard
	for on := range shelves { // so that they are read side by side
		d.censuses[on].poll(v, d.counter(shelf(on)))
	}
	read, err := d.payloads.get(v, d.readPayloads)
	if err != nil {
		return sources{}, err
	}
	in := sources{payloads: cmp.Or(read, &payloads{})}
	for on := range shelves {
		in.censuses[on], err = v.census(shelf(on))
		if err != nil {
			return sources{}, err
		}
	}
	return in, nil
}

func (s *search) match(in sources) matches {
	m := matches{in: in}
	var fits [len(shelves)][]fit // of each census's entries
	for on, c := range in.censuses {
		fits[on] = s.fits(c)
		m.partial = m.partial || c.partial
		m.cut += c.cut
	}
	for _, p := range in.payloads.all {
		if p.cut {
			m.cut++
		}
		how := fitIn(p.searched, s.lower)
		if how == unfit {
			continue
		}
		i, listed := in.censuses[waiting].place[p.id]
		if listed {
			fits[waiting][i] = min(fits[waiting][i], how)
		}
	}
	for on, c := range in.censuses {
		for i, how := range fits[on] {
			if how != unfit && !movedOn(c.entries[i], c, in.censuses[:]) {
				m.found[how] = append(m.found[how], c.entries[i])
			}
		}
	}
	return m
}

// fits says how well each of a census's entries matches. It looks at an entry itself only if that may have the text as its id.
func (s *search) fits(c *census) []fit {
	clipped := s.storedID != s.Text
	fits := make([]fit, len(c.entries))
	for i, t := range c.texts {
		fits[i] = min(fitIn(t.words, s.lower), fitIn(t.data, s.lower))
		if (fits[i] == byWord || clipped) && s.names(c.entries[i]) {
			fits[i] = byID
		}
	}
	return fits
}

// names reports whether the text is an id or the key of a task.
func (s *search) names(e *entry) bool {
	lastPart := e.ID[strings.LastIndex(e.ID, "/")+1:]
	return slices.Contains([]string{e.ID, lastPart, e.Key, e.EventID}, s.Text) || e.EventID == s.storedID
}

// fitIn reports whether a text is among the words whole, or only inside one, as bad-1 is inside bad-10.
// An end of the text that is no part of a word, as in @example.com, cannot cut one.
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
		first, _ := utf8.DecodeRuneInString(text)
		last, _ := utf8.DecodeLastRuneInString(text)
		cutsAWord := inWord(before) && inWord(first) || inWord(last) && inWord(after)
		if !cutsAWord {
			return byWord
		}
		best = byPart
	}
}

func inWord(r rune) bool { return r == '-' || r == '_' || unicode.IsLetter(r) || unicode.IsDigit(r) }
