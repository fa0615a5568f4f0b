// Package optest runs a small shop under the real dev, for tests of what an operator does.
package optest

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/event"
	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/engine/layout"
	"github.com/onceward/onceward/internal/testkit/testenv"
	"github.com/onceward/onceward/internal/tools/cli"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/ops/dashboard"
	"github.com/onceward/onceward/internal/tools/ops/operator"
	"github.com/onceward/onceward/internal/tools/project"
	"github.com/onceward/onceward/store"
)

// App is the shop's main package.
const App = "github.com/onceward/onceward/internal/tools/ops/operator/optest/testdata/app"

var scratch string

// Main is a package's TestMain. It lets the test binary be the command line, under the name that CLI gives it.
func Main(m *testing.M) {
	if filepath.Base(os.Args[0]) == "onceward" {
		os.Exit(cli.Main())
	}
	for name := range settings.Exported() { // a test must never find the developer's own store
		if name == settings.Store || name == settings.Table || settings.OfStorage(name) {
			_ = os.Unsetenv(name)
		}
	}
	var err error
	if scratch, err = os.MkdirTemp("", "onceward-operator-test-"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(scratch)
	m.Run()
}

// CLI returns the path of a program named onceward.
func CLI(t testing.TB) string {
	self, err := os.Executable()
	testenv.Must(t, err)
	path := filepath.Join(t.TempDir(), "onceward")
	testenv.Must(t, os.Symlink(self, path))
	return path
}

var compiled = sync.OnceValues(func() (string, error) {
	binary := filepath.Join(scratch, "app")
	p, err := project.Find(context.Background(), App)
	if err != nil {
		return "", err
	}
	return binary, p.Compile(context.Background(), binary, project.Target{Flags: []string{"-ldflags=-s -w"}})
})

// Stores gives the options for a shop on each kind of store.
var Stores = map[string]func(testing.TB) dev.Options{
	"SQLite": func(testing.TB) dev.Options { return dev.Options{} },
	"PostgreSQL": func(t testing.TB) dev.Options {
		return dev.Options{Settings: map[string]string{settings.Store: testenv.Postgres(t)}}
	},
	"Azurite": func(t testing.TB) dev.Options {
		testenv.Bulk(t) // Ten sweeps a second are thousands of requests, and Azurite is slow.
		return dev.Options{Azurite: true, Settings: map[string]string{settings.Storage: testenv.Azurite(t), settings.Table: fmt.Sprint("incident", time.Now().UnixNano())}}
	},
}

// Shop is the running app.
type Shop struct {
	*dev.Server
	*operator.Operator
	Data string // dev's data folder

	t        testing.TB
	switches string
}

// Start runs the shop until the test ends. Unless opts say otherwise, its waits are as short as they get.
func Start(t testing.TB, opts dev.Options) *Shop {
	t.Helper()
	s := &Shop{t: t, switches: t.TempDir(), Data: filepath.Join(t.TempDir(), ".onceward")}
	var err error
	opts.Binary, err = compiled()
	testenv.Must(t, err)
	if opts.TimeScale == 0 {
		opts.TimeScale = 10_000
	}
	if opts.Settings == nil {
		opts.Settings = map[string]string{}
	}
	opts.DataDir, opts.Dashboard, opts.Settings["SWITCHES"] = s.Data, dashboard.InDev, s.switches
	s.Server, err = dev.Start(t.Context(), opts)
	testenv.Must(t, err)
	s.Operator = operator.New(s.Services, s.Host.Manifest())
	t.Cleanup(func() { testenv.Must(t, errors.Join(s.Operator.Close(), s.Server.Close())) })
	testenv.Eventually(t, "the first sweep", func() bool {
		app, err := operator.StoredApp(t.Context(), s.Services)
		testenv.Must(t, err)
		return len(app.Functions) > 0
	})
	return s
}

// Break makes a function misbehave until mend is called. It "fails", "rejects" or "loses-tail".
func (s *Shop) Break(function, way string) (mend func()) {
	path := filepath.Join(s.switches, function+"."+way)
	testenv.Must(s.t, os.WriteFile(path, nil, 0o600))
	return func() { testenv.Must(s.t, os.Remove(path)) }
}

// Orders returns n names.
func Orders(prefix string, n int) []string {
	orders := make([]string, n)
	for i := range orders {
		orders[i] = fmt.Sprintf("%s-%d", prefix, 1000+i)
	}
	return orders
}

// Send publishes an event for each order, with the order as its id.
func (s *Shop) Send(eventType string, orders ...string) {
	s.t.Helper()
	for some := range slices.Chunk(orders, 500) {
		var events []event.Event
		for _, order := range some {
			data, err := json.Marshal(map[string]string{"order": order})
			testenv.Must(s.t, err)
			events = append(events, event.Event{ID: order, Source: "/shop", Type: eventType, Time: time.Now(), Data: data})
		}
		testenv.Must(s.t, s.Grid.Publish(s.t.Context(), events))
	}
}

// Applied returns how often a function's effect was applied to an order, and its note.
func (s *Shop) Applied(function, order string) (count int, note string) {
	row, err := s.Services.Store.Get(s.t.Context(), layout.UserPartition("tallies", order), function)
	if !errors.Is(err, store.ErrNotFound) {
		testenv.Must(s.t, err)
	}
	return int(row.Columns["Count"].Int()), row.Columns["Note"].Text()
}

// Rows returns a function's tasks, or anyone's for "", in a state.
func (s *Shop) Rows(function string, state layout.State) (rows []operator.Row) {
	for found, err := range s.Tasks(s.t.Context(), operator.Filter{Function: function, States: []layout.State{state}}) {
		testenv.Must(s.t, err)
		rows = append(rows, operator.RowOf(found))
	}
	return rows
}

// Await waits until a function has n tasks in a state.
func (s *Shop) Await(function string, state layout.State, n int) (rows []operator.Row) {
	s.t.Helper()
	testenv.Eventually(s.t, fmt.Sprintf("%d tasks of %q to be %s", n, function, state), func() bool {
		rows = s.Rows(function, state)
		return len(rows) == n
	})
	return rows
}
