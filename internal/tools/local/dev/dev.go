// Package dev runs an app on one machine: its binary under a stand-in host or
// Core Tools, a local Event Grid, and storage, all behind one loopback port.
package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/config/manifest"
	"github.com/onceward/onceward/internal/config/services"
	"github.com/onceward/onceward/internal/tools/local/azurite"
	"github.com/onceward/onceward/internal/tools/local/devhost"
	"github.com/onceward/onceward/internal/tools/local/harness"
	"github.com/onceward/onceward/internal/tools/local/localgrid"
	"github.com/onceward/onceward/internal/tools/project"
)

// Options configure Start. They need a Project, or a Binary and a DataDir.
type Options struct {
	Project project.Project
	Binary  string // run this instead of compiling the Project
	Watch   bool   // rebuild when the Project's files change

	Port      int     // zero for a free one
	DataDir   string  // the Project's by default
	TimeScale float64 // shortens retry and back-off waits

	// Azurite replaces the embedded store. It is the one that the settings name,
	// if that is on this machine; else the one at AzuritePorts; else a new one there.
	Azurite      bool
	AzuritePorts azurite.Ports // zero for a new one on free ports
	CoreTools    bool          // run under "func start"; implies Azurite

	// Guests are further apps on the same topic and storage, each on the next port.
	Guests []Guest

	Settings map[string]string // for the app; they beat the environment and local.settings.json
	Log      io.Writer         // for people; nil discards

	// Dashboard makes the handler for every path that dev does not serve itself.
	// It is called once, with a Server whose app is running.
	Dashboard func(*Server) http.Handler
}

// Server is a running app with everything around it.
type Server struct {
	URL      string             // http://127.0.0.1:PORT
	Host     *devhost.Host      // the app: its manifest, recent invocations, PID and Kill
	Grid     *localgrid.Grid    // the topic: Publish and Pending
	Services *services.Services // the app's store and blobs

	Guests []*Server // in the order of Options.Guests

	opts     Options
	guest    manifest.Guest
	topic    *topic
	queues   string // Azurite's connection string, if there is one
	log      *printer
	storage  map[string]string // the settings that say where the app's data lives
	withheld map[string]bool   // the settings already reported as not passed on
	folder   string            // the build that is running
	stopLint func()            // cancels the check of that build
	linting  sync.WaitGroup
	closers  harness.Closers
}

const getCoreTools = `Azure Functions Core Tools ("func") is not on PATH. Install it with one of
  npm install --global azure-functions-core-tools@4
  brew install azure/functions/azure-functions-core-tools@4
  winget install Microsoft.Azure.FunctionsCoreTools
or leave out --func to use the built-in host`

