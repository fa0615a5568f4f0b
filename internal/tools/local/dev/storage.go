package dev

import (
	"cmp"
	"context"
	"io"
	"maps"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/tools/local/azurite"
	_ "github.com/onceward/onceward/store/postgres" // for an app that keeps its rows there
)

// openStorage settles where the app's data lives for as long as dev runs.
func (s *Server) openStorage(ctx context.Context) error {
	user, err := s.userSettings()
	if err != nil {
		return err
	}
	if s.opts.Azurite {
		s.queues, err = s.azurite(ctx, user[settings.Storage])
		if err != nil {
			return err
		}
		s.storage = map[string]string{settings.Storage: s.queues, settings.Store: "", settings.Blobs: ""}
	} else {
		s.storage = services.Embedded(s.opts.DataDir)
		s.log.from("dev")("data is in %s", s.opts.DataDir)
		for _, name := range []string{settings.Store, settings.Blobs} {
			if user[name] != "" {
				s.storage[name] = s.anchor(strings.TrimSpace(user[name]))
				s.log.from("dev")("using %s from the settings", name)
			}
		}
	}
	s.storage[settings.Table] = user[settings.Table]
	s.guest = manifest.GuestOf(strings.TrimSpace(user[settings.Table]))
	return s.openServices()
}

// openServices opens the app's stores for dev's own use.
func (s *Server) openServices() (err error) {
	s.Services, err = services.Open(settings.From(s.ownSettings()))
	if err == nil {
		s.closers.Add(s.Services.Close)
	}
	return err
}

// ownSettings returns the settings that dev decides for the app.
func (s *Server) ownSettings() map[string]string {
	values := maps.Clone(s.storage)
	values[settings.TopicEndpoint] = s.URL + PublishPath
	values[settings.TopicKey] = TopicKey
	values[settings.TimeScale] = strconv.FormatFloat(s.opts.TimeScale, 'f', -1, 64)
	return values
}

// anchor makes a relative path mean to dev what it means to the app, which runs in the module's root.
func (s *Server) anchor(setting string) string {
	scheme, path, _ := strings.Cut(setting, ":")
	if strings.HasPrefix(path, "/") || filepath.IsAbs(path) {
		return setting
	}
	return scheme + ":" + filepath.Join(s.opts.Project.Root, path)
}

// azurite returns the connection string of a running Azurite, starting one if need be.
func (s *Server) azurite(ctx context.Context, configured string) (string, error) {
	say := s.log.from("dev")
	ports := s.opts.AzuritePorts
	parts, _ := settings.ParseConnectionString(configured)
	if parts["blobendpoint"] != "" {
		say("using the Azurite that %s names", settings.Storage)
		return configured, nil
	}
	if ports != (azurite.Ports{}) && ports.Running(ctx) {
		say("using the Azurite that is running on port %d", ports.Blob)
		return ports.ConnectionString(), nil
	}
	err := azurite.Install(ctx, cmp.Or(s.opts.Log, io.Discard))
	if err != nil {
		return "", err
	}
	server, err := azurite.Start(ctx, azurite.Options{Ports: ports, Dir: s.path("azurite")})
	if err != nil {
		return "", err
	}
	s.closers.AddFunc(func() { _ = server.Stop() }) // an interrupt at the terminal has already reached it
	say("started Azurite (blobs %d, queues %d, tables %d), with its data in %s", server.Blob, server.Queue, server.Table, s.path("azurite"))
	return server.ConnectionString(), nil
}
