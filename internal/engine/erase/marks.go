package erase

import (
	"slices"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/engine/layout"
)

func markOfReceipt(r layout.TracedReceipt) eventMark {
	return eventMark{Origin: r.EventOrigin(), Source: r.Source, Fingerprint: r.Fingerprint, Function: r.Function}
}

func markOfTask(t layout.Task) eventMark {
	return eventMark{Origin: t.EventOrigin(), Source: t.Source, Fingerprint: t.Fingerprint, Function: t.Function}
}

// markOfEvent takes the function that the event is stored for, if that is known.
func markOfEvent(ev event.Event, function string) eventMark {
	return eventMark{Origin: layout.Origin(ev.ID, ev.Type), Source: layout.SourceDigest(ev), Fingerprint: layout.ReceiptFingerprint(ev), Function: function}
}

// marks is a set of events, by their origins.
type marks map[string][]eventMark

func (ms marks) add(m eventMark) {
	if m.Origin != "" && !slices.Contains(ms[m.Origin], m) {
		ms[m.Origin] = append(ms[m.Origin], m)
	}
}

func (ms marks) has(m eventMark) bool {
	return slices.ContainsFunc(ms[m.Origin], func(other eventMark) bool {
		if m.Source == "" || other.Source == "" {
			return sameWithoutSource(m, other)
		}
		return m.Source == other.Source
	})
}
