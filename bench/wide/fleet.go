package main

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/onceward/onceward/internal/config/settings"
	"github.com/onceward/onceward/internal/testkit/pgserver"
	"github.com/onceward/onceward/internal/tools/build/bundle"
	"github.com/onceward/onceward/internal/tools/local/dev"
	"github.com/onceward/onceward/internal/tools/local/devhost"
	"github.com/onceward/onceward/internal/tools/local/localgrid"
	"github.com/onceward/onceward/internal/tools/project"
)

// setup is what a strain row runs on.
type setup struct {
	instances      int
	native         bool // the backbone, in place of Event Grid
	distant        bool // 10 ms to the store and back
	maxConnections int  // of PostgreSQL
	together       bool // other strains run too, so none has to meet its own target
}

// fleet is instances of the Azure build of ./strained, each under the cap, on one PostgreSQL.
type fleet struct {
	*trial
	setup
	ledger

	db      *sql.DB
	hosts   []*devhost.Host
	holding chan struct{} // the app says that it holds a row

	replaced atomic.Int64
	crash    atomic.Pointer[string]
	refusal  atomic.Pointer[string] // the first error that the app gave, to explain a failure
}

// strain does one thing to a fleet, and says what it found.
type strain func(f *fleet, size int) (found string, err error)

// strained makes a row of a strain. Whatever that does, no process may crash, and nothing acknowledged may be lost.
func strained(on setup, do strain) func(*trial, int) error {
	return func(t *trial, size int) error {
		f := &fleet{trial: t, setup: on, holding: make(chan struct{}, 1)}
		err := f.start()
		if err != nil {
			return err
		}
		stop := f.watch()
		began := time.Now()
		found, err := do(f, size)
		t.took = time.Since(began)
		kept, lost := f.audit()
		stop()
		t.note("%s; all %s acknowledged are stored", found, grouped(kept))
		crash := f.crash.Load()
		if crash != nil {
			err = errors.Join(err, errors.New(*crash))
		}
		err = errors.Join(err, lost)
		if err != nil {
			return fmt.Errorf("%w (%s; the first error was %.400s)", err, found, *cmp.Or(f.refusal.Load(), new("none")))
		}
		return nil
	}
}

// target is an error unless a strain met its target, or does not have to.
func (f *fleet) target(met bool, target string) error {
	if met || f.together {
		return nil
	}
	return errors.New("missed the target: " + target)
}

func (f *fleet) build() (binary string, err error) {
	root, err := f.goCommand("", "list", "-m", "-f", "{{.Dir}}", module)
	if err != nil {
		return "", err
	}
	app := project.Project{Root: filepath.Join(root, "bench"), Dir: "./wide/strained"}
	binary = filepath.Join(f.dir, "strained")
	return binary, app.Compile(f.ctx, binary, bundle.Azure())
}

func (f *fleet) startStore() (url string, err error) {
	server, err := pgserver.Start(f.ctx, pgserver.Options{Settings: []string{fmt.Sprint("max_connections = ", cmp.Or(f.maxConnections, 300))}})
	if err != nil {
		return "", err
	}
	f.closers.Add(server.Stop)
	url, err = server.CreateDatabase(f.ctx)
	if err != nil {
		return "", err
	}
	f.db, err = sql.Open("pgx", url)
	if err != nil {
		return "", err
	}
	f.closers.Add(f.db.Close)
	f.db.SetMaxOpenConns(1) // taken now, before the instances can take them all
	_, err = f.db.ExecContext(f.ctx, `CREATE TABLE own (id text PRIMARY KEY, n int)`)
	if err != nil || !f.distant {
		return url, err
	}
	return f.distance(url)
}

func (f *fleet) start() error {
	binary, err := f.build()
	if err != nil {
		return err
	}
	url, err := f.startStore()
	if err != nil {
		return err
	}
	grid, err := localgrid.Open(localgrid.Options{Concurrency: 4096, TimeScale: 10}) // so that only the app paces a backlog
	if err != nil {
		return err
	}
	f.closers.Add(grid.Close)

	// Nothing of the caller's environment reaches an instance. GOMEMLIMIT is what "onceward infra" sets for this size.
	app := devhost.App{Dir: f.dir, Env: []string{
		roleSetting + "=" + asCapped, binarySetting + "=" + binary, settings.Store + "=" + url, fmt.Sprint("GOMEMLIMIT=", memoryCap/2),
	}}
	if f.native {
		app.Env = append(app.Env, settings.Backbone+"=native")
	} else {
		app.Env = append(app.Env, settings.TopicEndpoint+"="+f.closers.Serve(grid.ServeHTTP)+dev.PublishPath, settings.TopicKey+"="+dev.TopicKey)
	}
	app.Binary, err = os.Executable()
	if err != nil {
		return err
	}
	app.Manifest, err = project.Describe(f.ctx, binary)
	if err != nil {
		return err
	}
	var urls []string
	defer f.closers.AddFunc(func() {
		grid.StopDelivering()
		devhost.CloseAll(f.hosts)
	})
	for range max(f.instances, 1) {
		host, err := devhost.Start(f.ctx, app, devhost.Options{Logf: f.hear, OnLine: f.read})
		if err != nil {
			return err
		}
		f.hosts = append(f.hosts, host)
		urls = append(urls, f.closers.Serve(host.ServeHTTP))
	}
	for i := range f.hosts {
		if !f.deliver(i, "Live", order{Row: "warm"}, "") {
			return errors.New("the app did not take its first event")
		}
	}
	return grid.Subscribe(f.ctx, localgrid.Subscriptions(app.Manifest, urls...)...)
}

// hear takes the host's news.
func (f *fleet) hear(format string, args ...any) {
	news := fmt.Sprintf(format, args...)
	switch {
	case strings.Contains(news, "asked to be replaced"):
		f.replaced.Add(1)
	case strings.Contains(news, "the app ended"):
		f.crash.CompareAndSwap(nil, &news)
	}
}

func (f *fleet) read(line devhost.Line) {
	switch {
	case strings.HasPrefix(line.Text, "fatal error"), strings.HasPrefix(line.Text, "runtime: "):
		f.crash.CompareAndSwap(nil, &line.Text)
	case strings.Contains(line.Text, `"level":"error"`):
		f.refusal.CompareAndSwap(nil, &line.Text)
	case line.Text == "holding the row":
		select {
		case f.holding <- struct{}{}:
		default:
		}
	}
}

// watch records the CPU time of every process that the hosts start, and the peak of the largest.
func (f *fleet) watch() (stop func()) {
	done := make(chan struct{})
	cpu := map[int]time.Duration{}
	var watching sync.WaitGroup
	watching.Go(func() {
		for last := false; !last; {
			select {
			case <-done:
				last = true
			case <-time.After(50 * time.Millisecond):
			}
			for _, host := range f.hosts {
				pid := host.PID()
				used, peak, gone := usage(pid)
				if gone == nil {
					cpu[pid] = max(cpu[pid], used)
					f.peak = max(f.peak, peak)
				}
			}
		}
	})
	return func() {
		close(done)
		watching.Wait()
		for _, used := range cpu {
			f.cpu += used
		}
	}
}
