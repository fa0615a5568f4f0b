// Package folder keeps blobs in a local folder, which several processes may share.
//
// A container is a sub-folder, and a blob one file in it that holds its name, its
// ETag and its content. A blob's name is never used as a path, so "a", "A" and
// "a/b" coexist. Like an account with versioning off, it keeps no earlier versions.
package folder

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/blobs/internal/paging"
)

// Store is a blobs.Store in a folder.
type Store struct{ dir string }

// New returns a Store in dir, which is created by the first Put.
func New(dir string) *Store { return &Store{dir} }

// Put implements blobs.Store. A reader sees the old blob or the new, never a part.
func (s *Store) Put(ctx context.Context, container, name string, content io.Reader) error {
	err := cmp.Or(ctx.Err(), blobs.ValidateContainer(container), blobs.ValidateName(name))
	if err != nil {
		return err
	}
	err = os.MkdirAll(filepath.Join(s.dir, container), 0o700)
	if err != nil {
		return err
	}
	dir, err := s.container(ctx, container)
	if err != nil {
		return err
	}
	defer dir.Close()

	temp := "." + rand.Text() + ".tmp"
	f, err := dir.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	err = errors.Join(writeBlob(f, name, content), f.Close())
	if err == nil {
		err = locked(ctx, dir, func() error {
			// A blob dates from when it appears, however long it took to write.
			err := dir.Chtimes(temp, time.Time{}, time.Now())
			if err != nil {
				return err
			}
			return dir.Rename(temp, fileName(name))
		})
	}
	if err != nil {
		return errors.Join(err, dir.Remove(temp))
	}
	return nil
}

// Open implements blobs.Store.
func (s *Store) Open(ctx context.Context, container, name string) (io.ReadCloser, blobs.Info, error) {
	err := blobs.ValidateName(name)
	if err != nil {
		return nil, blobs.Info{}, err
	}
	dir, err := s.container(ctx, container)
	if err != nil {
		return nil, blobs.Info{}, err
	}
	defer dir.Close()
	f, info, err := openBlob(dir, fileName(name))
	if err != nil {
		return nil, blobs.Info{}, err
	}
	return struct{ io.ReadCloser }{f}, info, nil // without Seek, which would reach the header
}

// List implements blobs.Store.
func (s *Store) List(ctx context.Context, container string, q blobs.Query) (blobs.Page, error) {
	dir, err := s.container(ctx, container)
	if err != nil {
		return blobs.Page{}, err
	}
	defer dir.Close()
	files, err := os.ReadDir(dir.Name())
	if err != nil {
		return blobs.Page{}, err
	}
	var found []blobs.Info
	start := stem(q.Prefix)
	for _, file := range files {
		name := file.Name()
		if name[0] == '.' || !strings.HasPrefix(name, start) || !strings.HasSuffix(name, extension) {
			continue
		}
		info, err := statBlob(dir, name)
		switch {
		case err == nil:
			found = append(found, info)
		case !errors.Is(err, blobs.ErrNotFound): // else it was deleted meanwhile
			return blobs.Page{}, err
		}
	}
	return paging.Page(found, q), nil
}

// Delete implements blobs.Store.
func (s *Store) Delete(ctx context.Context, container string, targets []blobs.Target) ([]error, error) {
	if len(targets) == 0 {
		return nil, nil
	}
	dir, err := s.container(ctx, container)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	outcomes := make([]error, len(targets))
	err = locked(ctx, dir, func() error {
		for i, t := range targets {
			outcomes[i] = remove(dir, t)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return outcomes, nil
}

func remove(dir *os.Root, t blobs.Target) error {
	err := t.Validate()
	if err != nil || t.VersionID != "" {
		return err
	}
	file := fileName(t.Name)
	info, err := statBlob(dir, file)
	switch {
	case errors.Is(err, blobs.ErrNotFound):
		return nil
	case err != nil:
		return err
	case !t.Matches(info):
		return blobs.ErrChanged
	}
	return dir.Remove(file)
}

func (s *Store) container(ctx context.Context, name string) (*os.Root, error) {
	err := cmp.Or(ctx.Err(), blobs.ValidateContainer(name))
	if err != nil {
		return nil, err
	}
	dir, err := os.OpenRoot(filepath.Join(s.dir, name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, blobs.ErrNoContainer
	}
	return dir, err
}

// locked runs fn as the container's only writer in any process, so that no Put
// lands between a delete's check and its removal.
func locked(ctx context.Context, dir *os.Root, fn func() error) error {
	lock := flock.New(filepath.Join(dir.Name(), ".lock"))
	_, err := lock.TryLockContext(ctx, time.Millisecond)
	if err != nil {
		return err
	}
	defer lock.Close()
	return fn()
}
