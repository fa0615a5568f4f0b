package roster

import (
	"context"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/db"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// These rows are part of the stored format, and package layout has the rules for changing them.

// record says whose table this is. Unlike the manifest, it remembers the functions of every deployment.
type record struct {
	// Programs lists the main packages that have run as the app.
	Programs []string `json:"programs,omitempty"`
	Members  []member `json:"functions"`
	// Held says, for a function of the last deployment, why it may not run.
	Held map[string]string `json:"held,omitempty"`
	// Foreign lists the functions of apps that were refused.
	Foreign []string `json:"foreign,omitempty"`
	Import  Import   `json:"import,omitzero"`
}

// member is a function that has run on the table.
type member struct {
	manifest.Function
	// Since is when the function was first seen. It is zero if that was before there was a roster.
	Since time.Time `json:"since,omitzero"`
	// Seen is when the function was last seen, to within a day.
	Seen    time.Time `json:"seen"`
	Retired bool      `json:"retired,omitzero"`

	Steps []stepName `json:"steps,omitempty"`
	// ManySteps means that the function has too many names for its steps, so none is kept.
	ManySteps bool `json:"manySteps,omitzero"`
}

// stepName is the name of a commit or a Once that a function has taken.
type stepName struct {
	Name string `json:"name"`
	Once bool   `json:"once,omitzero"`
	// Seen is when the step was last taken, to within a day.
	Seen time.Time `json:"seen"`
	// Build names a build that took the step.
	Build string `json:"build,omitempty"`
	// Beside lists the steps that one build is known to have taken as well, so that neither replaces the other.
	Beside []string `json:"beside,omitempty"`
}

// load reads the record. If there is none, it is zero and has no version.
func load(ctx context.Context, d *db.DB) (record, store.Version, error) {
	stored, version, err := getDocument[record](ctx, d, layout.RosterKey)
	if errors.Is(err, store.ErrNotFound) {
		return record{}, "", nil
	}
	return stored, version, err
}

// save replaces the record that load returned with that version.
func save(ctx context.Context, d *db.DB, next record, loaded store.Version) error {
	return putDocument(ctx, d, db.PutOver(loaded, layout.RosterKey, nil), next)
}

// putDocument writes a value of any size to the control partition, as the JSON body of head.
func putDocument[T any](ctx context.Context, d *db.DB, head store.Op, value T) error {
	text, err := json.Marshal(value, codec.Lenient)
	if err != nil {
		return err
	}
	body, chunks := layout.SplitBody(head.Key, text)
	head.Columns = body.In(layout.Encode(&struct{}{}))
	return d.Writes.Write(ctx, d.Table.Control(), append(chunks, head)...)
}

func getDocument[T any](ctx context.Context, d *db.DB, key string) (value T, version store.Version, err error) {
	head, err := d.Get(ctx, d.Table.Control(), key)
	if err != nil {
		return value, "", err
	}
	text, err := layout.BodyOf(head).Load(ctx, d, d.Table.Control(), key)
	if err != nil {
		return value, "", err
	}
	err = json.Unmarshal(text, &value, codec.Lenient)
	return value, head.Version, err
}
