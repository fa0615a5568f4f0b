package roster

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/store"
)

// StoreManifest leaves the app's description where operators can read it without its source.
func (r *Roster) StoreManifest(ctx context.Context, m manifest.Manifest) error {
	err := putDocument(ctx, r.db, store.Op{Action: store.Upsert, Key: layout.ManifestKey}, m)
	if err != nil {
		return fmt.Errorf("store the app's manifest: %w", err)
	}
	return nil
}

// StoredManifest returns what StoreManifest last left, or store.ErrNotFound.
func (r *Roster) StoredManifest(ctx context.Context) (manifest.Manifest, error) {
	m, _, err := getDocument[manifest.Manifest](ctx, r.db, layout.ManifestKey)
	return m, err
}

// fromManifest starts a record. A table that an earlier release has used has only the manifest.
func (r *Roster) fromManifest(ctx context.Context) (first record, err error) {
	m, err := r.StoredManifest(ctx)
	if errors.Is(err, store.ErrNotFound) {
		return first, nil
	}
	for _, fn := range m.Functions {
		if !fn.BuiltIn {
			first.Members = append(first.Members, member{Function: fn, Seen: time.Now()})
		}
	}
	return first, err
}
