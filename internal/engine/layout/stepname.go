package layout

import "time"

// StepName is the name of a commit or a Once that a function has taken.
type StepName struct {
	Name   string    `json:"name"`
	Once   bool      `json:"once,omitzero"`
	Seen   time.Time `json:"seen"`             // when it was last taken, to within a day
	Build  string    `json:"build,omitempty"`  // one that took it
	Beside []string  `json:"beside,omitempty"` // the steps that one build is known to have taken as well, so neither replaces the other
}
