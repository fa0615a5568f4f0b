package dev

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// What dev keeps in its data folder, beside the stores.
const (
	lockFile    = "dev.lock"
	addressFile = "dev.url"
	buildsDir   = "dev-builds"
)

func (s *Server) path(name ...string) string {
	return filepath.Join(s.opts.DataDir, filepath.Join(name...))
}

// lockDataDir keeps a second dev out. The system releases the lock however this one ends.
func (s *Server) lockDataDir(ctx context.Context) error {
	_, err := os.Stat(s.opts.DataDir)
	if errors.Is(err, os.ErrNotExist) {
		err := errors.Join(os.MkdirAll(s.opts.DataDir, 0o700), os.WriteFile(s.path(".gitignore"), []byte("*\n"), 0o600))
		if err != nil {
			return err
		}
	}
	wait, cancel := context.WithTimeout(ctx, time.Second) // for a dev that is just ending
	defer cancel()
	lock := flock.New(s.path(lockFile))
	_, err = lock.TryLockContext(wait, 20*time.Millisecond)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("another onceward dev is using %s: stop it, or choose another folder with --data", s.opts.DataDir)
	} else if err != nil {
		return fmt.Errorf("use %s as the data folder: %w", s.opts.DataDir, err)
	}
	s.closers.Add(lock.Close)
	tidy := func() error { // This also runs now, for what a killed dev left.
		return errors.Join(os.RemoveAll(s.path(addressFile)), os.RemoveAll(s.path(buildsDir, "running")))
	}
	s.closers.Add(tidy)
	return tidy()
}

// announce tells people, and Running, where dev listens.
func (s *Server) announce() error {
	err := errors.Join(s.rememberStorage(), os.WriteFile(s.path(addressFile), []byte(s.URL), 0o600))
	if err != nil {
		return err
	}
	s.log.functions(s.Host.Manifest())
	if s.log.guest != "" {
		s.log.printf("\nguest %s is at %s (for other commands: --data %s)", s.guest, s.URL, s.opts.DataDir)
		return nil
	}
	s.log.printf("\nready at %s (events: %s)", s.URL, s.URL+PublishPath)
	return nil
}

// Running returns the URL of the dev that is using dataDir, or "" if none is.
func Running(dataDir string) string {
	url, err := os.ReadFile(filepath.Join(dataDir, addressFile))
	if err != nil {
		return ""
	}
	lock := flock.New(filepath.Join(dataDir, lockFile))
	defer lock.Close()
	free, err := lock.TryRLock()
	if free || err != nil {
		return ""
	}
	return string(url)
}
