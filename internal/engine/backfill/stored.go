package backfill

// This file is part of the stored format: a backfill's row in the control partition.

import (
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
)

// Progress is how far a backfill has got. It is kept for good, so that one which has ended never runs again.
type Progress struct {
	manifest.Backfill

	Rate    float64   `json:"rate,omitzero"`    // It is in rows a second, or zero for no limit.
	Cursor  string    `json:"cursor,omitempty"` // It names the last row that is known to be done.
	Rows    int       `json:"rows,omitzero"`    // It counts the rows up to the cursor.
	Updated time.Time `json:"updated"`
	Done    bool      `json:"done,omitzero"`
}
