package dev

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/config/services"
)

// storageFile holds the storage settings of dev's last run, where they differ from the embedded store's.
const storageFile = "dev.storage"

// rememberStorage lets the operator commands find the app's data. The embedded
// store's paths are left out, so that a copy of the folder refers to its own files.
func (s *Server) rememberStorage() error {
	embedded := services.Embedded(s.opts.DataDir)
	departures := maps.Clone(s.storage)
	maps.DeleteFunc(departures, func(name, value string) bool { return embedded[name] == value })
	text, err := json.Marshal(departures)
	if err != nil {
		return err
	}
	return os.WriteFile(s.path(storageFile), text, 0o600)
}

// Storage returns the settings that say where the dev that uses dataDir keeps the app's data.
func Storage(dataDir string) (map[string]string, error) {
	values := services.Embedded(dataDir)
	path := filepath.Join(dataDir, storageFile)
	text, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(text, &values)
	}
	if err != nil && !errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return values, nil
}
