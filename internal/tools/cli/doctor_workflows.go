package cli

import (
	"context"
	"io"
	"path/filepath"
	"strings"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/tools/ops/doctor"
	"github.com/onceward/onceward/internal/tools/project"
)

// source is the app in the working folder. Its manifest is empty if there is none that compiles.
type source struct {
	project project.Project
	app     manifest.Manifest
}

// build returns the source as a build that rehearses on the store which get names.
func (s source) build(get settings.Lookup) doctor.Build {
	return doctor.Build{App: s.app, Rehearse: func(ctx context.Context, ids io.Reader, verdicts io.Writer) error {
		storage, err := storageSettings(get)
		if err != nil {
			return err
		}
		return s.project.Rehearse(ctx, storage, ids, verdicts)
	}}
}

// storageSettings returns the settings that opening the store asks for, and no others.
// Their paths are absolute, since the app runs in another folder.
func storageSettings(get settings.Lookup) (map[string]string, error) {
	values := map[string]string{}
	opened, err := services.OpenStorage(func(name string) string {
		values[name] = get(name)
		return values[name]
	})
	if err != nil {
		return nil, err
	}
	for _, name := range []string{settings.Store, settings.Blobs} {
		scheme, path, _ := strings.Cut(strings.TrimSpace(values[name]), ":")
		if strings.EqualFold(scheme, "sqlite") || strings.EqualFold(scheme, "folder") {
			path, _ = filepath.Abs(strings.TrimPrefix(path, "//")) // the working folder has been found already
			values[name] = scheme + ":" + path
		}
	}
	return values, opened.Close()
}