// Start returns once the app takes events. The context bounds only that wait.
func Start(ctx context.Context, opts Options) (*Server, error) {
	if opts.Project.Root == "" && (opts.Binary == "" || opts.DataDir == "") {
		return nil, errors.New("dev needs a Project, or a Binary and a DataDir")
	}
	var err error
	opts.DataDir, err = filepath.Abs(cmp.Or(opts.DataDir, opts.Project.DataDir()))
	if err != nil {
		return nil, err
	}
	opts.Project.Root = cmp.Or(opts.Project.Root, opts.DataDir)
	opts.TimeScale = cmp.Or(opts.TimeScale, 1)
	opts.Azurite = opts.Azurite || opts.CoreTools
	s := newServer(opts, "")
	err = s.start(ctx)
	if err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func newServer(opts Options, guest manifest.Guest) *Server {
	return &Server{opts: opts, guest: guest, log: &printer{w: opts.Log, guest: guest}, withheld: map[string]bool{}, stopLint: func() {}}
}

// start builds every app before it runs any, so that none misses another's first events.
func (s *Server) start(ctx context.Context) error {
	first, err := s.prepare(ctx, s)
	if err != nil {
		return err
	}
	apps := []prepared{first}
	for i, g := range s.opts.Guests {
		app, err := s.prepareGuest(ctx, i, g)
		if err != nil {
			return fmt.Errorf("guest %s: %w", g.Name, err)
		}
		apps = append(apps, app)
	}
	if len(s.Guests) > 0 {
		manifests := map[*Server]manifest.Manifest{}
		for _, p := range apps {
			manifests[p.Server] = p.app.Manifest
		}
		s.topic.subscribe(manifests)
	}
	for _, app := range slices.Backward(apps) { // the first app's "ready" is then the last line
		err := app.launch(ctx)
		if err != nil {
			return err
		}
	}
	return nil
}

// prepared is an app that has its port, its storage and its build, and is not running yet.
type prepared struct {
	*Server
	app       built
	coreTools string
	listener  net.Listener
	server    *http.Server
	changes   *watcher // nil unless Options.Watch is set
}

// prepare gets the app ready on the topic and the storage of owner, which is s unless s is a guest.
func (s *Server) prepare(ctx context.Context, owner *Server) (p prepared, err error) {
	p.Server = s
	if s.opts.CoreTools {
		p.coreTools, err = exec.LookPath("func")
		if err != nil {
			return p, fmt.Errorf("cannot use --func: %s", getCoreTools)
		}
		s.log.from("dev")("Core Tools opens a port of its own on every network interface, and asks for no key there")
	}
	err = s.lockDataDir(ctx)
	if err != nil {
		return p, err
	}
	p.listener, err = net.Listen("tcp", "127.0.0.1:"+strconv.Itoa(s.opts.Port))
	if err != nil {
		return p, fmt.Errorf("%w (choose another port with --port)", err)
	}
	s.URL = "http://" + p.listener.Addr().String()
	p.server = &http.Server{ReadHeaderTimeout: 10 * time.Second}
	s.closers.Add(func() error {
		defer p.listener.Close() // in case it was never served; closing it first can fail the server's Close
		return p.server.Close()
	})

	if s == owner {
		err = s.openShared(ctx)
	} else {
		err = s.join(owner)
	}
	if err != nil {
		return p, err
	}
	if s.opts.Watch { // before the first build, so that no save is missed
		p.changes, err = newWatcher(s.opts.Project, owner.opts.DataDir)
		if err != nil {
			return p, fmt.Errorf("watch the app's files: %w", err)
		}
		s.closers.Add(p.changes.Close)
	}
	p.app, err = s.build(ctx)
	return p, err
}

// openShared opens the storage and the topic.
func (s *Server) openShared(ctx context.Context) (err error) {
	err = s.openStorage(ctx)
	if err != nil {
		return err
	}
	s.Grid, err = localgrid.Open(localgrid.Options{
		Path: filepath.Join(s.opts.DataDir, "eventgrid.db"), DeadLetters: s.Services.Blobs,
		TimeScale: s.opts.TimeScale, Logf: s.log.from("grid"),
	})
	if err != nil {
		return err
	}
	s.topic = &topic{grid: s.Grid, log: s.log, apps: map[*Server][]localgrid.Subscription{}}
	s.closers.Add(s.Grid.Close)
	return nil
}

func (p prepared) launch(ctx context.Context) (err error) {
	s := p.Server
	s.folder = p.app.folder
	s.Host, err = devhost.Start(ctx, p.app.App, devhost.Options{
		TimeScale: s.opts.TimeScale, CoreTools: p.coreTools, Queues: s.queues,
		OnReady: s.subscribe, OnLine: s.log.line, OnInvocation: s.log.invocation, Logf: s.log.from("host"),
	})
	if err != nil {
		return err
	}
	s.closers.AddFunc(func() {
		s.Grid.StopDelivering() // or deliveries would spend their attempts on an app that is stopping
		s.Host.Close()
	})

	p.server.Handler = s.handler()
	go p.server.Serve(p.listener) //nolint:errcheck // it returns when Close closes the listener
	s.startLint(ctx)
	s.closers.AddFunc(func() { s.stopLint(); s.linting.Wait() })
	if p.changes != nil {
		ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
		var watching sync.WaitGroup
		watching.Go(func() { p.changes.run(ctx, s.rebuild, s.log.from("dev")) })
		s.closers.AddFunc(func() { stop(); watching.Wait() })
	}
	return s.announce()
}

// Close lets the app drain and stops everything. Undelivered events wait for the next Start.
func (s *Server) Close() error { return s.closers.Close() }
