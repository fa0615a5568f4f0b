package layout

import "time"

// SamplePrefix starts the key of a Sample, in the control partition.
const SamplePrefix = "sample|"

// Sample is the size of the backlogs at one time.
type Sample struct {
	At          time.Time `json:"at"`
	Outbox      int       `json:"outbox,omitzero"`
	Waiting     int       `json:"waiting,omitzero"`
	Stranded    int       `json:"stranded,omitzero"`
	Quarantined int       `json:"quarantined,omitzero"`
	// Partial means that a count may fall short.
	Partial bool `json:"partial,omitzero"`
}

// Key returns the sample's row key. It names only the minute of the day, so each
// day overwrites the one before, and samples need no expiry.
func (s Sample) Key() string { return SamplePrefix + s.At.UTC().Format("1504") }
