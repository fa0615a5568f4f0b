package invocation

import "time"

// This file is part of the stored format, which docs/reference/storage.md describes.

// trailStep names a partition in which a commit was made, or was about to be.
type trailStep struct {
	At        time.Time `json:"at"`
	Partition string    `json:"partition"`
	Job       string    `json:"job,omitempty"`   // It keeps the row while this job lives.
	Event     string    `json:"event,omitempty"` // Under a business key, it is a hash of the event that came here.
}
