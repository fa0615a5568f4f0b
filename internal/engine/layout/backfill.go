package layout

import (
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
)

// BackfillPrefix and a function's first name are the key of its Backfill row, in the control partition.
const BackfillPrefix = "backfill|"

// Backfill is how far a backfill has got. It is kept for good, so that one which has ended never runs again.
type Backfill struct {
	manifest.Backfill

	Rate    float64   `json:"rate,omitzero"`    // rows a second; zero for no limit
	Cursor  string    `json:"cursor,omitempty"` // of the last row that is known to be done
	Rows    int       `json:"rows,omitzero"`    // up to the cursor
	Updated time.Time `json:"updated"`
	Done    bool      `json:"done,omitzero"`
}

// BackfillJob locates the job that runs the backfill of the function with that first name.
func (t Table) BackfillJob(lineage string) TaskRef { return t.Task("backfill-" + EscapeKey(lineage)) }
