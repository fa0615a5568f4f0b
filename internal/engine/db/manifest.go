package db

import (
	"context"
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/storage/codec"
	"github.com/onceward/onceward/store"
)

// StoreManifest leaves the app's description where operators can read it without its source.
func (d *DB) StoreManifest(ctx context.Context, m manifest.Manifest) error {
	err := d.putDocument(ctx, store.Op{Action: store.Upsert, Key: layout.ManifestKey}, m)
	if err != nil {
		return fmt.Errorf("store the app's manifest: %w", err)
	}
	return nil
}

// StoredManifest returns what StoreManifest last left, or store.ErrNotFound.
func (d *DB) StoredManifest(ctx context.Context) (m manifest.Manifest, err error) {
	_, err = d.getDocument(ctx, layout.ManifestKey, &m)
	return m, err
}

// StoreRoster replaces that version of the roster. The empty version stands for there being none.
func (d *DB) StoreRoster(ctx context.Context, r layout.Roster, version store.Version) error {
	head := store.Op{Action: store.Replace, Key: layout.RosterKey, Version: version}
	if version == "" {
		head.Action = store.Insert
	}
	return d.putDocument(ctx, head, r)
}

// StoredRoster returns what StoreRoster last left, or store.ErrNotFound.
func (d *DB) StoredRoster(ctx context.Context) (r layout.Roster, version store.Version, err error) {
	version, err = d.getDocument(ctx, layout.RosterKey, &r)
	return r, version, err
}

// putDocument writes a value of any size to the control partition, as the JSON body of head.
func (d *DB) putDocument(ctx context.Context, head store.Op, value any) error {
	text, err := json.Marshal(value, codec.Lenient)
	if err != nil {
		return err
	}
	body, chunks := layout.SplitBody(head.Key, text)
	head.Columns = body.In(layout.Encode(&struct{}{}))
	return d.Writes.Write(ctx, d.Table.Control(), append(chunks, head)...)
}

func (d *DB) getDocument(ctx context.Context, key string, into any) (store.Version, error) {
	head, err := d.Get(ctx, d.Table.Control(), key)
	if err != nil {
		return "", err
	}
	text, err := layout.BodyOf(head).Load(ctx, d, d.Table.Control(), key)
	if err != nil {
		return "", err
	}
	return head.Version, json.Unmarshal(text, into, codec.Lenient)
}
