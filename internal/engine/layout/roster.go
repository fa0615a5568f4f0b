package layout

import (
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
)

// Roster is the record of whose table this is. Unlike the manifest, it remembers
// the functions of every deployment.
type Roster struct {
	Programs []string          `json:"programs,omitempty"` // the main packages that have run as the app
	Members  []Member          `json:"functions"`
	Held     map[string]string `json:"held,omitempty"`    // why a function of the last deployment may not run
	Foreign  []string          `json:"foreign,omitempty"` // the functions of apps that were refused
	Import   Import            `json:"import,omitzero"`
}

// Import is how far an import has got. Until it ends, the roster holds nothing else, and admits no app.
type Import struct {
	File string `json:"file"` // the export's checksum
	Rows int    `json:"rows"` // how many of its first rows are written
}

// Member is a function that has run on the table.
type Member struct {
	manifest.Function
	Since   time.Time `json:"since,omitzero"` // when it first did; zero if that was before there was a roster
	Seen    time.Time `json:"seen"`           // when it last did, to within a day
	Retired bool      `json:"retired,omitzero"`

	Steps     []StepName `json:"steps,omitempty"`
	ManySteps bool       `json:"manySteps,omitzero"` // it has too many names for its steps, so none is kept
}
