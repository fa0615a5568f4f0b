package dev

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/tools/local/localgrid"
	"github.com/onceward/onceward/internal/tools/project"
)

// Guest is a further app, which has its own table, dead letters, port and dashboard.
type Guest struct {
	Name     string
	Project  project.Project
	Binary   string            // run this instead of compiling the Project
	Settings map[string]string // as in Options
}

// prepareGuest gives the guest a data folder inside that of s. The folder holds no
// rows, but tells the other commands where the guest's rows and its port are.
func (s *Server) prepareGuest(ctx context.Context, index int, g Guest) (prepared, error) {
	name := manifest.Guest(g.Name)
	err := name.Check(manifest.Manifest{})
	if err != nil {
		return prepared{}, err
	}
	if name == s.guest {
		return prepared{}, errors.New("the first app has that guest's " + settings.Table + " already")
	}
	opts := s.opts
	opts.Project = g.Project
	opts.Binary = g.Binary
	opts.Settings = g.Settings
	opts.DataDir = s.path("guests", g.Name)
	opts.Project.Root = cmp.Or(opts.Project.Root, opts.DataDir)
	if opts.Port != 0 {
		opts.Port += index + 1
	}
	guest := newServer(opts, name)
	s.Guests = append(s.Guests, guest)
	s.closers.Add(guest.Close)
	return guest.prepare(ctx, s)
}

// join puts a guest on the topic and the storage of owner.
func (s *Server) join(owner *Server) error {
	s.Grid = owner.Grid
	s.topic = owner.topic
	s.queues = owner.queues
	s.storage = maps.Clone(owner.storage)
	s.storage[settings.Table] = s.guest.Table()
	return s.openServices()
}

// topic remembers every app's subscriptions, because the grid takes them all at once.
type topic struct {
	grid *localgrid.Grid
	log  *printer

	mu   sync.Mutex
	apps map[*Server][]localgrid.Subscription
}

// subscribe replaces the subscriptions of some apps, and keeps those of the others.
func (t *topic) subscribe(apps map[*Server]manifest.Manifest) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for s, m := range apps {
		t.apps[s] = localgrid.SubscriptionsOf(s.guest, m, s.URL)
	}
	err := t.grid.Subscribe(context.Background(), slices.Concat(slices.Collect(maps.Values(t.apps))...)...)
	if err != nil {
		t.log.from("grid")("cannot subscribe the app's functions: %v", err)
	}
}

// subscriptions returns those of every app, in the order of their names.
func (t *topic) subscriptions() []localgrid.Subscription {
	t.mu.Lock()
	defer t.mu.Unlock()
	all := slices.Concat(slices.Collect(maps.Values(t.apps))...)
	slices.SortFunc(all, func(a, b localgrid.Subscription) int { return cmp.Compare(a.Name, b.Name) })
	return all
}
