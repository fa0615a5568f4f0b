package erase

import (
	"cmp"
	"hash/maphash"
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

// digest is an eventMark in few bytes. A part that the mark lacks is zero.
type digest struct {
	origin                        uint64
	source, fingerprint, function uint32
}

// seed is that of every hash which stands for a text in memory.
var seed = maphash.MakeSeed()

func (m eventMark) digest() digest {
	short := func(part string) uint32 {
		if part == "" {
			return 0
		}
		return uint32(maphash.String(seed, part)) | 1
	}
	return digest{origin: maphash.String(seed, m.Origin), source: short(m.Source), fingerprint: short(m.Fingerprint), function: short(m.Function)}
}

// marks is a set of events. It must be sorted before it is searched.
type marks []digest

func (ms *marks) add(m eventMark) {
	if m.Origin != "" {
		*ms = append(*ms, m.digest())
	}
}

func (ms marks) sort() { slices.SortFunc(ms, byOrigin) }

func byOrigin(a, b digest) int { return cmp.Compare(a.origin, b.origin) }

func (ms marks) has(m eventMark) bool {
	sought := m.digest()
	i, _ := slices.BinarySearchFunc(ms, sought, byOrigin)
	for ; i < len(ms) && ms[i].origin == sought.origin; i++ {
		if sameEvent(ms[i], sought) {
			return true
		}
	}
	return false
}

// sameEvent reports whether two marks with one origin are of one event.
func sameEvent(a, b digest) bool {
	if a.source == 0 || b.source == 0 {
		return sameWithoutSource(a, b)
	}
	return a.source == b.source
}
