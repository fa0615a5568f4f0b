package outbox

import (
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/engine/layout"
)

// This file is part of the stored format. An entry's head is layout.OutboxHead, which other parts read too.

// contents is the body of an entry. It never changes once it is stored.
type contents struct {
	Events  []jsontext.Value `json:"events,omitempty"`  // They are CloudEvents.
	Wakeups []layout.Wakeup  `json:"wakeups,omitempty"` // They are the watchdogs to set.
	Unlist  []layout.Wakeup  `json:"unlist,omitempty"`  // Their jobs are to leave the attention list.
	Retired []layout.Wakeup  `json:"retired,omitempty"` // They are to be dropped, because one of Wakeups takes their place.
}

// progress has one bit for each event that a destination has confirmed. The head's Sent holds one for each.
type progress []byte

// has reports whether event i is confirmed.
func (p progress) has(i int) bool { return i/8 < len(p) && p[i/8]&(1<<(i%8)) != 0 }

// set confirms event i.
func (p progress) set(i int) { p[i/8] |= 1 << (i % 8) }
