package trace

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/engine/pace"
)

// This file writes the notes that say what a trace cannot know, so that nobody concludes from a
// missing entry that nothing happened.

// gaps returns notes on what one piece of work lacks.
func (t *tracer) gaps(w *Work) (notes []string) {
	switch w.Kind {
	case Job:
		if !slices.ContainsFunc(w.Entries, func(e *Entry) bool { return layout.Kind(e.Kind).Traits().Staged }) {
			notes = append(notes, "It has no row of its own: that has expired, a later job has taken its key, or only a signal has come so far.")
		}
	case Event:
		if w.unsent {
			notes = append(notes, "Its commit is still in the outbox, so it may not have been sent yet.")
		}
		notes = append(notes, t.silentSubscribers(w)...)
	}
	return notes
}

// mixedTypes returns a note if events of several types have the work's id, since its heading names only one.
func mixedTypes(w *Work, records []record) []string {
	var types []string
	for _, r := range records {
		name := r.workType()
		if name != "" && !slices.ContainsFunc(types, func(other string) bool { return strings.EqualFold(name, other) }) {
			types = append(types, name)
		}
	}
	if w.Kind != Event || len(types) < 2 {
		return nil
	}
	return []string{"Several events have this id, and are shown together. Their types are " + strings.Join(types, ", ") + "."}
}

func (t *tracer) silentSubscribers(w *Work) (notes []string) {
	functions := t.engine.Functions
	subscribers := 0
	for _, fn := range functions.All {
		if fn.Trigger != manifest.Event || fn.BuiltIn || !fn.Filter.MatchesType(w.Type) {
			continue
		}
		subscribers++
		if slices.ContainsFunc(w.Entries, func(e *Entry) bool { return functions.ByName[e.Function] == fn }) {
			continue
		}
		why := "It has not had the event yet, is failing, changed nothing, or took it for a duplicate of its business key."
		if !fn.Declared().Deduplicates() {
			why = fmt.Sprintf("It is declared %s, so it leaves something only if it commits.", fn.Declaration)
		}
		if fn.Filter.SubjectPrefix+fn.Filter.SubjectSuffix != "" {
			why += " Its filter may also leave out the event's subject."
		}
		notes = append(notes, fmt.Sprintf("%s takes this type, and has left nothing. %s", fn.Name, why))
	}
	if subscribers == 0 && len(w.Entries) == 0 && len(functions.All) > 0 {
		notes = append(notes, "No function of this app takes this type.")
	}
	return notes
}

// limits returns notes on the whole trace.
func (t *tracer) limits(roots []*Work) (notes []string) {
	kept := t.engine.Clock.Retention
	horizon := fmt.Sprintf("%d days (before %s)", kept/pace.Day, time.Now().Add(-kept).UTC().Format(time.DateOnly))
	if len(roots) == 0 {
		notes = append(notes,
			"The id is unknown, or older than what is kept, which is "+horizon+". Ids and keys must match exactly.",
			"Work also leaves nothing if its handler changed nothing, made no commit (as under Converges), or keeps failing while its sender still retries.")
	} else {
		notes = append(notes, "Most duplicates, and failures that the sender retries, store nothing. Only the logs have them all.")
	}
	if slices.ContainsFunc(roots, func(w *Work) bool { return len(w.Entries) > 0 && time.Since(w.began()) > kept-pace.Day }) {
		notes = append(notes, "Parts that are older than "+horizon+" may have expired.")
	}
	if t.nameless > 0 {
		notes = append(notes, fmt.Sprintf("Receipts that an earlier release wrote do not name their event or request, so no trace finds them. The store has %d.", t.nameless))
	}
	if t.unreadable > 0 {
		notes = append(notes, fmt.Sprintf("Rows that this build cannot read were left out. The store has %d.", t.unreadable))
	}
	if t.cut {
		notes = append(notes, "Too much has this id, so some was left out. Name a job in full, as table/partition/id.")
	}
	return notes
}
