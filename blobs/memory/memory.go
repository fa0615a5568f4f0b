// Package memory keeps blobs in memory, for tests. It starts no goroutines and
// takes its times from time.Now, so it works inside a synctest bubble. Like an
// account with versioning off, it keeps no earlier versions.
package memory

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/onceward/onceward/blobs"
	"github.com/onceward/onceward/blobs/internal/paging"
)

// Store is a blobs.Store in memory.
type Store struct {
	mu         sync.Mutex
	containers map[string]map[string]blob
	writes     uint64
}

type blob struct {
	info    blobs.Info
	content []byte
}

// New returns a Store with no containers.
func New() *Store { return &Store{containers: map[string]map[string]blob{}} }

// Put implements blobs.Store.
func (s *Store) Put(ctx context.Context, container, name string, content io.Reader) error {
	err := cmp.Or(ctx.Err(), blobs.ValidateContainer(container), blobs.ValidateName(name))
	if err != nil {
		return err
	}
	data, err := io.ReadAll(content)
	if err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.containers[container] == nil {
		s.containers[container] = map[string]blob{}
	}
	s.writes++
	s.containers[container][name] = blob{
		info:    blobs.Info{Name: name, ETag: fmt.Sprintf("0x%X", s.writes), Size: int64(len(data)), Modified: time.Now().UTC().Truncate(time.Second)},
		content: data,
	}
	return nil
}

// Open implements blobs.Store.
func (s *Store) Open(ctx context.Context, container, name string) (io.ReadCloser, blobs.Info, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all, err := s.container(ctx, container)
	err = cmp.Or(blobs.ValidateName(name), err)
	if err != nil {
		return nil, blobs.Info{}, err
	}
	b, ok := all[name]
	if !ok {
		return nil, blobs.Info{}, blobs.ErrNotFound
	}
	return io.NopCloser(bytes.NewReader(b.content)), b.info, nil
}

// List implements blobs.Store.
func (s *Store) List(ctx context.Context, container string, q blobs.Query) (blobs.Page, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	all, err := s.container(ctx, container)
	if err != nil {
		return blobs.Page{}, err
	}
	infos := make([]blobs.Info, 0, len(all))
	for _, b := range all {
		infos = append(infos, b.info)
	}
	return paging.Page(infos, q), nil
}

// Delete implements blobs.Store.
func (s *Store) Delete(ctx context.Context, container string, targets []blobs.Target) ([]error, error) {
	if len(targets) == 0 {
		return nil, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	all, err := s.container(ctx, container)
	if err != nil {
		return nil, err
	}
	outcomes := make([]error, len(targets))
	for i, t := range targets {
		b, ok := all[t.Name]
		outcomes[i] = t.Validate()
		switch {
		case outcomes[i] != nil, !ok, t.VersionID != "":
		case t.Matches(b.info):
			delete(all, t.Name)
		default:
			outcomes[i] = blobs.ErrChanged
		}
	}
	return outcomes, nil
}

func (s *Store) container(ctx context.Context, name string) (map[string]blob, error) {
	err := cmp.Or(ctx.Err(), blobs.ValidateContainer(name))
	if err != nil {
		return nil, err
	}
	if s.containers[name] == nil {
		return nil, blobs.ErrNoContainer
	}
	return s.containers[name], nil
}
