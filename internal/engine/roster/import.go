package roster

import (
	"context"
	"errors"

	"github.com/onceward/onceward/internal/engine/db"
)

var errImporting = errors.New("the store holds only part of an export: wait for onceward import to end, or run it again if it was interrupted")

// Import is how far an import has got. Until it ends, the roster holds nothing else, and admits no app.
type Import struct {
	// File is the export's checksum.
	File string `json:"file"`
	// Rows is how many of the export's first rows are written.
	Rows int `json:"rows"`
}

// ImportInto returns the import that is under way in a store, which is zero if there is none.
func ImportInto(ctx context.Context, d *db.DB) (Import, error) {
	stored, _, err := load(ctx, d)
	return stored.Import, err
}

// MustBeWhole refuses a store in which an import is under way.
func MustBeWhole(ctx context.Context, d *db.DB) error {
	begun, err := ImportInto(ctx, d)
	if err == nil && begun != (Import{}) {
		return errImporting
	}
	return err
}

// Record puts the import's progress in the place of the store's roster.
func (i Import) Record(ctx context.Context, d *db.DB) error {
	_, version, err := load(ctx, d)
	if err != nil {
		return err
	}
	return save(ctx, d, record{Import: i}, version)
}
